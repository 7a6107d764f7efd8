package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"spoofwall/agent/review/report"
	"spoofwall/agent/serve/control"
	"spoofwall/rules/syntax"
)

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show the running daemon's health",
		Long: `Show what the daemon reads, what it has decided since it started, and what is
wrong. Minor warnings, under which it still does its job, leave it healthy.` + exitCodes("healthy", "unhealthy", "the daemon is not running"),
		Example: `  sudo spoofwall status
  sudo spoofwall status --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := control.Client{Path: a.paths().ControlSocket}.Status(cmd.Context())
			if errors.Is(err, control.ErrNotRunning) {
				return fmt.Errorf("%w; start it, or give the --state-dir or --config that it runs with", err)
			} else if err != nil {
				return err
			}
			if a.json {
				a.printJSON(s)
			} else {
				printStatus(a.out, &s)
			}
			if !s.Healthy {
				return exitError{code: exitFailed}
			}
			return nil
		},
	}
}

func ago(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return syntax.FormatDuration(max(time.Since(t), time.Second)) + " ago"
}

func printStatus(out *report.Terminal, s *control.Status) {
	style, health := report.Green, "healthy"
	if !s.Healthy {
		style, health = report.Red, "NOT healthy"
	}
	if s.DryRun {
		health += ", and a dry run"
	}
	out.Linef(style, "spoofwall (%s) is %s; started %s", s.Version, health, ago(s.Started))
	out.Linef(report.Plain, "Bans: %s on ports %v. Packets dropped: %s. Claims being checked: %d, retried: %d.",
		report.Number(s.Bans), s.Ports, report.Number(int64(s.Dropped)), s.Checking, s.Waiting)
	if g := s.Gate; g != nil {
		out.Linef(report.Plain, "Gate: %s refused, %s allowed, %s of those before DNS had answered.",
			report.Number(g.Refused), report.Number(g.Allowed), report.Number(g.Timeouts))
	}
	if f := s.Fleet; f != nil {
		out.Linef(report.Plain, "Fleet, as %s: %d sent, %d received, %d refused by guards, %d malformed.", f.Name, f.Sent, f.Received, f.Refused, f.Malformed)
	}
	for _, w := range s.Warnings {
		out.Linef(report.Plain, "")
		if w.Minor {
			out.Linef(report.Yellow, "Minor warning: %s", w.Name)
		} else {
			out.Linef(report.Red, "Warning: %s", w.Name)
		}
		out.Linef(report.Plain, "  %s", w.Detail)
		out.Linef(report.Plain, "  Remedy: %s", w.Remedy)
	}

	section(out, s.Sources, []string{"LOG", "FORMAT", ">LINES", ">UNPARSED", ">CLAIMS", ">TOO OLD", ">LAG"}, func(src control.Source) []string {
		return []string{src.Name, cmp.Or(src.Format, "-"), report.Number(src.Lines), report.Number(src.Unparsed),
			report.Number(src.Claims), report.Number(src.TooOld), humanize.IBytes(uint64(src.Lag)), src.Error}
	})
	section(out, s.Claims, []string{"DECISION", "IDENTITY", "REASON", ">COUNT"}, func(c control.Count) []string {
		return []string{c.Decision.String(), c.Identity.String(), string(c.Reason), report.Number(c.Count)}
	})
	section(out, s.Resolvers, []string{"RESOLVER", "FOR", "STATE", "CHECKED"}, func(r control.Resolver) []string {
		return []string{r.Address, r.Operator, r.State, ago(r.Checked)}
	})

	fresh := slices.DeleteFunc(slices.Clone(s.Lists), func(l control.List) bool { return !l.Fresh })
	summary := fmt.Sprintf("Lists: %d of %d are fresh", len(fresh), len(s.Lists))
	if len(fresh) > 0 {
		summary += ", the oldest from " + ago(slices.MinFunc(fresh, func(a, b control.List) int { return a.Fetched.Compare(b.Fetched) }).Fetched)
	}
	out.Linef(report.Plain, "")
	out.Linef(report.Plain, `%s; "spoofwall lists" shows each.`, summary)
}

// section prints a table after a blank line, unless it would be empty.
func section[T any](out *report.Terminal, items []T, headings []string, row func(T) []string) {
	if len(items) == 0 {
		return
	}
	var rows [][]report.Cell
	for _, item := range items {
		rows = append(rows, report.Cells(row(item)...))
	}
	out.Linef(report.Plain, "")
	out.Table(headings, rows)
}
