package report

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"spoofwall/agent/input/accesslog"
	"spoofwall/agent/policy"
	"spoofwall/agent/record"
	"spoofwall/agent/review/scan"
	"spoofwall/rules"
	"spoofwall/rules/syntax"
)

// step is one labelled fact on the way to a decision.
type step struct {
	Label string
	Cell
}

func plain(label, format string, args ...any) step {
	return step{label, Cell{Text: fmt.Sprintf(format, args...)}}
}

func (t *Terminal) steps(steps []step) {
	for _, s := range steps {
		t.put(Dim, fmt.Sprintf("  %-11s ", s.Label))
		t.Linef(s.Style, "%s", s.Text)
	}
}

// maxNames is how many names, addresses or lists one step shows.
const maxNames = 10

func listSteps(e *record.Evidence) (steps []step) {
	for _, l := range e.Lists[:min(len(e.Lists), maxNames)] {
		s := plain("lists", "not in %s, fetched %s", clip(l.URL, textWidth), moment(l.Fetched))
		if l.Contains {
			s.Text = strings.TrimPrefix(s.Text, "not ")
		}
		if l.Stale {
			s.Text += ", which is too old to be proof"
		}
		steps = append(steps, s)
	}
	return steps
}

func dnsSteps(e *record.Evidence) []step {
	if e.Resolver == "" && len(e.PTR) == 0 {
		return []step{plain("PTR", "not asked"), plain("forward", "not asked")}
	}
	ptr, forward := list(e.PTR, maxNames), list(e.Forward, maxNames)
	if e.Error != "" {
		ptr = cmp.Or(ptr, "no answer")
	}
	resolver := clip(e.Resolver, cellWidth)
	if e.Trusted {
		resolver += ", which verifies the operator's known addresses"
	}
	steps := []step{plain("resolver", "%s", resolver), plain("PTR", "%s", cmp.Or(ptr, "none")),
		plain("forward", "%s", cmp.Or(forward, "none; only an operator's names are resolved"))}
	if e.Witness != "" {
		steps = append(steps, step{"witness", Cell{"the resolver " + clip(e.Witness, textWidth), Yellow}})
	}
	if e.Error != "" {
		steps = append(steps, step{"DNS error", Cell{clip(e.Error, textWidth), Yellow}})
	}
	return steps
}

// claimSteps goes from a claim to its decision.
func claimSteps(r *record.Record, robot *rules.Robot) []step {
	steps := []step{plain("claim", "%s, a robot of %s in the class %s", r.Robot, r.Operator, r.Class)}
	if lists := listSteps(&r.Evidence); lists != nil {
		steps = append(steps, lists...)
	} else if slices.ContainsFunc(robot.Class.Provers, func(c *rules.Class) bool { return len(c.Lists) > 0 }) {
		steps = append(steps, plain("lists", `none at hand; "spoofwall lists" says why`))
	} else {
		steps = append(steps, plain("lists", "none for this robot"))
	}
	steps = append(steps, dnsSteps(&r.Evidence)...)

	finding := cmp.Or(r.Finding, r.Reason)
	guard, decision := "none covers it", r.Decision.String()
	switch r.Decision {
	case record.Allow:
		guard = "not needed"
	case record.Spare:
		guard = fmt.Sprintf("%s [%s]", because(r.Reason, r.Detail), r.Reason)
	case record.Observe:
		decision += fmt.Sprintf(": %s [%s]", because(r.Held, ""), r.Held)
	case record.Wait:
		decision += ": nobody is banned on a doubt"
	case record.Ban:
		decision += ": the daemon would drop it, for " + syntax.FormatDuration(robot.Rule().BanTime(1)) + " the first time"
	}
	steps = append(steps,
		step{"identity", Cell{fmt.Sprintf("%s: %s [%s]", r.Identity, because(finding, ""), finding), identityStyle(r.Identity)}},
		plain("guards", "%s", guard), step{"decision", Cell{decision, eventStyles[r.Event]}})
	if remedy := remedy(cmp.Or(r.Held, r.Reason)); remedy != "" {
		steps = append(steps, plain("remedy", "%s", remedy))
	}
	return steps
}

// maxStepped is how many addresses get every step before a table reads better.
const maxStepped = 3

