// Package state keeps what must survive a restart: bans and strikes, and notes
// such as read offsets, proofs and undecided claims.
//
// The file is a list of entries in which the last entry for a key wins. A ban costs one
// append, evidence is never held in memory, and damage loses only what follows it.
package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net/url"
	"os"
	"sync"
	"syscall"
	"time"

	"spoofwall/agent/internal/fileowner"
)

// Kind is a family of notes.
type Kind string

// The kinds.
const (
	Meta     Kind = "meta"
	Position Kind = "position"
	Proof    Kind = "proof"
	Shared   Kind = "shared"
	Claim    Kind = "claim"
	// FlawedLog notes a log whose lines have shown that clients can forge addresses in it.
	FlawedLog Kind = "flawed-log"
	// Warning notes a warning that people have been told of, and Owed what a receiver has yet to hear.
	Warning Kind = "warning"
	Owed    Kind = "owed"

	kindBan Kind = "ban"
)

// Names of notes of the kind Meta.
const (
	// BanLogMark is how much of the ban log the state has taken up.
	BanLogMark = "ban-log"
	clockShift = "clock-shift"
)

// Store is the state. It is not safe for concurrent use.
type Store struct {
	// New is true if there was no state before.
	New bool
	// Damage, if set, says what was wrong with the file and where it is now.
	Damage error

	path    string
	entries *entryFile
	// before is the file that a compaction has replaced, until nothing points into it.
	before *entryFile
	// shift is how far the clock has been set, in milliseconds. Bans are kept as if it never had been.
	shift int64
	bans  map[key]Ban
	notes map[Kind]map[string]span
	live  int64 // bytes of the file that are not superseded
}

// ErrLocked means that another process has the state directory.
var ErrLocked = errors.New("another spoofwall is running on this state directory")

// Lock creates a state directory and keeps it for this process, until the
// returned file is closed.
func Lock(dir string) (*os.File, error) {
	err := os.MkdirAll(dir, 0o750)
	if err == nil {
		err = syscall.Access(dir, 2) // W_OK
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write to the state directory %s (%w); run with sudo, or choose another with --state-dir", dir, err)
	}
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		f.Close()
		return nil, fmt.Errorf("%w, %s; stop it, or choose another with --state-dir", ErrLocked, dir)
	}
	return f, nil
}

func empty(path string) *Store {
	return &Store{path: path, bans: map[key]Ban{}, notes: map[Kind]map[string]span{}}
}

// Read opens the state only to look at it. Damage ends it early.
func Read(path string) (*Store, error) {
	s := empty(path)
	err := s.load(os.O_RDONLY)
	if errors.Is(err, errDamaged) {
		s.Damage, err = fmt.Errorf("%s is %w", path, err), nil
	}
	return s, err
}

// Open opens or creates the state, whose directory the caller has locked.
// A damaged file is set aside, and its good beginning is used.
func Open(path string) (*Store, error) {
	s := empty(path)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		s.New = true
		return s, s.begin()
	}
	damage := s.load(os.O_RDWR)
	if !errors.Is(damage, errDamaged) {
		return s, damage
	}
	// A second name, so that a kill never finds the state missing, which would skip its recovery.
	aside := path + ".damaged-" + time.Now().UTC().Format("20060102T150405.000")
	if err := os.Link(path, aside); err != nil {
		return nil, fmt.Errorf("set the damaged state aside: %w", err)
	}
	s.Delete(Meta, BanLogMark)
	s.entries.pending = nil // The damaged file stays as it is.
	var err error
	if s.Compact(time.Now(), new(sync.Mutex)) != nil {
		s.Close()
		s = empty(path)
		err = s.begin()
	}
	s.Damage = fmt.Errorf("%s was %w, and is kept as %s", path, damage, aside)
	return s, err
}

// begin puts a state with no entries in place. It has its first line before it
// has its name, since an empty file counts as damage.
func (s *Store) begin() (err error) {
	if s.entries, err = create(s.path + ".new"); err != nil {
		return err
	}
	_ = s.Flush() // On a full disk, the next Flush says so.
	return os.Rename(s.path+".new", s.path)
}

func create(path string) (*entryFile, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o640)
	if err != nil {
		return nil, fmt.Errorf("create the state: %w", err)
	}
	fileowner.Inherit(path)
	return &entryFile{file: file, pending: fmt.Appendf(nil, headerFormat, Version)}, nil
}

func (s *Store) load(flag int) error {
	file, err := os.OpenFile(s.path, flag, 0)
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; run with sudo", err)
	} else if err != nil {
		return fmt.Errorf("open the state: %w", err)
	}
	s.entries = &entryFile{file: file}
	err = s.entries.replay(func(entry []byte, at span) bool {
		kind, name, value := split(entry)
		if Kind(kind) == kindBan {
			return s.loadBan(string(name), value, at)
		}
		if len(value) == 0 {
			at = span{}
		}
		s.setNote(Kind(kind), string(name), at)
		return true
	})
	if err != nil && !errors.Is(err, errDamaged) {
		file.Close()
		return err
	}
	s.shift = s.Get[int64](Meta, clockShift)
	return err
}

func (s *Store) read(at span) ([]byte, error) {
	if at.offset < s.entries.base {
		return s.before.read(at)
	}
	return s.entries.read(at)
}

func split(entry []byte) (kind, name, value []byte) {
	kind, entry, _ = bytes.Cut(entry, []byte(" "))
	name, value, _ = bytes.Cut(entry, []byte(" "))
	return kind, name, value
}

func (s *Store) setNote(kind Kind, name string, at span) {
	if s.notes[kind] == nil {
		s.notes[kind] = map[string]span{}
	}
	s.live += int64(at.size - s.notes[kind][name].size)
	s.notes[kind][name] = at
	if at.size == 0 {
		delete(s.notes[kind], name)
	}
}

// Put stores a note as JSON.
func (s *Store) Put[T any](kind Kind, name string, value T) {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // Only a type that JSON cannot hold, which is a bug.
	}
	name = url.QueryEscape(name)
	s.setNote(kind, name, s.entries.append(fmt.Appendf(nil, "%s %s %s", kind, name, data)))
}

// Delete removes a note, if it is there.
func (s *Store) Delete(kind Kind, name string) {
	name = url.QueryEscape(name)
	if _, ok := s.notes[kind][name]; ok {
		s.entries.append(fmt.Appendf(nil, "%s %s", kind, name))
		s.setNote(kind, name, span{})
	}
}

// Count is the number of notes of a kind.
func (s *Store) Count(kind Kind) int { return len(s.notes[kind]) }

// Get returns a note, or the zero value.
func (s *Store) Get[T any](kind Kind, name string) T {
	var value T
	if at, ok := s.notes[kind][url.QueryEscape(name)]; ok {
		entry, _ := s.read(at)
		_, _, data := split(entry)
		_ = json.Unmarshal(data, &value) // The checksum has vouched for it.
	}
	return value
}

// Notes yields the notes of a kind. The caller may delete them meanwhile.
func (s *Store) Notes[T any](kind Kind) iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		for escaped := range s.notes[kind] {
			if name, _ := url.QueryUnescape(escaped); !yield(name, s.Get[T](kind, name)) {
				return
			}
		}
	}
}

// Flush hands the changes to the kernel, after which they survive a kill.
// After an error they are kept for the next Flush.
func (s *Store) Flush() error { return s.entries.flush() }

// File is the open file, for a Sync that does not hold up writes.
func (s *Store) File() *os.File { return s.entries.file }

// Close closes the file. It does not flush.
func (s *Store) Close() { s.entries.file.Close() }
