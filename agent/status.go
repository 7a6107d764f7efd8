package agent

import (
	"cmp"
	"fmt"
	"slices"

	"spoofwall/agent/health"
	"spoofwall/agent/identity/verify"
	"spoofwall/agent/record"
	"spoofwall/agent/serve/control"
	"spoofwall/rules"
)

// Status describes the daemon's health.
func (d *Daemon) Status() control.Status {
	s := control.Status{Version: d.opts.Version, Started: record.Stamp(d.started), DryRun: d.opts.DryRun,
		Warnings: d.warnings(), Sources: d.sources.figures(d.follower.Status())}
	s.Healthy = health.Healthy(s.Warnings)
	d.pipeline.Figures(&s)
	if d.gate != nil {
		s.Gate = new(d.gate.Counts())
	}
	if d.fleet != nil {
		s.Fleet = new(control.Fleet(d.fleet.Status()))
	}
	return s
}

func (d *Daemon) warnings() []health.Warning {
	logForwardedFor := func(log string) string { return d.sources.plan.Load().File(log).ForwardedForRemedy() }
	warnings := append([]health.Warning{}, d.pipeline.Warnings(logForwardedFor)...)
	warnings = append(warnings, d.recipes.Warnings(d.pipeline.Config(), d.sources.plan.Load().Survey)...)
	if d.pipeline.Config().ReadLogs {
		warnings = append(warnings, d.sources.warnings(d.follower.Status())...)
	}
	return warnings
}

// Warnings says what is wrong with the stages and what they depend on.
func (p *Pipeline) Warnings(logForwardedFor func(log string) string) []health.Warning {
	return slices.Concat(p.board.Warnings(), p.Cases.Warnings(logForwardedFor), p.listWarnings(), p.crawlerWarnings())
}

// Figures fills in the stages' numbers.
func (p *Pipeline) Figures(s *control.Status) {
	in := p.current.Load()
	now, _ := p.Ledger.Now()
	s.Ports, s.Lists, s.Bans = in.Config.PortNumbers(), in.Config.ListStatus(in.Lists, now), p.Ledger.Count()
	s.Checking, s.Waiting = p.Open()
	if p.kernel != nil {
		s.Dropped = p.kernel.Dropped()
	}
	for outcome, n := range p.Ledger.Outcomes() {
		s.Claims = append(s.Claims, control.Count{Identity: outcome.Identity, Decision: outcome.Decision, Reason: outcome.Reason, Count: n})
	}
	slices.SortFunc(s.Claims, func(a, b control.Count) int {
		return cmp.Or(cmp.Compare(a.Decision, b.Decision), cmp.Compare(a.Identity, b.Identity), cmp.Compare(a.Reason, b.Reason))
	})
	for _, c := range p.Resolvers() {
		s.Resolvers = append(s.Resolvers, control.Resolver{Address: c.Resolver.String(), Operator: c.Operator,
			Trusted: c.Trust == verify.Truthful, State: c.Trust.String(), Checked: record.Stamp(c.Started)})
	}
}

// listWarnings are major only for a list that an operator's bans rest on alone,
// or that an operator that bans has had and lost.
func (p *Pipeline) listWarnings() []health.Warning {
	in := p.current.Load()
	now, _ := p.Ledger.Now()
	var stale []control.List
	minor := true
	for _, list := range in.Config.ListStatus(in.Lists, now) {
		if list.Fresh || list.Error == "" && list.Fetched.IsZero() {
			continue
		}
		stale = append(stale, list)
		if minor && slices.ContainsFunc(in.Config.Rules.Rules, func(rule *rules.Rule) bool {
			lost := !list.Fetched.IsZero() && !in.Config.Offline
			return rule.Operator == list.Owner && rule.Bans() && (!rule.UsesDNS() || lost && provesOrAccuses(rule, list.URL))
		}) {
			// The warning names the first list, so that is the one that makes it major.
			minor, stale[0], stale[len(stale)-1] = false, list, stale[0]
		}
	}
	if len(stale) == 0 {
		return nil
	}
	detail := stale[0].URL + ": " + cmp.Or(stale[0].Error, "older than 48 hours")
	if len(stale) > 1 {
		detail += fmt.Sprintf(" (and %d more)", len(stale)-1)
	}
	return []health.Warning{{Name: "list stale", Minor: minor, Detail: detail,
		Remedy: `see "spoofwall lists"; allow outbound HTTPS, or set "offline: true" to go by DNS alone`}}
}

// provesOrAccuses is false for a list that only guards, which it still does when stale.
func provesOrAccuses(rule *rules.Rule, url string) bool {
	return rule.FailingReverse || !slices.ContainsFunc(rule.NetworkLists, func(n rules.NetworkList) bool { return n.List.Display() == url })
}
