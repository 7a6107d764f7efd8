package cases

import (
	"net/netip"
	"slices"
	"time"

	"spoofwall/agent/identity/ranges"
	"spoofwall/agent/identity/verify"
	"spoofwall/agent/policy"
	"spoofwall/agent/record"
	"spoofwall/rules"
)

// Judge is the rules, lists and guards of one moment. The daemon, scan, verify
// and explain all decide through it, so they cannot disagree.
type Judge struct {
	Rules *rules.Set
	Lists ranges.Snapshot
	Gate  policy.Gate
	// ObserveSites are the patterns of the sites whose impostors are only observed.
	ObserveSites []string
}

// Observes reports whether a site's impostors are only observed. A site goes by
// its own name, which stands for its www too, and by that of its log.
func (j *Judge) Observes(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return name != "" && record.SiteAmong(j.ObserveSites, name) })
}

// Recall returns what is already known from DNS about an address, and whether
// DNS has to be asked all the same.
func (j *Judge) Recall(addr netip.Addr, robot *rules.Robot, now time.Time) (known verify.Lookup, ask bool) {
	proof, _ := j.Gate.Proofs.Within(record.Single(addr), now)
	if now.Sub(proof.At) < policy.ProofStands && slices.ContainsFunc(proof.Names, robot.Rule().Owns) {
		return verify.Lookup{Checked: proof.At, Resolver: proof.Resolver, PTR: proof.Names, Confirmed: proof.Names, Forward: []netip.Addr{addr}}, false
	}
	identity, _ := verify.Identify(robot, verify.Facts{Addr: addr, Now: now, Lists: j.Lists})
	guard := j.Gate.Ranges.Guard(record.Single(addr))
	if identity == record.Genuine || guard.Relay() || guard.Reason == record.SpecialAddress {
		return verify.Lookup{}, false
	}
	// Before a ban by list alone, DNS may still show another operator's crawler.
	return verify.Lookup{}, robot.Rule().UsesDNS() || identity == record.Impostor && robot.Bans()
}

// Conduct is what the caller has seen of a claim beyond one request.
type Conduct struct {
	// Reached is true once the rule's number of requests fell within its window.
	Reached      bool
	KeepsFailing bool
	DryRun       bool
	// Hearsay is true for a question of the gate, from which nothing is learnt.
	Hearsay bool
	// Then, if set, is how things stood when a claim in a finished log was made.
	Then *Surroundings
}

// Decide judges a claim, and returns the record of it.
func (j *Judge) Decide(c *record.Claim, robot *rules.Robot, dns verify.Lookup, h Conduct, now time.Time) record.Record {
	target := record.Single(c.Addr)
	guard := j.Gate.Guard(target, true, now)
	if !guard.Covers() && len(dns.Confirmed) > 0 {
		guard = policy.Guard{Reason: record.Proven, Detail: dns.Confirmed[0]}
	}
	if !guard.Covers() {
		guard = j.bystanders(c, h.Then, now)
	}
	facts := verify.Facts{Addr: c.Addr, Now: now, Lists: j.Lists, DNS: dns, Relay: guard.Relay(), KeepsFailing: h.KeepsFailing}
	identity, finding := verify.Identify(robot, facts)
	if identity == record.Genuine && !h.Hearsay {
		j.Crawled(&c.Site, min(c.Unix, now.Unix()))
	}
	decision, held := policy.Decide(identity, policy.Situation{
		Guard: guard, RuleBans: robot.Bans(), SiteObserves: j.Observes(c.Site.Name, c.Log),
		FromHeader: c.FromHeader, Reached: h.Reached, DryRun: h.DryRun})

	r := record.Record{
		Time: record.Stamp(now), Event: record.Event(decision.String()), IP: c.Addr, Proxy: c.Proxy, Site: c.Site.Name, Log: c.Log,
		Operator: robot.Rule().Operator, Class: robot.Class.Name, Robot: robot.Name, UserAgent: c.UserAgent, Path: c.Path,
		Identity: identity, Reason: finding, Decision: decision, Held: held, Evidence: facts.Evidence(robot, finding),
	}
	if decision == record.Spare {
		r.Reason, r.Detail, r.Finding = guard.Reason, guard.Detail, finding
	}
	return r
}
