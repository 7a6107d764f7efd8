// Package judge joins the stages from a log line to a decision. The daemon,
// scan, verify and explain all go through it, so they cannot disagree.
package judge

import (
	"net"
	"net/netip"
	"slices"
	"time"

	"spoofwall/agent/banlog"
	"spoofwall/agent/config"
	"spoofwall/agent/policy"
	"spoofwall/agent/ranges"
	"spoofwall/agent/verify"
	"spoofwall/rules"
)

// Claim is one request that named a robot.
type Claim struct {
	Addr       netip.Addr  `json:"ip"`
	Proxy      netip.Addr  `json:"proxy,omitzero"`
	Robot      string      `json:"robot"`
	UserAgent  string      `json:"user_agent"`
	Path       string      `json:"path,omitempty"`
	Unix       int64       `json:"unix"`
	FromHeader bool        `json:"from_header,omitempty"`
	Site       policy.Site `json:"site,omitzero"`
	Log        string      `json:"log,omitempty"`
	// ForwardedFor is the address that an untrusted peer said it was passing on.
	ForwardedFor netip.Addr `json:"forwarded_for,omitzero"`
}

// Judge is the configuration, lists and guards of one moment.
type Judge struct {
	Config  *config.Config
	Lists   ranges.Snapshot
	Gate    policy.Gate
	Proxies Proxies
}

// New builds the guards from the configuration, the lists and the host's own
// addresses, and joins them with the guards that are learnt from traffic.
func New(cfg *config.Config, lists ranges.Snapshot, own []netip.Addr, proofs *policy.Proofs, traffic *policy.Traffic, now time.Time) *Judge {
	listed := policy.NewRanges(cfg, lists, own, now)
	return &Judge{cfg, lists, policy.Gate{Ranges: listed, Proofs: proofs, Traffic: traffic}, newProxies(cfg, lists, listed.Proxies)}
}

// OwnAddrs returns the host's addresses, sorted.
func OwnAddrs() ([]netip.Addr, error) {
	found, err := net.InterfaceAddrs()
	var own []netip.Addr
	for _, a := range found {
		if p, err := netip.ParsePrefix(a.String()); err == nil {
			own = append(own, p.Addr())
		}
	}
	slices.SortFunc(own, netip.Addr.Compare)
	return own, err
}

// VerifySettings are the parts of a configuration that a verifier needs.
func VerifySettings(cfg *config.Config) verify.Settings {
	return verify.Settings{Rules: cfg.Rules, Resolvers: cfg.ResolverAddrs(), Timeout: cfg.DNSTimeout}
}

// Recall returns what is already known from DNS about an address, and whether
// DNS has to be asked all the same.
func (j *Judge) Recall(addr netip.Addr, robot *rules.Robot, now time.Time) (known verify.Lookup, ask bool) {
	proof, _ := j.Gate.Proofs.Within(policy.Single(addr), now)
	if now.Sub(proof.At) < policy.ProofStands && slices.ContainsFunc(proof.Names, robot.Rule().Owns) {
		return proof.Lookup(addr), false
	}
	identity, _ := verify.Identify(robot, verify.Facts{Addr: addr, Now: now, Lists: j.Lists})
	guard := j.Gate.Ranges.Guard(policy.Single(addr))
	if identity == verify.Genuine || guard.Relay() || guard.Reason == policy.SpecialAddress {
		return verify.Lookup{}, false
	}
	// Before a ban by list alone, DNS may still show another operator's crawler.
	return verify.Lookup{}, robot.Rule().UsesDNS() || identity == verify.Impostor && robot.Bans()
}

// History is what the caller has seen of a claim beyond one request.
type History struct {
	// Reached is true once the rule's number of requests fell within its window.
	Reached      bool
	KeepsFailing bool
	DryRun       bool
	// Then, if set, is how things stood when a claim in a finished log was made.
	Then *Surroundings
}

// Decide judges a claim, and returns the record of it.
func (j *Judge) Decide(c *Claim, robot *rules.Robot, dns verify.Lookup, h History, now time.Time) banlog.Record {
	target := policy.Single(c.Addr)
	guard := j.Gate.Guard(target, true, now)
	if !guard.Covers() && len(dns.Confirmed) > 0 {
		guard = policy.Guard{Reason: policy.Proven, Detail: dns.Confirmed[0]}
	}
	if !guard.Covers() {
		guard = j.bystanders(c, h.Then, now)
	}
	facts := verify.Facts{Addr: c.Addr, Now: now, Lists: j.Lists, DNS: dns, Relay: guard.Relay(), KeepsFailing: h.KeepsFailing}
	identity, finding := verify.Identify(robot, facts)
	if identity == verify.Genuine {
		j.Crawled(&c.Site, min(c.Unix, now.Unix()))
	}
	decision, held := policy.Decide(identity, policy.Situation{
		Guard: guard, RuleBans: robot.Bans(), FromHeader: c.FromHeader, Reached: h.Reached, DryRun: h.DryRun})

	r := banlog.Record{
		Time: banlog.Stamp(now), Event: banlog.Event(decision.String()), IP: c.Addr, Proxy: c.Proxy, Site: c.Site.Name, Log: c.Log,
		Operator: robot.Rule().Operator, Class: robot.Class.Name, Robot: robot.Name, UserAgent: c.UserAgent, Path: c.Path,
		Identity: identity, Reason: finding, Decision: decision, Held: held, Evidence: facts.Evidence(robot, finding),
	}
	if decision == policy.Spare {
		r.Reason, r.Detail, r.Finding = guard.Reason, guard.Detail, finding
	}
	return r
}
