package policy

import (
	"net/netip"
	"time"

	"spoofwall/agent/record"
)

// Guard is why an address may not be banned. The zero value is no guard.
type Guard struct {
	Reason record.Reason
	// Detail is the CDN, operator, note or host name behind the reason.
	Detail string
}

// Covers reports whether there is a guard.
func (g Guard) Covers() bool { return g.Reason != "" }

// Relay reports whether the address passes on other people's requests, so that
// its own DNS says nothing about them.
func (g Guard) Relay() bool {
	return g.Reason == record.CDN || g.Reason == record.TrustedProxy || g.Reason == record.UnlistedProxy
}

// Hides reports whether a request from the address may be anyone's on the internet.
func (g Guard) Hides() bool {
	return g.Relay() || g.Reason == record.SpecialAddress || g.Reason == record.OwnAddress
}

// Crawler reports whether the address is an operator's.
func (g Guard) Crawler() bool {
	return g.Reason == record.CrawlerList || g.Reason == record.OperatorNetwork || g.Reason == record.Proven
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
		return Guard{record.Proven, proof.Detail}
	}
	if byRule {
		return g.Traffic.Guard(target, now)
	}
	return Guard{}
}
