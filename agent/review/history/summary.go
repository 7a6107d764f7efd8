package history

import (
	"cmp"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"spoofwall/agent/record"
)

// Counts are records by event, in the order of record.Events. The last place
// is for the events of later versions.
type Counts [8]int64

// Add counts one record.
func (c *Counts) Add(event record.Event) {
	if i := slices.Index(record.Events, event); i >= 0 {
		c[i]++
	} else {
		c[len(c)-1]++
	}
}

// Of returns the count of one of record.Events.
func (c *Counts) Of(event record.Event) int64 { return c[slices.Index(record.Events, event)] }

// Total returns the count of all records.
func (c *Counts) Total() (n int64) {
	for _, count := range c {
		n += count
	}
	return n
}

// Group is the records that share a key.
type Group[K comparable] struct {
	Key K
	Counts
	// Identities counts them by record.Identity.
	Identities [3]int64

	order  int64
	latest []byte
}

// Latest returns the group's last record. Only the groups of Summary.Impostors have one.
func (g *Group[K]) Latest() *record.Line { return revive(g.latest) }

// maxGroups bounds each grouping's memory. Impostors, which keep a record each, get a fifth of it.
const maxGroups = 100_000

// Groups counts records by a key. When it is full, the lesser half is forgotten.
type Groups[K comparable] struct {
	// Partial is true once that has happened. Each count is then a lower bound.
	Partial bool

	byKey map[K]*Group[K]
	spare []*Group[K]
	added int64
}

func (gs *Groups[K]) add(key K, keep func(K) K, limit int, l *record.Line) *Group[K] {
	g := gs.byKey[key]
	if g == nil {
		g = gs.open(limit)
		g.Key = key
		if keep != nil {
			g.Key = keep(key)
		}
		gs.byKey[g.Key] = g
	}
	gs.added++
	g.order = gs.added
	g.Add(l.Event)
	g.Identities[l.Identity]++
	return g
}

func (gs *Groups[K]) open(limit int) *Group[K] {
	if gs.byKey == nil {
		gs.byKey = map[K]*Group[K]{}
	} else if len(gs.byKey) >= limit {
		gs.Partial, gs.spare = true, gs.Ranked()[limit/2:]
		for _, g := range gs.spare {
			delete(gs.byKey, g.Key)
		}
	}
	if len(gs.spare) == 0 {
		return new(Group[K])
	}
	g := gs.spare[0]
	gs.spare, *g = gs.spare[1:], Group[K]{latest: g.latest}
	return g
}

// Ranked returns the groups with the most bans first, then the most records, then the latest.
func (gs *Groups[K]) Ranked() []*Group[K] {
	type rank struct {
		bans, total, order int64
		group              *Group[K]
	}
	ranks := make([]rank, 0, len(gs.byKey))
	for g := range maps.Values(gs.byKey) {
		ranks = append(ranks, rank{g.Of(record.BanEvent), g.Total(), g.order, g})
	}
	slices.SortFunc(ranks, func(a, b rank) int {
		return cmp.Or(cmp.Compare(b.bans, a.bans), cmp.Compare(b.total, a.total), cmp.Compare(b.order, a.order))
	})
	ranked := make([]*Group[K], len(ranks))
	for i, r := range ranks {
		ranked[i] = r.group
	}
	return ranked
}

// Day is a date in the local time zone.
type Day struct {
	Year  int
	Month time.Month
	Day   int
}

func (d Day) String() string {
	return time.Date(d.Year, d.Month, d.Day, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
}

// Robot is a robot as a record names it.
type Robot struct{ Operator, Name string }

// Totals are the counts and the span of some records.
type Totals struct {
	Counts
	First, Last time.Time
}

// Add counts one record.
func (t *Totals) Add(l *record.Line) {
	t.Counts.Add(l.Event)
	if t.First.IsZero() || l.Time.Before(t.First) {
		t.First = l.Time
	}
	if l.Time.After(t.Last) {
		t.Last = l.Time
	}
}

// Summary adds records up. The zero value is ready for use.
type Summary struct {
	Totals
	Days    Groups[Day]
	Reasons Groups[record.Reason]
	// Networks are the /24s and /48s of all records but those of genuine robots.
	Networks Groups[netip.Prefix]

	// Detailed asks for the groups below as well.
	Detailed bool
	Robots   Groups[Robot]
	// Impostors are the addresses that were banned or observed.
	Impostors Groups[netip.Addr]
}

// maxName is more than any name or code that spoofwall writes.
const maxName = 64

func short[S ~string](name S) S { return name[:min(len(name), maxName)] }

// Add counts one record.
func (s *Summary) Add(l *record.Line) {
	s.Totals.Add(l)
	var day Day
	day.Year, day.Month, day.Day = l.Time.Local().Date()
	s.Days.add(day, nil, maxGroups, l)
	s.Reasons.add(short(l.Reason), func(r record.Reason) record.Reason { return record.Reason(strings.Clone(string(r))) }, maxGroups, l)
	if l.Identity != record.Genuine {
		s.Networks.add(network(l.IP), nil, maxGroups, l)
	}
	if !s.Detailed || l.Robot == "" || l.Event == record.UnbanEvent {
		return
	}
	s.Robots.add(Robot{short(l.Operator), short(l.Robot)}, func(r Robot) Robot { return Robot{strings.Clone(r.Operator), strings.Clone(r.Name)} }, maxGroups, l)
	if l.Identity == record.Impostor && l.Event != "spare" {
		g := s.Impostors.add(l.IP, nil, maxGroups/5, l)
		g.latest = append(g.latest[:0], l.Text...)
	}
}

func network(addr netip.Addr) netip.Prefix {
	if addr.Is4() {
		return netip.PrefixFrom(addr, 24).Masked()
	}
	return netip.PrefixFrom(addr, 48).Masked()
}

// Tail keeps the last records of a log.
type Tail struct {
	// Keep is how many. It must be positive.
	Keep int
	// Seen counts those that were added.
	Seen int64
	ring [][]byte
}

// Add keeps a record in place of the oldest.
func (t *Tail) Add(l *record.Line) {
	if len(t.ring) < t.Keep {
		t.ring = append(t.ring, nil)
	}
	slot := &t.ring[t.Seen%int64(t.Keep)]
	*slot = append((*slot)[:0], l.Text...)
	t.Seen++
}

// Lines yields the kept records, oldest first.
func (t *Tail) Lines() iter.Seq[*record.Line] {
	return func(yield func(*record.Line) bool) {
		for i := t.Seen - int64(len(t.ring)); i < t.Seen && yield(revive(t.ring[i%int64(t.Keep)])); i++ {
		}
	}
}
