package notices

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"spoofwall/agent/health"
	"spoofwall/agent/ledger"
)

const (
	// settle is how long a warning must last to be worth a message.
	settle = 5 * time.Second
	// comeback is how long a warning from before a start has to show again. Many
	// rest on requests, which must first arrive anew.
	comeback = 30 * time.Minute
	// memory is how long after its end a warning's return counts as flapping.
	memory = 24 * time.Hour
)

// quietFor is how long a warning must be gone to have ended, by how often it has returned.
var quietFor = []time.Duration{15 * time.Second, 15 * time.Minute, 6 * time.Hour}

// episode is what is known of one warning.
type episode struct {
	change
	Returns int `json:"returns,omitempty"`

	seen     time.Time // when it was last up, or else the start
	restored bool      // it has not been up since the start
}

// tracker turns the warnings of each moment into beginnings and ends.
type tracker struct {
	notes    ledger.Notes[episode]
	episodes map[string]*episode
	settling map[string]time.Time
}

func keyOf(name, subject string) string { return name + "/" + subject }

func newTracker(notes ledger.Notes[episode], now time.Time) *tracker {
	t := &tracker{notes: notes, episodes: map[string]*episode{}, settling: map[string]time.Time{}}
	for key, e := range notes.All() {
		e.seen, e.restored = now, true
		t.episodes[key] = &e
	}
	return t
}

// worthTelling picks the warnings that get messages, and merges those of one name and subject.
func worthTelling(warnings []health.Warning) map[string]change {
	up, others := map[string]change{}, map[string]int{}
	for _, w := range warnings {
		if w.Minor && !w.Notify {
			continue
		}
		key := keyOf(w.Name, w.Subject)
		if _, known := up[key]; known {
			others[key]++
			continue
		}
		up[key] = change{Name: w.Name, Subject: w.Subject, Detail: clip(w.Detail, maxLine), Remedy: clip(w.Remedy, maxLine)}
	}
	for key, n := range others {
		c := up[key]
		c.Detail += fmt.Sprintf(" (and %d more)", n)
		up[key] = c
	}
	return up
}

// observe takes the warnings that are up now, and returns what has changed. The
// caller saves the changes once it has noted who is owed them.
func (t *tracker) observe(warnings []health.Warning, now time.Time) (changes []change) {
	up := worthTelling(warnings)
	for key := range t.settling {
		if _, still := up[key]; !still {
			delete(t.settling, key)
		}
	}
	for key, c := range up {
		last := t.episodes[key]
		switch {
		case last != nil && last.Ended.IsZero():
			last.Detail, last.Remedy, last.seen, last.restored = c.Detail, c.Remedy, now, false
		case t.settling[key].IsZero():
			t.settling[key] = now
		case now.Sub(t.settling[key]) >= settle:
			c.Began = t.settling[key]
			delete(t.settling, key)
			t.episodes[key] = &episode{change: c, seen: now}
			if last != nil {
				t.episodes[key].Returns = min(last.Returns+1, len(quietFor)-1)
			}
			changes = append(changes, c)
		}
	}
	for key, e := range t.episodes {
		switch {
		case e.Ended.IsZero() && now.Sub(e.seen) >= e.quiet():
			e.Ended = e.seen
			changes = append(changes, e.change)
		case !e.Ended.IsZero() && now.Sub(e.Ended) >= memory:
			delete(t.episodes, key)
			t.notes.Delete(key)
		}
	}
	slices.SortFunc(changes, compareChanges)
	return changes
}

func (e *episode) quiet() time.Duration {
	if e.restored {
		return max(comeback, quietFor[e.Returns])
	}
	return quietFor[e.Returns]
}

func (t *tracker) save(changes []change) {
	for _, c := range changes {
		key := keyOf(c.Name, c.Subject)
		t.notes.Put(key, *t.episodes[key])
	}
}

// open returns the warnings that have begun and not ended.
func (t *tracker) open() (open []change) {
	for _, e := range t.episodes {
		if e.Ended.IsZero() {
			open = append(open, e.change)
		}
	}
	slices.SortFunc(open, compareChanges)
	return open
}

func compareChanges(a, b change) int {
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Subject, b.Subject))
}
