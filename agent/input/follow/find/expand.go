package find

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
			// The slash makes WalkDir enter a link to a directory.
			if err := filepath.WalkDir(name+"/", e.visit); err != nil {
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

func (e *expansion) visit(name string, entry fs.DirEntry, err error) error {
	if err != nil {
		return Explain(name, err)
	}
	if entry.IsDir() && entry.Name()[0] == '.' && !strings.HasSuffix(name, "/") {
		return fs.SkipDir
	}
	if info, _ := Stat(name); info.Regular && MayBeAccessLog(name) && !binary(name) {
		e.add(name, info)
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
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, 512)
	n, _ := file.Read(head)
	return Sniff(head[:n]) == Plain && bytes.IndexByte(bytes.TrimLeft(head[:n], "\x00"), 0) >= 0
}
