package ledger

import (
	"cmp"
	"io"
	"net/netip"
	"slices"
	"sync"
	"time"

	"spoofwall/agent/ledger/state"
)

// WriteBans writes the record of each ban in force as a line, oldest first.
func (l *Ledger) WriteBans(w io.Writer) error {
	now, _ := l.Now()
	return writeBans(w, l.state, &l.mu, now)
}

// ReadBans does the same from a state file, which it only reads. The damage is
// what is wrong with the file, if it could be read only in part.
func ReadBans(statePath string, w io.Writer) (damage, err error) {
	store, err := state.Read(statePath)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	return store.Damage, writeBans(w, store, new(sync.Mutex), time.Now())
}

func writeBans(w io.Writer, s *state.Store, lock sync.Locker, now time.Time) error {
	return lines(s, lock, func(ban state.Ban) bool { return ban.Active(now) }, func(line []byte) error {
		_, err := w.Write(append(line, '\n'))
		return err
	})
}

// lines calls fn with the record of each chosen ban, oldest first. It holds the
// lock only for moments, so that a slow reader delays no ban.
func lines(s *state.Store, lock sync.Locker, choose func(state.Ban) bool, fn func(line []byte) error) error {
	type chosen struct {
		target netip.Prefix
		since  int64
	}
	var all []chosen
	lock.Lock()
	shift, _ := s.Shifted()
	lock.Unlock()
	for target, ban := range s.Bans(lock, shift) {
		if choose(ban) {
			all = append(all, chosen{target, ban.Since})
		}
	}
	slices.SortFunc(all, func(a, b chosen) int {
		return cmp.Or(cmp.Compare(a.since, b.since), a.target.Addr().Compare(b.target.Addr()))
	})
	for _, c := range all {
		lock.Lock()
		stillChosen := choose(s.Ban(c.target))
		line, err := lineOf(s, c.target)
		lock.Unlock()
		if !stillChosen {
			continue
		}
		if err != nil {
			return err
		}
		if err := fn(line); err != nil {
			return err
		}
	}
	return nil
}
