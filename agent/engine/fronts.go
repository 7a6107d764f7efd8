package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"spoofwall/agent/health"
	"spoofwall/agent/ledger/state"
	"spoofwall/agent/policy"
	"spoofwall/agent/record"
)

const throughCDN = "traffic arrives through a CDN"

// frontWarnings name the sites whose impostors are not stopped, because
// something in front hides who they are. Sites with one remedy share a warning.
func (e *Engine) frontWarnings() []health.Warning {
	var warnings []health.Warning
	others := map[int]int{}
	for _, front := range e.traffic.Fronts(e.Judge().Gate.Ranges, e.now) {
		w := frontWarning(front)
		i := slices.IndexFunc(warnings, func(other health.Warning) bool { return other.Name == w.Name && other.Minor == w.Minor })
		if i < 0 {
			warnings = append(warnings, w)
		} else {
			others[i]++
		}
	}
	for i, n := range others {
		warnings[i].Detail += fmt.Sprintf(" (and so for %d more sites)", n)
	}
	return warnings
}

func frontWarning(f policy.Front) health.Warning {
	var addrs []string
	for _, addr := range f.Addrs {
		addrs = append(addrs, `"`+addr.String()+`"`)
	}
	trust := func(names ...string) string {
		return fmt.Sprintf(`add 'trusted_proxies+: [%s]' to spoofwall.yaml, log X-Forwarded-For, and set deny_files`, strings.Join(names, ", "))
	}
	const unstopped = ", so its impostors are not stopped"
	switch f.Guard.Reason {
	case record.UnlistedProxy:
		return health.Warning{Name: "behind an unlisted proxy", Minor: f.Crawled,
			Detail: fmt.Sprintf("nearly all visitors of %s come through %s"+unstopped, f.Site, strings.ReplaceAll(strings.Join(addrs, ", "), `"`, "")),
			Remedy: "if that is your proxy or CDN, " + trust(addrs...) + "; list all its ranges, and not only these addresses"}
	case record.CDN:
		return health.Warning{Name: throughCDN, Remedy: trust(f.Guard.Detail),
			Detail: fmt.Sprintf("%s is reached through %s"+unstopped, f.Site, f.Guard.Detail)}
	case record.TrustedProxy:
		remedy := `add "$http_x_forwarded_for" to the end of nginx's log_format, or \"%{X-Forwarded-For}i\" to Apache's LogFormat`
		if f.Claim.Logged {
			remedy = "have the proxy add its client's address to X-Forwarded-For"
		}
		return health.Warning{Name: "X-Forwarded-For not logged", Remedy: remedy,
			Detail: fmt.Sprintf("requests for %s come from the trusted proxy %s and name no client"+unstopped, f.Site, f.Addrs[0])}
	default:
		return health.Warning{Name: "behind a private address", Remedy: "if that is your proxy or load balancer, " + trust(addrs...),
			Detail: fmt.Sprintf("the claims for %s come from %s, which is never banned"+unstopped, f.Site, f.Addrs[0])}
	}
}

// HeaderLog reports whether a log's lines have ever shown that its address
// field holds a request header. That ends only when the log is given another format.
func (e *Engine) HeaderLog(log, format string) bool {
	e.lock()
	defer e.unlock()
	noted := state.Get[*string](e.state, state.HeaderLog, log)
	return noted != nil && *noted == format
}

// MarkHeaderLog notes that for good, and lifts the bans that came from the log,
// since any of them may be of an address that a client made up.
func (e *Engine) MarkHeaderLog(log, format string) {
	e.lock()
	defer e.unlock()
	state.Put(e.state, state.HeaderLog, log, format)
	for target, ban := range e.state.Active(e.now) {
		line, _ := e.state.Record(ban)
		// A ban that names no log is from a version that did not record it.
		if from := gjson.GetBytes(line, "log").Str; ban.Flags == 0 && (from == log || from == "") {
			e.lift(because(e.record(target), record.Observe, record.HeaderAddress, log))
		}
	}
	for _, c := range e.open {
		c.distrusted = c.distrusted || c.claim.Log == log
	}
	e.flushState()
}
