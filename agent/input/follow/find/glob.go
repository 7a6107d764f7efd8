package find

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// settle is how old a directory's time stamp must be before an unchanged
// stamp proves an unchanged listing. Some file systems count whole seconds.
const settle = 2 * time.Second

// Glob is a pattern and its matches. Unlike filepath.Glob it reports a
// directory it may not read, and it costs one stat per directory to refresh
// while nothing changes.
type Glob struct {
	Matches []string // sorted; never directories, unless asked for
	Err     error    // the first directory that could not be listed

	pattern string
	dirs    bool
	listed  map[string]Info
	settled bool
}

// IsGlob reports whether name is a pattern. The name of an existing file is
// not, whatever characters it holds.
func IsGlob(name string) bool {
	if !hasMeta(name) {
		return false
	}
	_, err := os.Lstat(name)
	return err != nil
}

func hasMeta(name string) bool { return strings.ContainsAny(name, `*?[\`) }

// NewGlob checks a pattern. Call Refresh for its matches.
func NewGlob(pattern string) (*Glob, error) {
	for part := range strings.SplitSeq(pattern, "/") {
		// Only path.Match checks the whole of a pattern that fails to match.
		if _, err := path.Match(part, ""); err != nil {
			return nil, fmt.Errorf(`%s: %w; close the "[", or write "\[" for a bracket`, pattern, err)
		}
	}
	return &Glob{pattern: filepath.Clean(pattern)}, nil
}

// Refresh brings the matches up to date and reports whether they changed.
func (g *Glob) Refresh() bool {
	if g.current() {
		return false
	}
	g.listed, g.settled, g.Err = map[string]Info{}, true, nil
	found := []string{"."}
	if filepath.IsAbs(g.pattern) {
		found[0] = "/"
	}
	parts := strings.Split(strings.TrimPrefix(g.pattern, "/"), "/")
	for i, part := range parts {
		last := i == len(parts)-1
		var next []string
		for _, dir := range found {
			if last || hasMeta(part) {
				next = append(next, g.list(dir, part, last)...)
			} else {
				next = append(next, filepath.Join(dir, part))
			}
		}
		found = next
	}
	changed := !slices.Equal(found, g.Matches)
	g.Matches = found
	return changed
}

func (g *Glob) current() bool {
	for dir, was := range g.listed {
		if now, _ := Stat(dir); now != was {
			return false
		}
	}
	return g.settled
}

func (g *Glob) list(dir, part string, last bool) (found []string) {
	info, err := Stat(dir)
	g.listed[dir] = info
	if time.Since(time.Unix(0, info.Changed)).Abs() < settle {
		g.settled = false
	}
	var entries []fs.DirEntry
	if info.Dir {
		entries, err = os.ReadDir(dir)
	}
	if err != nil && !Missing(err) {
		g.Err = cmp.Or(g.Err, err)
		g.settled = g.settled && errors.Is(err, fs.ErrPermission)
	}
	for _, entry := range entries {
		// As in a shell, hidden files take an explicit dot. Editors and
		// rsync keep their temporary copies in them.
		hidden := entry.Name()[0] == '.' && !strings.HasPrefix(part, ".")
		wrongKind := last && entry.IsDir() && !g.dirs || !last && entry.Type().IsRegular()
		if ok, _ := path.Match(part, entry.Name()); ok && !hidden && !wrongKind {
			found = append(found, filepath.Join(dir, entry.Name()))
		}
	}
	return found
}

// Missing reports whether err only says that a path does not exist.
func Missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
