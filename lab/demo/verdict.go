package main

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"spoofwall/agent/record"
	"spoofwall/agent/review/report"
	"spoofwall/rules/syntax"
)

// printVerdict tells what the ban log says about a client. Only the client's
// description comes from the demo.
func printVerdict(out *report.Terminal, c client, status int, r record.Record) {
	out.Linef(report.Plain, "")
	out.Linef(report.Bold, "%s (%s)", c.who, c.addr)
	fact := func(label, text string) { out.Linef(report.Plain, "  %-13s%s", label, text) }
	fact("its request", map[bool]string{false: "was served", true: "was refused, with 403"}[status == http.StatusForbidden])
	if r.Event == "" {
		fact("claims", "to be no robot, so it is not checked")
		return
	}
	fact("claims", r.Robot)
	fact("reverse DNS", cmp.Or(strings.Join(r.Evidence.PTR, ", "), strings.TrimPrefix(r.Evidence.Error, "reverse lookup: "), "no name"))
	if len(r.Evidence.Forward) > 0 {
		fact("forward DNS", strings.Trim(fmt.Sprint(r.Evidence.Forward), "[]"))
	}
	fact(r.Identity.String(), record.Explain(r.Reason).Text)
	switch r.Decision {
	case record.Ban:
		out.Linef(report.Red, "  => banned for %s", syntax.FormatDuration(r.Until.Sub(r.Time)))
	case record.Allow:
		out.Linef(report.Green, "  => allowed")
	case record.Wait:
		out.Linef(report.Yellow, "  => not banned: a doubt bans nobody, and DNS is asked again")
	default:
		out.Linef(report.Yellow, "  => %s", r.Decision)
	}
}
