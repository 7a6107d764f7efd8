package policy

import (
	"net/netip"
	"slices"
	"sync"
	"time"

	"spoofwall/agent/record"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// CrowdSize is how many different browsers within a day make an address shared.
	CrowdSize = 3
	// MaxShared is how many shared addresses are remembered.
	MaxShared = 50_000
)

// Crowd is an address that many people shared in some hour.
type Crowd struct {
	Addr netip.Addr
	Hour record.Hour
}

// Traffic learns from ordinary visitors whom a ban would hit besides the
// impostor: the people behind a shared address, a proxy or a /64. Its memory is
// bounded, and it is safe for concurrent use.
type Traffic struct {
	mu       sync.Mutex
	browsers variety // of each address
	visitors variety // of each /64
	touched  uint32  // keeps the compiler from dropping the reads that fetch buckets
	// shared has the last hour in which each address, and each /64 with such an
	// address in it, had a crowd.
	shared *simplelru.LRU[netip.Prefix, record.Hour]
	sites  siteTable
	listed listedGuards
}

// NewTraffic returns a Traffic that has seen nothing.
func NewTraffic() *Traffic {
	shared, _ := simplelru.NewLRU[netip.Prefix, record.Hour](MaxShared, nil)
	return &Traffic{browsers: newVariety(), visitors: newVariety(), shared: shared, sites: newSiteTable()}
}

// Learn counts sightings. It returns the addresses that they made shared, or
// found still shared in a later hour.
func (t *Traffic) Learn(sightings []record.Sighting) (crowds []Crowd) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for batch := range slices.Chunk(sightings, fetchSize) {
		crowds = t.learnFew(batch, crowds)
		t.sites.trim()
	}
	return crowds
}

// fetchSize is how many sightings have their places in memory fetched together.
const fetchSize = 64

func (t *Traffic) learnFew(batch []record.Sighting, crowds []Crowd) []Crowd {
	var places [fetchSize]struct {
		addr, network uint64 // hashes; network is 0 for an address that has none
		site          *siteTraffic
	}
	for i := range batch {
		s, place := &batch[i], &places[i]
		place.addr, place.site = t.browsers.hash(s.Addr), t.sites.of(s)
		if s.Addr.Is6() {
			place.network = t.networkHash(s.Addr)
		}
	}
	// Nearly every one of these is a cache miss. Touched in a row, they are fetched together.
	for i := range batch {
		place := &places[i]
		t.touched += t.browsers.bucket(place.addr)[0].tag + t.visitors.bucket(place.network)[0].tag + place.site.touch()
	}
	for i := range batch {
		s, place := &batch[i], &places[i]
		t.sites.add(place.site, s)
		if place.network != 0 {
			t.visitors.add(place.network, stampOf(uint32(place.addr), s.Hour))
		}
		if t.browsers.add(place.addr, stampOf(s.Agent, s.Hour)) && t.mark(Crowd{s.Addr, s.Hour}) {
			crowds = append(crowds, Crowd{s.Addr, s.Hour})
		}
	}
	return crowds
}

// networkHash is the key in visitors of an address's /64, or 0 if it has none.
func (t *Traffic) networkHash(addr netip.Addr) uint64 {
	network, ok := record.Network(addr)
	if !ok {
		return 0
	}
	return max(t.visitors.hash(network.Addr()), 1)
}

// Mark notes a crowd that was seen in an earlier run.
func (t *Traffic) Mark(c Crowd) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mark(c)
}

func (t *Traffic) mark(c Crowd) (news bool) {
	if last, ok := t.shared.Peek(record.Single(c.Addr)); ok && last >= c.Hour {
		return false
	}
	t.shared.Add(record.Single(c.Addr), c.Hour)
	if network, ok := record.Network(c.Addr); ok {
		last, _ := t.shared.Peek(network)
		t.shared.Add(network, max(last, c.Hour))
	}
	return true
}

// Unmask notes that an address is an impostor's, so that the browser it also
// posed as is no ordinary visitor of its /64.
func (t *Traffic) Unmask(addr netip.Addr) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e := t.visitorsOf(addr); e != nil {
		e.remove(stampOf(uint32(t.browsers.hash(addr)), 0))
	}
}

func (t *Traffic) visitorsOf(addr netip.Addr) *entry {
	network := t.networkHash(addr)
	if network == 0 {
		return nil
	}
	return t.visitors.find(network)
}

// Guard says whether a ban of an address or a /64 would hit bystanders.
func (t *Traffic) Guard(target netip.Prefix, at time.Time) Guard {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := record.HourOf(at.Unix())
	if t.sharedAt(target, now) {
		return Guard{Reason: record.SharedAddress}
	}
	if !target.IsSingleIP() && t.visited(target, now) {
		return Guard{record.SharedAddress, "ordinary visitors use this /64"}
	}
	return Guard{}
}

// Leads returns a guard if an address carries nearly all of some site's visitors.
func (t *Traffic) Leads(addr netip.Addr, at time.Time) Guard {
	t.mu.Lock()
	defer t.mu.Unlock()
	if site := t.sites.ledBy(addr, record.HourOf(at.Unix())); site != nil {
		return Guard{record.UnlistedProxy, "it carries nearly all visitors of " + site.name}
	}
	return Guard{}
}

func (t *Traffic) sharedAt(target netip.Prefix, now record.Hour) bool {
	last, ok := t.shared.Peek(target)
	return ok && last+day >= now
}

func (t *Traffic) visited(network netip.Prefix, now record.Hour) bool {
	e := t.visitorsOf(network.Addr())
	return e != nil && e.holdsAny(stampOf(0, now))
}

// Shift moves what was learnt along with a jump of the clock, and returns the
// shared addresses with their new hours.
func (t *Traffic) Shift(by time.Duration) (moved []Crowd) {
	t.mu.Lock()
	defer t.mu.Unlock()
	hours := record.Hour(by / time.Hour) // A step back wraps around, and so does the sum.
	for _, target := range t.shared.Keys() {
		last, _ := t.shared.Peek(target)
		t.shared.Add(target, last+hours)
		if target.IsSingleIP() {
			moved = append(moved, Crowd{target.Addr(), last + hours})
		}
	}
	t.sites.shift(hours)
	return moved
}
