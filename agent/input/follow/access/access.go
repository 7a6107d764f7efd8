// Package access finds out what keeps a user from reading a log, and the
// narrowest change that opens it and lasts through rotation.
package access

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// Rights are permission bits, as in one digit of a mode.
type Rights uint16

// The rights that reading a log takes.
const (
	Enter Rights = 1
	Read  Rights = 4
)

// Obstacle is a file or directory that withholds a right.
type Obstacle struct {
	Path     string
	UID, GID uint32
	Mode     fs.FileMode
	Needs    Rights
}

// Closed is the error for a log that a user may not read. It matches
// fs.ErrPermission.
type Closed struct {
	User User
	// Obstacles are in the order of the path. There are none when the modes
	// allow reading, and something else forbids it.
	Obstacles []Obstacle
	// Log is the log's path with its links resolved. It is a pattern where the
	// directory could not be listed.
	Log string
	// Files matches the names of the log and its rotated copies.
	Files string
	// Hidden says that the caller could not look past the last obstacle either.
	Hidden bool
}

func (*Closed) Unwrap() error { return syscall.EACCES }

// maxLinks is the kernel's limit too.
const maxLinks = 40

// Check returns what keeps a user from following a log, or nil if no mode or
// ACL does. For a glob it describes the first match that is closed. Root can
// ask on behalf of any user.
func Check(log string, user User) *Closed {
	path, _ := filepath.Abs(log) // It is empty once the current directory is gone.
	if path == "" || user.UID == 0 {
		return nil
	}
	_, err := os.Lstat(path)
	w := walk{user: user, glob: err != nil}
	return w.below("/", split(path))
}

func split(path string) []string { return strings.Split(strings.TrimPrefix(path, "/"), "/") }

// walk is the way from the root to one log. Each branch of a glob has a copy.
type walk struct {
	user      User
	glob      bool
	links     int
	obstacles []Obstacle
	files     string
}

// below goes on from a directory through the remaining parts of the path.
func (w walk) below(dir string, parts []string) *Closed {
	wild, last := w.glob && strings.ContainsAny(parts[0], `*?[`), len(parts) == 1
	needs := Enter
	// Rotated copies are found by listing the log's directory.
	if wild || last {
		needs |= Read
	}
	w.require(dir, needs)
	if last {
		w.files = escapePattern(parts[0]) + "*"
	}
	if !wild {
		return w.at(filepath.Join(dir, parts[0]), parts[1:])
	}
	if last {
		w.files = strings.TrimSuffix(parts[0], "*") + "*"
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if matches, _ := filepath.Match(parts[0], entry.Name()); !matches {
			continue
		}
		if closed := w.at(filepath.Join(dir, entry.Name()), parts[1:]); closed != nil {
			return closed
		}
	}
	return w.end(filepath.Join(dir, filepath.Join(parts...)), err)
}

func (w walk) at(path string, rest []string) *Closed {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
		return w.end(filepath.Join(path, filepath.Join(rest...)), err)
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(path)
		w.links++
		if err != nil || w.links > maxLinks {
			return w.end(path, err)
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(filepath.Dir(path), target)
		}
		return w.below("/", append(split(filepath.Clean(target)), rest...))
	case len(rest) == 0 && info.IsDir():
		w.require(path, Read|Enter)
		return w.end(path, nil)
	case len(rest) == 0:
		w.require(path, Read)
		return w.end(path, nil)
	case info.IsDir():
		return w.below(path, rest)
	}
	return nil
}

func (w *walk) require(path string, needs Rights) {
	info, err := os.Stat(path)
	if err != nil {
		return
	}
	owner := info.Sys().(*syscall.Stat_t)
	o := Obstacle{Path: path, UID: owner.Uid, GID: owner.Gid, Mode: info.Mode(), Needs: needs}
	if w.user.passes(o) {
		return
	}
	// A link can lead through a directory for a second time.
	w.obstacles = slices.Clone(w.obstacles)
	if i := slices.IndexFunc(w.obstacles, func(seen Obstacle) bool { return seen.Path == path }); i >= 0 {
		w.obstacles[i].Needs |= needs
		return
	}
	w.obstacles = append(w.obstacles, o)
}

func (w walk) end(log string, err error) *Closed {
	if len(w.obstacles) == 0 {
		return nil
	}
	return &Closed{User: w.user, Obstacles: w.obstacles, Log: log, Files: w.files, Hidden: os.IsPermission(err)}
}

var escapePattern = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace
