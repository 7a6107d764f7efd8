package policy

import (
	"net/netip"
	"slices"
	"time"

	"go4.org/netipx"

	"spoofwall/agent/config"
	"spoofwall/agent/ranges"
	"spoofwall/agent/verify"
)

// The guards.
const (
	SpecialAddress  verify.Reason = "special-address"
	OwnAddress      verify.Reason = "own-address"
	TrustedProxy    verify.Reason = "trusted-proxy"
	CDN             verify.Reason = "cdn"
	AllowList       verify.Reason = "allow-list"
	CrawlerList     verify.Reason = "crawler-list"
	OperatorNetwork verify.Reason = "operator-network"
	Proven          verify.Reason = "proven-crawler"
	SharedAddress   verify.Reason = "shared-address"
	UnlistedProxy   verify.Reason = "unlisted-proxy"
)

// Guard is why an address may not be banned. The zero value is no guard.
type Guard struct {
	Reason verify.Reason
	// Detail is the CDN, operator, note or host name behind the reason.
	Detail string
}

// Covers reports whether there is a guard.
func (g Guard) Covers() bool { return g.Reason != "" }

// Relay reports whether the address passes on other people's requests, so that
// its own DNS says nothing about them.
func (g Guard) Relay() bool {
	return g.Reason == CDN || g.Reason == TrustedProxy || g.Reason == UnlistedProxy
}

// Hides reports whether a request from the address may be anyone's on the internet.
func (g Guard) Hides() bool {
	return g.Relay() || g.Reason == SpecialAddress || g.Reason == OwnAddress
}

// Crawler reports whether the address is an operator's.
func (g Guard) Crawler() bool {
	return g.Reason == CrawlerList || g.Reason == OperatorNetwork || g.Reason == Proven
}

// Ranges are the guards that follow from the configuration and the lists.
// They never change; new ones are built.
type Ranges struct {
	// All is everything that they cover.
	All *netipx.IPSet
	// Proxies is the trusted proxies, or nil if there are none.
	Proxies *netipx.IPSet
	// Expires is when the next entry of the allow list ends, or zero.
	Expires time.Time

	parts  []part
	sorted []netipx.IPRange
}

type part struct {
	Guard
	set *netipx.IPSet
}

// NewRanges builds the guards. The host's own addresses are in own.
func NewRanges(cfg *config.Config, lists ranges.Snapshot, own []netip.Addr, now time.Time) *Ranges {
	r := &Ranges{}
	var all netipx.IPSetBuilder
	add := func(reason verify.Reason, detail string, set *netipx.IPSet) {
		r.parts = append(r.parts, part{Guard{reason, detail}, set})
		all.AddSet(set)
	}
	of := func(prefixes ...netip.Prefix) *netipx.IPSet { return lists.Union(prefixes) }

	var proxies netipx.IPSetBuilder
	for _, proxy := range cfg.TrustedProxies {
		if proxy.Prefix.IsValid() {
			proxies.AddPrefix(proxy.Prefix)
		}
	}
	for _, cdn := range cfg.CDNs {
		if slices.Contains(cfg.TrustedProxies, config.Proxy{CDN: cdn.Name}) {
			proxies.AddSet(lists.Union(cdn.Networks, cdn.Lists...))
		}
	}
	if len(cfg.TrustedProxies) > 0 {
		r.Proxies, _ = proxies.IPSet()
		add(TrustedProxy, "", r.Proxies)
	}
	add(SpecialAddress, "", ranges.Special)
	for _, addr := range own {
		add(OwnAddress, "this host", of(Single(addr)))
	}
	for _, resolver := range cfg.ResolverAddrs() {
		add(OwnAddress, "a resolver", of(Single(resolver.Addr().Unmap().WithZone(""))))
	}
	for _, cdn := range cfg.CDNs {
		add(CDN, cdn.Name, lists.Union(cdn.Networks, cdn.Lists...))
	}
	for _, entry := range cfg.Allow {
		if !entry.Active(now) {
			continue
		}
		add(AllowList, entry.Note, of(entry.Address))
		if !entry.Until.IsZero() && (r.Expires.IsZero() || entry.Until.Before(r.Expires)) {
			r.Expires = entry.Until
		}
	}
	for _, rule := range cfg.Rules.Rules {
		for _, class := range rule.Classes {
			add(CrawlerList, rule.Operator+"/"+class.Name, lists.Union(nil, class.Lists...))
		}
	}
	for _, rule := range cfg.Rules.Rules {
		add(OperatorNetwork, rule.Operator, lists.Networks(rule))
	}
	r.All, _ = all.IPSet()
	r.sorted = r.All.Ranges()
	return r
}

// overlaps is a binary search, which netipx has only for single addresses.
func (r *Ranges) overlaps(target netip.Prefix) bool {
	i, _ := slices.BinarySearchFunc(r.sorted, target.Addr(), func(r netipx.IPRange, a netip.Addr) int { return r.To().Compare(a) })
	return i < len(r.sorted) && r.sorted[i].Overlaps(netipx.RangeOfPrefix(target))
}

// Guard returns the first guard that covers any part of the target.
func (r *Ranges) Guard(target netip.Prefix) Guard {
	if !r.overlaps(target) {
		if v4 := ranges.Untranslated(target.Addr()); v4 != target.Addr() {
			return r.Guard(Single(v4))
		}
		return Guard{}
	}
	for _, p := range r.parts {
		if p.set.Contains(target.Addr()) || !target.IsSingleIP() && p.set.OverlapsPrefix(target) {
			return p.Guard
		}
	}
	return Guard{}
}

// Gate is the one test that every ban must pass, whatever asks for it.
type Gate struct {
	Ranges  *Ranges
	Proofs  *Proofs
	Traffic *Traffic
}

// Guard says what protects any part of a target, which is an address or an
// IPv6 /64. What is learnt from visitors holds against rules, but not against the admin.
func (g Gate) Guard(target netip.Prefix, byRule bool, now time.Time) Guard {
	if guard := g.Ranges.Guard(target); guard.Covers() {
		return guard
	}
	if proof, ok := g.Proofs.Within(target, now); ok {
		return Guard{Proven, proof.Detail}
	}
	if byRule {
		return g.Traffic.Guard(target, now)
	}
	return Guard{}
}
