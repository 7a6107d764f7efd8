package engine

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"time"

	"spoofwall/agent/health"
	"spoofwall/agent/identity/verify"
	"spoofwall/agent/ledger/state"
	"spoofwall/agent/record"
	"spoofwall/agent/serve/control"
	"spoofwall/rules"
	"spoofwall/rules/syntax"
)

// warnFor is how long a warning about something that has passed stays up.
const warnFor = 10 * time.Minute

// health is what the Engine has noticed. Its times are monotonic.
type trouble struct {
	began                          time.Time
	banLogErr, stateErr, kernelErr error

	counts  map[control.Count]int64 // the key's Count is 0
	noticed map[string]bool

	paused, overflowed, full time.Time
	unretried                int
	jumped                   time.Time
	jump                     time.Duration

	cdn    string
	viaCDN time.Time

	proxied netip.Addr // the last client that was banned behind a trusted proxy

	served      netip.Addr
	servedAt    time.Time
	servedLines int
}

func newHealth() trouble {
	return trouble{began: time.Now(), counts: map[control.Count]int64{}, noticed: map[string]bool{}}
}

func recent(t time.Time) bool { return time.Since(t) < warnFor }

// noteServed counts a request that got through although its address was banned.
func (h *trouble) noteServed(hit *record.Hit, ban state.Ban, denyFiles bool) {
	grace := int64(2) // Requests that were under way are logged when they end.
	if denyFiles {
		grace = 15
	}
	if refused := slices.Contains([]int{403, 408, 444, 499}, hit.Status); refused || hit.Unix < ban.Since/1000+grace {
		return
	}
	if !recent(h.servedAt) {
		h.servedLines = 0
	}
	h.served, h.servedAt = hit.Addr, time.Now()
	h.servedLines++
}

// announce counts a record, and tells the admin of each ban and unban and of
// the first claim of each kind that ends otherwise.
func (e *Engine) announce(r *record.Record) {
	if r.Event != record.UnbanEvent && r.Origin == "" && r.Robot != "" {
		e.health.counts[control.Count{Identity: r.Identity, Decision: r.Decision, Reason: r.Reason}]++
	}
	if r.Reason == record.CDN && r.Event != record.UnbanEvent {
		e.health.cdn, e.health.viaCDN = r.Detail, e.ticked
	}
	if r.Event == record.BanEvent && r.Origin == "" && r.Proxy.IsValid() {
		e.health.proxied = r.IP
	}
	why := record.Explain(cmp.Or(r.Held, r.Reason))
	var attrs []any
	for _, attr := range [][2]string{{"robot", r.Robot}, {"site", r.Site}, {"reason", string(r.Reason)}, {"detail", r.Detail}, {"origin", r.Origin}} {
		if attr[1] != "" {
			attrs = append(attrs, attr[0], attr[1])
		}
	}
	switch {
	case r.Event == record.BanEvent:
		e.opts.Log.Log(e.ctx, Notice, "banned "+r.Subject()+" for "+syntax.FormatDuration(r.Until.Sub(r.Time))+": "+why.Text, attrs...)
	case r.Event == record.UnbanEvent:
		e.opts.Log.Log(e.ctx, Notice, "unbanned "+r.Subject()+": "+why.Text, attrs...)
	case r.Held == record.DryRun:
		e.opts.Log.Log(e.ctx, Notice, "would ban "+r.Subject()+": "+record.Explain(r.Reason).Text, attrs...)
	case r.Decision != record.Allow:
		if why.Remedy != "" {
			attrs = append(attrs, "remedy", why.Remedy)
		}
		e.noticeOnce(r.Decision, cmp.Or(r.Held, r.Reason), fmt.Sprintf("not banning %s (%s): %s", r.IP, r.Decision, why.Text), attrs...)
	}
}

// Notice is the log level of a ban: above the routine, and no warning.
const Notice = slog.LevelInfo + 2

func (e *Engine) noticeOnce(decision record.Decision, reason record.Reason, message string, attrs ...any) {
	if kind := decision.String() + " " + string(reason); !e.health.noticed[kind] {
		e.health.noticed[kind] = true
		e.opts.Log.Info(message, attrs...)
	}
}

// Figures fills in the Engine's numbers.
func (e *Engine) Figures(s *control.Status) {
	e.lock()
	defer e.unlock()
	j := e.Judge()
	s.Ports, s.Checking, s.Waiting = e.Config().PortNumbers(), e.checking, e.waiting
	s.Lists = e.Config().ListStatus(j.Lists, e.now)
	for range e.state.Active(e.now) {
		s.Bans++
	}
	if e.inKernel {
		s.Dropped, _ = e.opts.Kernel.Dropped() // A table that is gone is repair's matter.
	}
	for kind, n := range e.health.counts {
		kind.Count = n
		s.Claims = append(s.Claims, kind)
	}
	slices.SortFunc(s.Claims, func(a, b control.Count) int {
		return cmp.Or(cmp.Compare(a.Decision, b.Decision), cmp.Compare(a.Identity, b.Identity), cmp.Compare(a.Reason, b.Reason))
	})
	for _, c := range e.verifier.Checks() {
		s.Resolvers = append(s.Resolvers, control.Resolver{Address: c.Resolver.String(), Operator: c.Operator,
			Trusted: c.Trust == verify.Truthful, State: c.Trust.String(), Checked: record.Stamp(c.Started)})
	}
}