// Verified writes the verdicts on some addresses.
func (t *Terminal) Verified(records []record.Record, set *rules.Set) {
	if len(records) > maxStepped {
		t.verifiedTable(records)
	} else {
		for i := range records {
			if i > 0 {
				t.Linef(Plain, "")
			}
			t.Linef(Bold, "%s", records[i].IP)
			t.steps(claimSteps(&records[i], set.Robot(records[i].Robot)))
		}
	}
	assumed := slices.IndexFunc(records, func(r record.Record) bool { return r.UserAgent == "" && r.Identity != record.Genuine })
	if assumed >= 0 {
		t.Linef(Plain, "")
		t.Linef(Plain, "No --user-agent was given, so %s was assumed where an address proved to be no other robot.", records[assumed].Robot)
	}
}

func (t *Terminal) verifiedTable(records []record.Record) {
	var counts [3]int
	rows := make([][]Cell, len(records))
	for i := range records {
		r := &records[i]
		counts[r.Identity]++
		rows[i] = []Cell{{Text: r.IP.String()}, {Text: r.Robot}, identityCell(r.Identity), eventCell(r.Event), {Text: reasons(r)}, {Text: firstPTR(r)}}
	}
	t.Table([]string{"ADDRESS", "ROBOT", "IDENTITY", "DECISION", "REASON", "PTR"}, rows)
	t.Linef(Plain, "")
	t.Linef(Bold, "%s: %s genuine, %s impostor, %s unknown. Verify one alone to see every step.", Count(len(records), "address"),
		Number(counts[record.Genuine]), Number(counts[record.Impostor]), Number(counts[record.Unknown]))
}

// reasons is a record's reason, with the one that held its ban back.
func reasons(r *record.Record) string {
	if r.Held != "" {
		return clip(string(r.Reason), nameWidth) + ", " + clip(string(r.Held), nameWidth)
	}
	return clip(string(r.Reason), nameWidth)
}

func firstPTR(r *record.Record) string {
	if len(r.Evidence.PTR) == 0 {
		return ""
	}
	// A name's owner is at its end.
	name := []rune(r.Evidence.PTR[0])
	if len(name) > cellWidth {
		return "…" + string(name[len(name)-cellWidth:])
	}
	return string(name)
}

// Explained writes every step for one line of a log.
func (t *Terminal) Explained(l *scan.Line) {
	if l.Number > 1 {
		t.Linef(Plain, "")
	}
	t.put(Bold, fmt.Sprintf("line %d", l.Number))
	t.Linef(Dim, "%s", strings.TrimRight("  "+clip(l.Text, textWidth), " "))
	if errors.Is(l.Err, accesslog.ErrNotRequest) {
		t.steps([]step{plain("skipped", "%v", l.Err)})
		return
	} else if l.Err != nil {
		t.steps([]step{{"error", Cell{l.Err.Error(), Red}}})
		return
	}
	steps := []step{plain("format", "%s", l.Format), plain("client", "%s", l.Client)}
	if l.Proxy.IsValid() {
		steps[1].Text += ", through the trusted proxy " + l.Proxy.String()
	} else if l.ForwardedFor != "" {
		steps[1].Text += "; X-Forwarded-For (" + clip(l.ForwardedFor, textWidth) + ") is not used"
	}
	steps = append(steps, plain("site", "%s", l.Site))
	if !l.Time.IsZero() {
		steps = append(steps, plain("time", "%s", moment(l.Time)))
	}
	if l.Path != "" {
		steps = append(steps, plain("path", "%s", l.Path))
	}
	if l.Status != 0 {
		steps = append(steps, plain("status", "%d", l.Status))
	}
	steps = append(steps, plain("User-Agent", "%s", cmp.Or(l.UserAgent, "(none)")))
	if l.Record == nil {
		t.steps(append(steps, plain("claim", "none, so there is nothing to verify")))
		return
	}
	steps = append(steps, claimSteps(l.Record, l.Robot)...)
	if l.TooOld && l.Record.Decision == record.Ban {
		steps = append(steps, plain("note", "that is for a new request; the daemon bans nobody for a line older than %s", syntax.FormatDuration(policy.MaxLineAge)))
	}
	t.steps(steps)
}
