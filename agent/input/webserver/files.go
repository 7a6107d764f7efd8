package webserver

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// The limits of one server's configuration. A file counts each time that it is
// included, and a macro each time that it is used.
const (
	maxText       = 128 << 20
	maxDirectives = 2_000_000
	maxIncludes   = 200_000
	maxDepth      = 64 // blocks, includes and macros together
	maxProblems   = 20
)

// stamp changes whenever a file, or the listing of a directory, does. It is
// zero for what cannot be looked at.
type stamp struct {
	inode   uint64
	size    int64
	changed int64 // unlike the time of modification, no copy or move keeps it
	linked  int64 // the same for the name, if that is a symbolic link
	dir     bool
}

func stampOf(path string) stamp {
	var st syscall.Stat_t
	if syscall.Lstat(path, &st) != nil {
		return stamp{}
	}
	var linked int64
	if st.Mode&syscall.S_IFMT == syscall.S_IFLNK {
		linked = st.Ctim.Nano()
		if syscall.Stat(path, &st) != nil {
			return stamp{}
		}
	}
	return stamp{st.Ino, st.Size, st.Ctim.Nano(), linked, st.Mode&syscall.S_IFMT == syscall.S_IFDIR}
}

func (s stamp) time() time.Time { return time.Unix(0, max(s.changed, s.linked)) }

// loader reads the files of one configuration, and remembers what it has looked at.
type loader struct {
	stamps   map[string]stamp
	problems []Problem
	open     []string // the files that are being included

	text, directives, includes int
	gaveUp                     bool
}

func (l *loader) report(p *Problem) {
	if p == nil || l.gaveUp || len(l.problems) == maxProblems {
		return
	}
	if !slices.ContainsFunc(l.problems, func(old Problem) bool { return old.Pos == p.Pos }) {
		l.problems = append(l.problems, *p)
	}
}

// within reports whether reading may go on.
func (l *loader) within(pos Pos, depth int) bool {
	if depth > maxDepth || l.text > maxText || l.directives > maxDirectives || l.includes > maxIncludes {
		l.report(problemf(pos, "stopped here: the configuration is over %d MiB, %d directives or %d includes, or nested over %d deep",
			maxText>>20, maxDirectives, maxIncludes, maxDepth))
		l.gaveUp = true
	}
	return !l.gaveUp
}

func (l *loader) look(path string) stamp {
	if _, seen := l.stamps[path]; !seen {
		l.stamps[path] = stampOf(path)
	}
	return l.stamps[path]
}

func (l *loader) unreadable(path string, err error) {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	l.report(&Problem{Pos{File: path}, fmt.Errorf("cannot be read: %w", err)})
}

// read returns a file's text, which is empty after a problem.
func (l *loader) read(path string) string {
	l.look(path)
	info, err := os.Stat(path)
	if err != nil {
		l.unreadable(path, err)
		return ""
	}
	if !info.Mode().IsRegular() {
		return "" // A site is often switched off by a link to /dev/null, and a pipe would block.
	}
	l.text += int(min(info.Size(), maxText+1))
	if !l.within(Pos{File: path}, 0) {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		l.unreadable(path, err)
		return ""
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxText))
	if err != nil {
		l.unreadable(path, err)
	}
	return string(text)
}

// include returns what parse makes of a file's text.
func (l *loader) include(from Pos, path string, parse func(text string) Block) Block {
	l.includes++
	if !l.within(from, len(l.open)) {
		return nil
	}
	if slices.Contains(l.open, path) {
		l.report(problemf(from, "%s includes itself", path))
		return nil
	}
	l.open = append(l.open, path)
	defer func() { l.open = l.open[:len(l.open)-1] }()
	return parse(l.read(path))
}

func isGlob(path string) bool { return strings.ContainsAny(path, "*?[") }

// glob expands a pattern as the servers do. Unlike filepath.Glob it leaves out
// hidden files, and reports a directory that it may not list.
func (l *loader) glob(pattern string) []string {
	if !isGlob(pattern) {
		return []string{pattern}
	}
	var paths []string
	base := strings.ReplaceAll(filepath.Base(pattern), "[!", "[^")
	for _, dir := range l.glob(filepath.Dir(pattern)) {
		l.look(dir)
		entries, err := os.ReadDir(dir)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			l.unreadable(dir, err)
		}
		for _, entry := range entries {
			hidden := entry.Name()[0] == '.' && base[0] != '.'
			if fits, _ := filepath.Match(base, entry.Name()); fits && !hidden {
				paths = append(paths, filepath.Join(dir, entry.Name()))
			}
		}
	}
	return paths
}

// under makes a relative path start at dir.
func under(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
