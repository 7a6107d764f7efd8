package state

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"
)

// slack is the garbage that is never worth a compaction.
const slack = 4 << 20

// Bloated reports whether most of the file is superseded entries.
func (s *Store) Bloated() bool { return s.entries.size() > 2*s.live+slack }

// compaction copies what counts of the entries before a place into a new file,
// and then those that have been appended meanwhile, as they are.
type compaction struct {
	*Store
	lock      sync.Locker
	old, next *entryFile
	from      int64 // where the entries start that came meanwhile
	tailAt    int64 // where those start in the new file

	bans  []movedBan
	notes []movedNote
}

// movedBan is a ban's place in the new file. A list of them is far smaller than
// a second map of the bans.
type movedBan struct {
	offset int64
	size   int32
	key    key
}

type movedNote struct {
	kind Kind
	name string
	to   span
}

// Compact replaces the file with one that has only what still counts. It takes
// the lock that guards the Store only for moments, and never across a sync.
// After an error nothing has changed. Two must not run at once.
func (s *Store) Compact(now time.Time, lock sync.Locker) error {
	next, err := create(s.path + ".new")
	if err != nil {
		return err
	}
	c := &compaction{Store: s, lock: lock, next: next}
	err = c.copy(now)
	if err == nil {
		err = c.swap()
	}
	if err != nil {
		next.file.Close()
		return errors.Join(err, os.Remove(s.path+".new"))
	}
	c.repoint()
	return nil
}

func (c *compaction) copy(now time.Time) error {
	c.lock.Lock()
	err := c.Flush()
	c.old, c.from = c.entries, c.entries.base+c.entries.written
	shift, shifted := c.Shifted()
	kinds := maps.Clone(c.Store.notes)
	c.lock.Unlock()
	if err != nil {
		return err
	}
	// Damage loses what follows it. So the shift goes before the bans, whose times
	// need it, and the mark in the ban log goes after them.
	if shifted {
		c.next.append(fmt.Appendf(nil, "%s %s %d", Meta, clockShift, shift.Milliseconds()))
	}
	if err := c.copyBans(now.Add(-shift)); err != nil {
		return err
	}
	for kind, notes := range kinds {
		for name, at := range inTurns(c.lock, notes) {
			if at.offset >= c.from {
				continue
			}
			entry, err := c.old.readWritten(at)
			if err != nil {
				return err
			}
			c.notes = append(c.notes, movedNote{kind, name, c.next.append(entry)})
		}
	}
	return errors.Join(c.next.flush(), c.next.file.Sync())
}

func (c *compaction) copyBans(now time.Time) error {
	for k, ban := range inTurns(c.lock, c.Store.bans) {
		if ban.offset >= c.from {
			continue
		}
		entry := banEntry(k.target(), ban, nil) // One that ran out is kept only for its strike.
		if ban.Active(now) || ban.Flags&Lifted != 0 {
			var err error
			if entry, err = c.old.readWritten(span{ban.offset, ban.size}); err != nil {
				return err
			}
		}
		at := c.next.append(entry)
		c.bans = append(c.bans, movedBan{at.offset, at.size, k})
		if len(c.next.pending) > 1<<19 {
			if err := c.next.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *compaction) swap() error {
	c.lock.Lock()
	defer c.lock.Unlock()
	if err := c.Flush(); err != nil {
		return err
	}
	end := c.old.base + c.old.written
	c.tailAt, c.next.pending = c.next.written, make([]byte, end-c.from)
	if _, err := c.old.file.ReadAt(c.next.pending, c.from-c.old.base); err != nil {
		return err
	}
	if err := c.next.flush(); err != nil {
		return err
	}
	if err := os.Rename(c.path+".new", c.path); err != nil {
		return err
	}
	c.next.base = end
	c.entries, c.before = c.next, c.old
	return nil
}

// repoint makes every ban and note point into the new file, and closes the old.
func (c *compaction) repoint() {
	for moves := range slices.Chunk(c.bans, turn) {
		c.lock.Lock()
		for _, m := range moves {
			if ban, ok := c.Store.bans[m.key]; ok && ban.offset < c.from {
				c.setBan(m.key, ban, span{c.next.base + m.offset, m.size})
			}
		}
		c.lock.Unlock()
	}
	for moves := range slices.Chunk(c.notes, turn) {
		c.lock.Lock()
		for _, m := range moves {
			if at, ok := c.Store.notes[m.kind][m.name]; ok && at.offset < c.from {
				c.setNote(m.kind, m.name, span{c.next.base + m.to.offset, m.to.size})
			}
		}
		c.lock.Unlock()
	}
	c.repointTail()
	c.lock.Lock()
	c.before = nil
	c.lock.Unlock()
	c.old.file.Close()
}

// repointTail does that for what was appended during the copy.
func (c *compaction) repointTail() {
	inOld := func(offset int64) bool { return offset < c.next.base }
	by := c.next.base + c.tailAt - c.from
	for k, ban := range inTurns(c.lock, c.Store.bans) {
		if inOld(ban.offset) {
			c.lock.Lock()
			if ban, ok := c.Store.bans[k]; ok && inOld(ban.offset) {
				c.setBan(k, ban, span{ban.offset + by, ban.size})
			}
			c.lock.Unlock()
		}
	}
	c.lock.Lock()
	kinds := maps.Clone(c.Store.notes)
	c.lock.Unlock()
	for kind, notes := range kinds {
		for name, at := range inTurns(c.lock, notes) {
			if inOld(at.offset) {
				c.lock.Lock()
				if at, ok := notes[name]; ok && inOld(at.offset) {
					c.setNote(kind, name, span{at.offset + by, at.size})
				}
				c.lock.Unlock()
			}
		}
	}
}
