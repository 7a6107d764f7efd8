// Package state keeps what must survive a restart: bans and strikes, and notes
// such as read offsets, proofs and undecided claims.
//
// The file is a journal in which the last entry for a key wins. A ban costs one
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
	// HeaderLog notes a log whose lines have shown a header in the address field.
	HeaderLog Kind = "header-log"

	kindBan Kind = "ban"
)

// slack is the garbage that is never worth a compaction.
const slack = 4 << 20

// Store is the state. It is not safe for concurrent use.
type Store struct {
	// New is true if there was no state before.
	New bool
	// Damage, if set, says what was wrong with the file and where it is now.
	Damage error

	path    string
	journal *journal
	bans    map[key]Ban
	notes   map[Kind]map[string]span
	live    int64 // bytes of the journal that are not superseded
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
	info, err := os.Stat(path)
	if s.New = errors.Is(err, fs.ErrNotExist); s.New || err == nil && info.Size() == 0 {
		s.journal, err = create(path)
		return s, err
	}
	damage := s.load(os.O_RDWR)
	if !errors.Is(damage, errDamaged) {
		return s, damage
	}
	aside := path + ".damaged-" + time.Now().UTC().Format("20060102T150405.000")
	if err := os.Rename(path, aside); err != nil {
		return nil, fmt.Errorf("set the damaged state aside: %w", err)
	}
	if s.Compact(time.Now()) != nil {
		s.Close()
		s = empty(path)
		s.journal, err = create(path)
	}
	s.Damage = fmt.Errorf("%s was %w, and is kept as %s", path, damage, aside)
	return s, err
}

func create(path string) (*journal, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o640)
	if err != nil {
		return nil, fmt.Errorf("create the state: %w", err)
	}
	fileowner.Inherit(path)
	return &journal{file: file, pending: fmt.Appendf(nil, headerFormat, Version)}, nil
}

func (s *Store) load(flag int) error {
	file, err := os.OpenFile(s.path, flag, 0)
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; run with sudo", err)
	} else if err != nil {
		return fmt.Errorf("open the state: %w", err)
	}
	s.journal = &journal{file: file}
	err = s.journal.replay(func(entry []byte, at span) bool {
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
	}
	return err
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
	if s.notes[kind][name] = at; at.size == 0 {
		delete(s.notes[kind], name)
	}
}

// Put stores a note as JSON.
func Put[T any](s *Store, kind Kind, name string, value T) {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // Only a type that JSON cannot hold, which is a bug.
	}
	name = url.QueryEscape(name)
	s.setNote(kind, name, s.journal.append(fmt.Appendf(nil, "%s %s %s", kind, name, data)))
}

// Delete removes a note, if it is there.
func (s *Store) Delete(kind Kind, name string) {
	name = url.QueryEscape(name)
	if _, ok := s.notes[kind][name]; ok {
		s.journal.append(fmt.Appendf(nil, "%s %s", kind, name))
		s.setNote(kind, name, span{})
	}
}

// Count is the number of notes of a kind.
func (s *Store) Count(kind Kind) int { return len(s.notes[kind]) }

// Get returns a note, or the zero value.
func Get[T any](s *Store, kind Kind, name string) T {
	var value T
	if at, ok := s.notes[kind][url.QueryEscape(name)]; ok {
		entry, _ := s.journal.read(at)
		_, _, data := split(entry)
		_ = json.Unmarshal(data, &value) // The checksum has vouched for it.
	}
	return value
}

// Notes yields the notes of a kind. The caller may delete them meanwhile.
func Notes[T any](s *Store, kind Kind) iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		for escaped := range s.notes[kind] {
			if name, _ := url.QueryUnescape(escaped); !yield(name, Get[T](s, kind, name)) {
				return
			}
		}
	}
}

// Flush hands the changes to the kernel, after which they survive a kill.
// After an error they are kept for the next Flush.
func (s *Store) Flush() error { return s.journal.flush() }

// File is the open file, for a Sync that does not hold up writes.
func (s *Store) File() *os.File { return s.journal.file }

// Bloated reports whether most of the file is superseded entries.
func (s *Store) Bloated() bool { return s.journal.size() > 2*s.live+slack }

// Compact replaces the file with one that has only what still counts. After an
// error nothing has changed.
func (s *Store) Compact(now time.Time) error {
	next := empty(s.path)
	var err error
	if next.journal, err = create(s.path + ".new"); err != nil {
		return err
	}
	// The bans go first, so that the note of how far the ban log has been taken
	// up is lost whenever a ban is.
	moves, err := s.copyBans(next.journal, now)
	if err == nil {
		err = errors.Join(s.copyNotes(next), next.Flush(), next.File().Sync())
	}
	if err == nil {
		err = os.Rename(s.path+".new", s.path)
	}
	if err != nil {
		next.Close()
		return errors.Join(err, os.Remove(s.path+".new"))
	}
	s.Close()
	s.journal, s.notes, s.live = next.journal, next.notes, next.live
	for _, m := range moves {
		ban := s.bans[m.key]
		ban.offset, ban.size = m.offset, m.size
		s.bans[m.key] = ban
		s.live += int64(m.size)
	}
	return nil
}

// move is a ban's place in a new journal. A list of them is far smaller than a
// second map of the bans.
type move struct {
	offset int64
	size   int32
	key    key
}

func (s *Store) copyBans(to *journal, now time.Time) (moves []move, err error) {
	moves = make([]move, 0, len(s.bans))
	for k, ban := range s.bans {
		var record []byte
		if ban.Active(now) || ban.Flags&Lifted != 0 {
			if record, err = s.Record(ban); err != nil && ban.Active(now) {
				return nil, err
			}
		}
		at := to.append(banEntry(k.target(), ban, record))
		if moves = append(moves, move{at.offset, at.size, k}); len(to.pending) > 1<<19 {
			if err := to.flush(); err != nil {
				return nil, err
			}
		}
	}
	return moves, nil
}

func (s *Store) copyNotes(next *Store) error {
	for kind, notes := range s.notes {
		for name, at := range notes {
			entry, err := s.journal.read(at)
			if err != nil {
				return err
			}
			next.setNote(kind, name, next.journal.append(entry))
		}
	}
	return nil
}

// Close closes the file. It does not flush.
func (s *Store) Close() { s.journal.file.Close() }
