// Package check tries what the daemon depends on, before the daemon has to.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"spoofwall/agent/config"
	"spoofwall/agent/identity/ranges"
	"spoofwall/agent/identity/verify"
	"spoofwall/agent/ledger"
	"spoofwall/agent/record"
	"spoofwall/agent/serve/control"
	"spoofwall/firewall"
	"spoofwall/rules"
	"spoofwall/rules/syntax"
)

// Outcome is how one check went.
type Outcome string

// The outcomes. With a Warn, the daemon would still do its job.
const (
	OK   Outcome = "ok"
	Warn Outcome = "warn"
	Fail Outcome = "FAIL"
)

// Finding is the outcome of one check.
type Finding struct {
	Outcome Outcome `json:"outcome"`
	Subject string  `json:"subject"`
	Text    string  `json:"text"`
}

func found(outcome Outcome, subject, format string, args ...any) Finding {
	return Finding{outcome, subject, fmt.Sprintf(format, args...)}
}

// Files reports the mistakes in the files, and runs the rules' examples.
func Files(cfg *config.Config, problems syntax.Problems) []Finding {
	examples := cfg.Rules.TryExamples(&problems)
	var findings []Finding
	for _, p := range problems {
		findings = append(findings, Finding{Fail, p.Pos.String(), p.Text})
	}
	if len(findings) > 0 {
		return findings
	}
	for _, path := range cfg.Files {
		findings = append(findings, found(OK, path, "valid"))
	}
	for _, entry := range cfg.Allow {
		if !entry.Active(time.Now()) {
			findings = append(findings, found(Warn, entry.Origins.Of("").String(), "this allow entry has ended, and can be removed"))
		}
	}
	return append(findings, found(OK, "rules", "%d operators, and %d examples hold", len(cfg.Rules.Rules), examples))
}

// Surroundings tries the logs, resolvers, nftables and fleet, and reports on
// lists that have just been downloaded.
func Surroundings(ctx context.Context, cfg *config.Config, lists ranges.Snapshot, saved ledger.Evidence) []Finding {
	return slices.Concat(logs(ctx, cfg, saved.FlawedLogs), resolvers(ctx, cfg), downloads(cfg, lists), nftables(cfg), redis(ctx, cfg), receivers(cfg))
}

// nobody is a documentation address, which has no reverse name anywhere.
var nobody = netip.MustParseAddr("192.0.2.251")

func resolvers(ctx context.Context, cfg *config.Config) []Finding {
	findings := make([]Finding, len(cfg.Resolvers))
	var all sync.WaitGroup
	for i, addr := range cfg.ResolverAddrs() {
		settings := cfg.Verification()
		settings.Resolvers = []netip.AddrPort{addr}
		all.Go(func() { findings[i] = resolver(ctx, settings) })
	}
	all.Wait()
	if slices.ContainsFunc(findings, func(f Finding) bool { return f.Outcome != Fail }) {
		for i := range findings {
			if findings[i].Outcome == Fail {
				findings[i].Outcome = Warn // The good one takes over.
			}
		}
	}
	return findings
}

func resolver(ctx context.Context, settings verify.Settings) Finding {
	subject := "resolver " + settings.Resolvers[0].String()
	v := verify.New(ctx, settings, verify.Options{})
	answers := make(chan verify.Lookup, 1)
	v.Submit(nobody, nil, verify.NewClaim, func(l verify.Lookup) { answers <- l })
	var tests sync.WaitGroup
	for _, rule := range settings.Rules.Rules {
		if rule.Bans() && rule.UsesDNS() {
			tests.Go(func() { v.Test(rule) })
		}
	}
	tests.Wait()
	var verified, faults, doubts []string
	for _, c := range v.Checks() {
		if c.Trust == verify.Truthful {
			verified = append(verified, c.Operator)
			for _, d := range c.Doubts {
				doubts = append(doubts, d.String())
			}
		} else {
			faults = append(faults, fmt.Sprintf("%s (%s)", cmp.Or(c.Fault(), c.Trust.String()), c.Operator))
		}
	}
	select {
	case l := <-answers:
		if l.Fault != "" {
			faults = append(faults, fmt.Sprintf("gives no definite \"no\" for %s (%s)", nobody, l.Error))
		}
	case <-ctx.Done():
		faults = append(faults, "was not tried to the end")
	}
	if len(faults) > 0 {
		return found(Fail, subject, "%s, so it would ban nobody; %s", strings.Join(faults, ", "), record.Explain(record.Untrusted).Remedy)
	}
	if len(doubts) > 0 {
		slices.Sort(doubts)
		return found(Warn, subject, "%s, so its denials there ban nobody; %s", strings.Join(slices.Compact(doubts), ", "), record.Explain(record.Untrusted).Remedy)
	}
	return found(OK, subject, "verifies the canaries of %v, and gives a definite answer for an address with no name", verified)
}

func downloads(cfg *config.Config, snapshot ranges.Snapshot) []Finding {
	var findings []Finding
	var failed []control.List
	good := 0
	for _, l := range cfg.ListStatus(snapshot, time.Now()) {
		essential := filepath.IsAbs(l.URL) || slices.ContainsFunc(cfg.Rules.Rules, func(r *rules.Rule) bool {
			return r.Operator == l.Owner && r.Bans() && !r.UsesDNS()
		})
		switch {
		case l.Error == "" && l.Fresh:
			good++
		case essential:
			findings = append(findings, found(Fail, "list "+l.URL, "%s; the rule for %s depends on it", cmp.Or(l.Error, "not downloaded while offline"), l.Owner))
		case l.Error != "":
			failed = append(failed, l)
		}
	}
	switch {
	case len(failed) > 3:
		findings = append(findings, found(Warn, "lists", `%d cannot be downloaded, such as %s (%s); allow outbound HTTPS, or set "offline: true"`,
			len(failed), failed[0].URL, failed[0].Error))
	case len(failed) > 0:
		for _, l := range failed {
			findings = append(findings, found(Warn, "list "+l.URL, "%s; the daemon goes on without it", l.Error))
		}
	case cfg.Offline:
		findings = append(findings, found(OK, "lists", "offline, so DNS decides"))
	}
	if good > 0 {
		findings = append(findings, found(OK, "lists", "%d are fresh", good))
	}
	return findings
}

func nftables(cfg *config.Config) []Finding {
	if !cfg.Nftables {
		return nil
	}
	fw, err := firewall.Open()
	switch {
	case errors.Is(err, os.ErrPermission) && os.Geteuid() != 0:
		return []Finding{found(Warn, "nftables", "not tried, since that takes CAP_NET_ADMIN; run this with sudo")}
	case err != nil:
		return []Finding{found(Fail, "nftables", "%v", err)}
	}
	fw.Close()
	findings := []Finding{found(OK, "nftables", "usable")}
	var first, last config.Port
	if text, err := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range"); err == nil {
		_, _ = fmt.Sscan(string(text), &first, &last)
	}
	for _, port := range cfg.Ports {
		if port >= first && port <= last {
			findings = append(findings, found(Warn, "ports", "%d is also used for outgoing connections, whose replies from a banned address would be dropped", port))
		}
	}
	return findings
}
