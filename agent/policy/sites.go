package policy

import (
	"net/netip"
	"slices"

	"spoofwall/agent/record"
)

const (
	// MaxSites is how many sites' traffic is remembered.
	MaxSites = 10_000
	// A site's recent requests are its last recentRuns runs, up to recentFor old.
	recentRuns             = 128
	recentFor  record.Hour = 7 * day
	// leaderNeeds is how many recent requests it takes to find that one address carries them.
	leaderNeeds = 20
	// evictionSample is how many sites are compared when one has to go.
	evictionSample = 16
)

// run is the browser requests that came in a row from one address.
type run struct {
	addr     netip.Addr
	hour     record.Hour
	requests uint32
	route    record.Route
}

// siteTraffic is how one site has lately been reached. The fields that every
// browser request touches come first, to share a cache line.
type siteTraffic struct {
	// runs is a ring, whose latest run is at newest.
	runs     []run
	newest   int
	requests int64 // of all runs
	// These are the last hours in which a crawler, any claim and a browser came with no proxy in between.
	crawled, claimed, browsed record.Hour
	// resolved is the last in which a trusted proxy named a client.
	resolved record.Hour
	changed  bool // leader has yet to be found again
	queued   bool // it is among the table's changed sites
	evicted  bool // it has left the table
	known    bool

	name string
	// relayed is the last claim whose client was hidden by a proxy or a private address.
	relayed Relayed
	// passedOn is the last claim that an unlisted address made in another's name, and was spared for.
	passedOn Relayed
	// claimant made the last claim that no guard covered, or is the leader and has made one.
	claimant netip.Addr

	leader  netip.Addr // the address that carries nearly all recent requests, if any
	fronted bool       // the last look found the site to be behind an unlisted proxy
	finding finding
}

// siteTable holds the sites, and gives up those that matter least when it is full.
type siteTable struct {
	byGroup map[string]*siteTraffic
	changed []*siteTraffic
	leaders map[netip.Addr][]*siteTraffic

	// found saves nearly every lookup by name. It is indexed by a sighting's SiteHash.
	found [1024]struct {
		site    *record.Site
		traffic *siteTraffic
	}
}

func newSiteTable() siteTable {
	return siteTable{byGroup: map[string]*siteTraffic{}, leaders: map[netip.Addr][]*siteTraffic{}}
}

// of is get for the site of a sighting.
func (t *siteTable) of(seen *record.Sighting) *siteTraffic {
	found := &t.found[int(seen.SiteHash)%len(t.found)]
	if found.site != seen.Site || found.traffic.evicted {
		found.site, found.traffic = seen.Site, t.get(seen.Site)
	}
	return found.traffic
}

// get adds the site if it is new. Call trim when done with it.
func (t *siteTable) get(site *record.Site) *siteTraffic {
	s := t.byGroup[site.Group]
	if s == nil {
		s = &siteTraffic{name: site.Group}
		t.byGroup[site.Group] = s
	}
	s.known = s.known || site.Known
	return s
}

func (t *siteTable) trim() {
	for len(t.byGroup) > MaxSites {
		t.evict()
	}
}

// evict drops the least of a few sites picked at random. A made-up Host header
// has one visitor, so a flood of them pushes out only each other.
func (t *siteTable) evict() {
	t.findLeaders()
	var least *siteTraffic
	picked := 0
	for _, s := range t.byGroup {
		if least == nil || s.worth() < least.worth() {
			least = s
		}
		picked++
		if picked == evictionSample {
			break
		}
	}
	t.setLeader(least, netip.Addr{})
	delete(t.byGroup, least.name)
	least.evicted = true
}

func (s *siteTraffic) worth() int {
	if s.known || s.crawled != 0 {
		return recentRuns + len(s.runs)
	}
	return len(s.runs)
}

func (t *siteTable) add(s *siteTraffic, sighting *record.Sighting) {
	s.add(sighting)
	if sighting.Route == record.Resolved {
		s.resolved = max(s.resolved, sighting.Hour)
	}
	isClient := sighting.Route == record.Direct || sighting.Route == record.Resolved
	if isClient && s.browsed < sighting.Hour && !sighting.Addr.IsPrivate() && !sighting.Addr.IsLoopback() {
		s.browsed = sighting.Hour
	}
	if !s.changed {
		s.changed, s.finding = true, finding{}
	}
	if !s.queued {
		s.queued, t.changed = true, append(t.changed, s)
	}
}

func (s *siteTraffic) add(next *record.Sighting) {
	s.requests += int64(next.Requests)
	if len(s.runs) > 0 {
		if last := &s.runs[s.newest]; last.addr == next.Addr && last.hour == next.Hour && last.route == next.Route {
			last.requests += next.Requests
			return
		}
	}
	if len(s.runs) < recentRuns {
		s.runs = append(s.runs, run{})
	}
	s.newest++
	if s.newest == len(s.runs) {
		s.newest = 0
	}
	oldest := &s.runs[s.newest]
	s.requests -= int64(oldest.requests)
	oldest.addr, oldest.hour, oldest.requests, oldest.route = next.Addr, next.Hour, next.Requests, next.Route
}

// touch reads the runs that add will, and returns a number of no meaning.
func (s *siteTraffic) touch() uint32 {
	if s.newest+1 >= len(s.runs) {
		return 0
	}
	return s.runs[s.newest].requests + s.runs[s.newest+1].requests
}

// latest is the hour of the last browser request. There must be one.
func (s *siteTraffic) latest() record.Hour { return s.runs[s.newest].hour }

// findLeaders is put off until someone asks, which keeps it off the per-line path.
func (t *siteTable) findLeaders() {
	for _, s := range t.changed {
		t.leaderOf(s)
		s.queued = false
	}
	clear(t.changed)
	t.changed = t.changed[:0]
}

// leaderOf returns the address that carries nearly all of a site's recent requests, if any does.
func (t *siteTable) leaderOf(s *siteTraffic) netip.Addr {
	if s.changed {
		var leader netip.Addr
		if s.mayHaveLeader() {
			leader = s.recent(leaderNeeds).leader()
		}
		t.setLeader(s, leader)
		s.changed = false
	}
	return s.leader
}

func (t *siteTable) setLeader(s *siteTraffic, leader netip.Addr) {
	if s.leader == leader {
		return
	}
	t.leaders[s.leader] = slices.DeleteFunc(t.leaders[s.leader], func(other *siteTraffic) bool { return other == s })
	if len(t.leaders[s.leader]) == 0 {
		delete(t.leaders, s.leader)
	}
	s.leader = leader
	if leader.IsValid() {
		t.leaders[leader] = append(t.leaders[leader], s)
	}
}

// ledBy returns a site whose recent requests nearly all came from an address, or nil.
func (t *siteTable) ledBy(addr netip.Addr, now record.Hour) *siteTraffic {
	t.findLeaders()
	for _, s := range t.leaders[addr] {
		if s.latest()+recentFor >= now {
			return s
		}
	}
	return nil
}

func (t *siteTable) shift(by record.Hour) {
	for _, s := range t.byGroup {
		for i := range s.runs {
			s.runs[i].hour += by
		}
		for _, hour := range []*record.Hour{&s.crawled, &s.claimed, &s.browsed, &s.resolved, &s.relayed.Hour, &s.passedOn.Hour} {
			if *hour != 0 {
				*hour += by
			}
		}
	}
}