// Size is the number of addresses that are banned or have strikes.
func (e *Engine) Size() int {
	e.lock()
	defer e.unlock()
	return e.state.Len()
}

// Warnings says what is wrong with the Engine and what it depends on.
func (e *Engine) Warnings() []health.Warning {
	e.lock()
	defer e.unlock()
	h := &e.health
	var warnings []health.Warning
	warn := func(when, minor bool, name, remedy, format string, args ...any) {
		if when {
			warnings = append(warnings, health.Warning{Name: name, Detail: fmt.Sprintf(format, args...), Remedy: remedy, Minor: minor})
		}
	}
	const major, minor = false, true
	warn(h.kernelErr != nil, major, "firewall not working", "check that the kernel has nf_tables and the service has CAP_NET_ADMIN",
		"%v", h.kernelErr)
	warn(h.banLogErr != nil, major, "ban log not writable", "free some disk space, or check the file's permissions",
		"%v; new bans wait until they can be recorded", h.banLogErr)
	warn(h.stateErr != nil, major, "state not writable", "free some disk space, or check the directory's permissions",
		"%v; changes are kept in memory meanwhile", h.stateErr)
	warn(e.state.Damage != nil && recent(h.began), minor, "state was damaged", "check the disk, and delete the copy when you no longer need it",
		"%v; bans were recovered from the rest of it and the ban log", e.state.Damage)
	warn(recent(h.jumped), minor, "clock jumped", "check that the system's time is right",
		"the clock was set by %s; bans keep the time they had left", h.jump.Round(time.Second))
	warn(time.Since(h.paused) < time.Minute, minor, "overloaded", "use a faster resolver, such as a local unbound",
		"%d claims are queued for DNS, so reading is delayed; no line is lost", MaxChecking)
	warn(recent(h.overflowed), major, "too many undecided claims", `run "spoofwall check" to test the resolver`,
		"%d claims are being retried, and %d more are checked only at their next request", MaxWaiting, h.unretried)
	warn(recent(h.full), major, "too many bans", "shorten ban_times", "%v", errTooManyBans)
	fronts := e.frontWarnings()
	warn(recent(h.viaCDN) && !slices.ContainsFunc(fronts, func(w health.Warning) bool { return w.Name == throughCDN }), minor, throughCDN, record.Explain(record.CDN).Remedy,
		"claims come from %s's addresses, so impostors behind it cannot be told apart", h.cdn)
	cfg := e.Config()
	warn(h.proxied.IsValid() && len(cfg.DenyFiles) == 0 && cfg.Fleet.Redis == "" && e.state.Ban(record.Single(h.proxied)).Active(e.now), major,
		"bans not enforced", "set deny_files, and have the web server refuse those addresses",
		"%s is banned, but it comes through a proxy, whose packets the kernel must let in", h.proxied)
	warn(recent(h.servedAt) && h.servedLines >= 3, major, "banned address still being served",
		"if it comes through a proxy, set deny_files; if it uses another port, add that to ports",
		"%d requests got through, the last from %s", h.servedLines, h.served)
	return slices.Concat(warnings, fronts, e.resolverWarnings(), e.listWarnings())
}

// resolverWarnings are major only if an operator that bans has no resolver left.
func (e *Engine) resolverWarnings() []health.Warning {
	cfg := e.Config()
	var faults []string
	minor := true
	checks := e.verifier.Checks()
	for _, rule := range cfg.Rules.Rules {
		bad := 0
		for _, c := range checks {
			if c.Operator == rule.Operator && c.Trust.Bad() {
				bad++
				faults = append(faults, fmt.Sprintf("%s %s (%s)", c.Resolver, c.Trust, c.Operator))
			}
		}
		minor = minor && (bad < len(cfg.Resolvers) || !rule.Bans())
	}
	if len(faults) == 0 {
		return nil
	}
	return []health.Warning{{Name: "resolver not trusted", Minor: minor,
		Detail: strings.Join(faults, ", ") + "; its negative answers ban nobody", Remedy: "set resolvers to a recursive resolver that does not filter"}}
}

// listWarnings are major only for a list that an operator's bans rest on alone,
// or that an operator that bans has had and lost.
func (e *Engine) listWarnings() []health.Warning {
	j := e.Judge()
	var stale []control.List
	minor := true
	for _, list := range e.Config().ListStatus(j.Lists, e.now) {
		if list.Fresh || list.Error == "" && list.Fetched.IsZero() {
			continue
		}
		stale = append(stale, list)
		if minor && slices.ContainsFunc(e.Config().Rules.Rules, func(rule *rules.Rule) bool {
			return rule.Operator == list.Owner && rule.Bans() && (!rule.UsesDNS() || !list.Fetched.IsZero() && !e.Config().Offline)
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
