package policy

import (
	"net/netip"
	"time"
	"weak"

	"spoofwall/agent/record"
)

// Relayed is a claim whose true client is hidden.
type Relayed struct {
	Addr  netip.Addr
	Hour  record.Hour
	Log   string
	Route record.Route
	// Logged is true if the log's format has X-Forwarded-For.
	Logged bool
	// PassesOn is true if the address named a client of its own. See Gate.PassesOn.
	PassesOn bool
}

// PassesOn reports whether the end of an untrusted peer's X-Forwarded-For could
// be a proxy's client from the internet.
func (g Gate) PassesOn(forwardedFor netip.Addr) bool {
	return forwardedFor.IsValid() && !g.Ranges.Guard(record.Single(forwardedFor)).Hides()
}

// Claimed notes how a claim reached its site. The guard is that of its address.
func (t *Traffic) Claimed(site *record.Site, guard Guard, claim Relayed) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sites.noteClaim(site, guard, &claim)
	t.sites.trim()
}

// LearnClaims is Claimed for the first hits of a batch.
func (g Gate) LearnClaims(batch *record.Batch, now time.Time) {
	t := g.Traffic
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, i := range batch.FirstHits {
		hit := &batch.Hits[i]
		guard := t.listed.guard(hit.Addr, g.Ranges)
		if !guard.Covers() {
			if _, proven := g.Proofs.Within(record.Single(hit.Addr), now); proven {
				guard.Reason = record.Proven
			}
		}
		claim := Relayed{Addr: hit.Addr, Hour: record.HourOf(min(hit.Unix, now.Unix())), Log: hit.Log, Route: hit.Route,
			Logged: hit.LogsForwardedFor, PassesOn: !guard.Covers() && g.PassesOn(hit.ForwardedFor)}
		t.sites.noteClaim(hit.Site, guard, &claim)
	}
	t.sites.trim()
}

func (t *siteTable) noteClaim(site *record.Site, guard Guard, claim *Relayed) {
	s := t.get(site)
	s.finding = finding{}
	if claim.Route == record.Resolved {
		s.resolved = max(s.resolved, claim.Hour)
	}
	if guard.Crawler() {
		s.crawled = max(s.crawled, claim.Hour)
	}
	// An address with a guard of its own is no unlisted proxy.
	if !guard.Covers() && (!s.claimant.IsValid() || t.leaderOf(s) != s.claimant) {
		s.claimant = claim.Addr
	}
	if claim.PassesOn && claim.Hour >= s.passedOn.Hour && s.isForwarded(claim.Hour) {
		s.passedOn = *claim
	}
	if !guard.Hides() {
		s.claimed = max(s.claimed, claim.Hour)
	} else if claim.Hour >= s.relayed.Hour {
		s.relayed = *claim
	}
}

// listedGuards remembers what some Ranges say of recent claimants, since a
// crawler comes again and again from the same few addresses.
type listedGuards struct {
	ranges weak.Pointer[Ranges] // so that replaced ones can be freed
	recent [256]struct {
		addr  netip.Addr
		guard Guard
	}
}

func (l *listedGuards) guard(addr netip.Addr, ranges *Ranges) Guard {
	if l.ranges.Value() != ranges {
		*l = listedGuards{ranges: weak.Make(ranges)}
	}
	slot := &l.recent[addr.As16()[15]]
	if slot.addr != addr {
		slot.addr, slot.guard = addr, ranges.Guard(record.Single(addr))
	}
	return slot.guard
}
