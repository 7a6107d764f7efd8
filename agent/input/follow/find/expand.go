package find

import (
	"bytes"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// Expand turns files, globs, directories and "-" into a list that names no
// file twice.
func Expand(args []string) ([]string, error) {
	e := expansion{seen: map[ID]bool{}}
	for _, arg := range args {
		if err := e.argument(arg); err != nil {
			return nil, err
		}
	}
	return e.files, nil
}

type expansion struct {
	files []string
	seen  map[ID]bool
	found int // repeats count too
}

func (e *expansion) argument(arg string) error {
	if arg == "-" {
		if !slices.Contains(e.files, arg) {
			e.files = append(e.files, arg)
		}
		return nil
	}
	names, before := []string{arg}, e.found
	glob := IsGlob(arg)
	if glob {
		g, err := NewGlob(arg)
		if err != nil {
			return err
		}
		g.dirs = true
		g.Refresh()
		if g.Err != nil {
			return Explain(arg, g.Err)
		}
		names = g.Matches
	}
	for _, name := range names {
		info, err := Stat(name)
		switch {
		case glob && Missing(err): // a dangling link
		case err != nil:
			return Explain(name, err)
		case info.Dir:
			if err := e.directory(name); err != nil {
				return err
			}
		case info.Regular || !glob:
			e.add(name, info)
		}
	}
	if e.found == before {
		return fmt.Errorf("%s: no access log found; check the path, or name the files", arg)
	}
	return nil
}

// directory adds the logs below a directory. It looks at its files on all
// cores, since that is much of the work on many small logs.
func (e *expansion) directory(dir string) error {
	names, err := below(dir)
	if err != nil {
		return err
	}
	infos, cores := make([]*Info, len(names)), runtime.GOMAXPROCS(0)
	var looking sync.WaitGroup
	for core := range cores {
		looking.Go(func() {
			for i := core; i < len(names); i += cores {
				infos[i] = asLog(names[i])
			}
		})
	}
	looking.Wait()
	for i, info := range infos {
		if info != nil {
			e.add(names[i], *info)
		}
	}
	return nil
}

// below lists what a directory and those in it hold, except for the hidden ones.
func below(dir string) (names []string, err error) {
	// The slash makes WalkDir enter a link to a directory.
	err = filepath.WalkDir(dir+"/", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return Explain(name, err)
		case !entry.IsDir():
			names = append(names, name)
		case entry.Name()[0] == '.' && !strings.HasSuffix(name, "/"):
			return fs.SkipDir
		}
		return nil
	})
	return names, err
}

// asLog describes a file that may be an access log, and returns nil for any other.
func asLog(name string) *Info {
	if info, _ := Stat(name); info.Regular && MayBeAccessLog(name) && !binary(name) {
		return &info
	}
	return nil
}

func (e *expansion) add(name string, info Info) {
	e.found++
	if !e.seen[info.ID] {
		e.seen[info.ID] = true
		e.files = append(e.files, name)
	}
}

// binary recognises wtmp, journals, images and the like. A file that cannot
// be read is kept, so that the reader reports it.
func binary(name string) bool {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0) // os.Open would make five more system calls.
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	head := make([]byte, 512)
	n, err := unix.Read(fd, head)
	return err == nil && Sniff(head[:n]) == Plain && bytes.IndexByte(bytes.TrimLeft(head[:n], "\x00"), 0) >= 0
}
