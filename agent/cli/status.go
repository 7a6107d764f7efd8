package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"spoofwall/agent/health"
	"spoofwall/agent/review/report"
	"spoofwall/agent/serve/control"
	"spoofwall/rules/syntax"
)

func (a *app) statusCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the running daemon's health",
		Long: `Show what the daemon reads, what it has decided since it started, and what is
wrong. Minor warnings, under which it still does its job, leave it healthy.
Of many logs, only those with a problem are shown.` + exitCodes("healthy", "unhealthy", "the daemon is not running"),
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
				printStatus(a.out, &s, all)
			}
			if !s.Healthy {
				return exitError{code: exitFailed}
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "show every log and every warning")
	return cmd
}

func ago(t time.Time) string {
	if t.IsZero() {
		return "never"
	}
	return syntax.FormatDuration(max(time.Since(t), time.Second)) + " ago"
}

func printStatus(out *report.Terminal, s *control.Status, all bool) {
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
	printWarnings(out, s.Warnings, all)
	printSources(out, s.Sources, all)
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

// Past these, logs and warnings of one name are summed up unless all are asked for.
const (
	manyLogs     = 10
	manyWarnings = 3
)

func printWarnings(out *report.Terminal, warnings []health.Warning, all bool) {
	total, shown := map[string]int{}, map[string]int{}
	for _, w := range warnings {
		total[w.Name]++
	}
	for _, w := range warnings {
		shown[w.Name]++
		if shown[w.Name] > manyWarnings && !all {
			continue
		}
		out.Linef(report.Plain, "")
		if w.Minor {
			out.Linef(report.Yellow, "Minor warning: %s", w.Name)
		} else {
			out.Linef(report.Red, "Warning: %s", w.Name)
		}
		out.Linef(report.Plain, "  %s", w.Detail)
		out.Linef(report.Plain, "  Remedy: %s", w.Remedy)
		if more := total[w.Name] - manyWarnings; shown[w.Name] == manyWarnings && more > 0 && !all {
			out.Linef(report.Plain, "  There are %s more of this kind; --all shows them.", report.Number(more))
		}
	}
}

func printSources(out *report.Terminal, sources []control.Source, all bool) {
	if len(sources) > manyLogs && !all {
		var sum control.Source
		for _, src := range sources {
			sum.Lines, sum.Unparsed, sum.Claims, sum.Lag = sum.Lines+src.Lines, sum.Unparsed+src.Unparsed, sum.Claims+src.Claims, sum.Lag+src.Lag
		}
		troubled := slices.DeleteFunc(slices.Clone(sources), func(src control.Source) bool { return src.Error == "" && src.Unparsed+src.TooOld == 0 })
		out.Linef(report.Plain, "")
		out.Linef(report.Plain, "Logs: %s, %s with a problem; %s, %s unparsed, %s, %s behind. --all shows each.", report.Number(len(sources)),
			report.Number(len(troubled)), report.Count(sum.Lines, "line"), report.Number(sum.Unparsed), report.Count(sum.Claims, "claim"), humanize.IBytes(uint64(sum.Lag)))
		sources = troubled[:min(len(troubled), manyLogs)]
	}
	section(out, sources, []string{"LOG", "FORMAT", ">LINES", ">UNPARSED", ">CLAIMS", ">TOO OLD", ">LAG"}, func(src control.Source) []string {
		return []string{src.Name, cmp.Or(src.Format, "-"), report.Number(src.Lines), report.Number(src.Unparsed),
			report.Number(src.Claims), report.Number(src.TooOld), humanize.IBytes(uint64(src.Lag)), src.Error}
	})
}
