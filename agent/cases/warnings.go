package cases

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"spoofwall/agent/health"
	"spoofwall/agent/identity/verify"
	"spoofwall/agent/ledger"
	"spoofwall/agent/record"
)

// warnFor is how long a warning about something that has passed stays up.
const warnFor = 10 * time.Minute

var overloaded = health.Warning{Name: "overloaded", Minor: true, Remedy: "use a faster resolver, such as a local unbound",
	Detail: fmt.Sprintf("%d claims are queued for DNS, so those from crowded networks may be passed over", MaxChecking)}

// gaps are the signs that some impostors are not being stopped. Its times are monotonic.
type gaps struct {
	delayedSince time.Time
	delayed      time.Duration // how long a full queue has held up reading since then
	unretried    int

	flooded   time.Time
	floodedBy netip.Addr
	passed    int // claims that were not taken

	viaCDN time.Time
	cdn    string

	proxied netip.Addr // the last client that was banned behind a trusted proxy

	servedAt    time.Time
	served      netip.Addr
	servedLines int
}

func recent(t time.Time) bool { return time.Since(t) < warnFor }

func (c *Cases) noteFlood(from netip.Addr, steady time.Time) {
	c.gaps.flooded, c.gaps.floodedBy = steady, from
	c.gaps.passed++
}

func (c *Cases) noteUnretried() {
	c.gaps.unretried++
	c.board.RaiseFor(warnFor, health.Warning{Name: "too many undecided claims", Remedy: `run "spoofwall check" to test the resolver`,
		Detail: fmt.Sprintf("%d claims are being retried, and %d more are checked only at their next request", MaxWaiting, c.gaps.unretried)})
}

func (c *Cases) noteDecision(r *record.Record) {
	if r.Reason == record.CDN {
		c.gaps.cdn, c.gaps.viaCDN = r.Detail, time.Now()
	}
	if r.Decision == record.Ban && r.Proxy.IsValid() {
		c.gaps.proxied = r.IP
	}
}

// noteServed counts a request that got through although its address was banned.
func (c *Cases) noteServed(hit *record.Hit, standing ledger.Standing) {
	grace := int64(2) // Requests that were under way are logged when they end.
	if c.current.Load().DenyFiles {
		grace = 15
	}
	if refused := slices.Contains([]int{403, 408, 444, 499}, hit.Status); refused || hit.Unix < standing.Since+grace {
		return
	}
	if !recent(c.gaps.servedAt) {
		c.gaps.servedLines = 0
	}
	c.gaps.served, c.gaps.servedAt = hit.Addr, time.Now()
	c.gaps.servedLines++
}

// Warnings says what keeps impostors from being stopped now. logForwardedFor
// gives the change that would put X-Forwarded-For in a log, if it is known.
func (c *Cases) Warnings(logForwardedFor func(log string) string) []health.Warning {
	c.mu.Lock()
	now, g := c.readClock(), c.gaps
	c.mu.Unlock()
	in := c.current.Load()
	warnings := in.frontWarnings(logForwardedFor, now)
	if recent(g.viaCDN) && !slices.ContainsFunc(warnings, func(w health.Warning) bool { return w.Name == throughCDN }) {
		warnings = append(warnings, health.Warning{Name: throughCDN, Minor: true, Remedy: record.Explain(record.CDN).Remedy,
			Detail: "some claims come from " + g.cdn + "'s addresses, so impostors behind it cannot be told apart"})
	}
	if recent(g.flooded) {
		warnings = append(warnings, health.Warning{Name: "flood of claims", Minor: true, Remedy: `none is needed; "spoofwall ban" takes an IPv6 /64`,
			Detail: fmt.Sprintf("%d claims from crowded networks, the last from %s, are checked only at their next request", g.passed, g.floodedBy)})
	}
	if g.proxied.IsValid() && !in.OtherEnforcer && len(c.ledger.Covering(g.proxied)) > 0 {
		warnings = append(warnings, health.Warning{Name: "bans not enforced", Remedy: `run "sudo spoofwall setup", or set deny_files and have the web server refuse those addresses`,
			Detail: g.proxied.String() + " is banned, but it comes through a proxy, whose packets the kernel must let in"})
	}
	if recent(g.servedAt) && g.servedLines >= 3 {
		warnings = append(warnings, health.Warning{Name: "banned address still being served",
			Detail: fmt.Sprintf("%d requests got through, the last from %s", g.servedLines, g.served),
			Remedy: `if it comes through a proxy, run "sudo spoofwall setup" or set deny_files; if it uses another port, add that to ports`})
	}
	return append(warnings, resolverWarnings(in.Verify, c.Resolvers())...)
}

// resolverWarnings are major only if an operator that bans has no resolver left,
// or none for one address family.
func resolverWarnings(s verify.Settings, tests []verify.Check) []health.Warning {
	var faults []string
	minor := true
	reverse := func(d verify.Doubt) bool { return strings.Contains(d.Zone, ".arpa") }
	for _, rule := range s.Rules.Rules {
		useless := 0
		for _, test := range tests {
			if test.Operator != rule.Operator || test.Fault() == "" {
				continue
			}
			faults = append(faults, fmt.Sprintf("%s %s (%s)", test.Resolver, test.Fault(), test.Operator))
			if test.Trust.Bad() || slices.ContainsFunc(test.Doubts, reverse) {
				useless++
			}
		}
		minor = minor && (useless < len(s.Resolvers) || !rule.Bans())
	}
	if len(faults) == 0 {
		return nil
	}
	return []health.Warning{{Name: "resolver not trusted", Minor: minor,
		Detail: strings.Join(faults, ", ") + "; those negative answers ban nobody", Remedy: "set resolvers to a recursive resolver that does not filter"}}
}
