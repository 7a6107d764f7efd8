package cli

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/spf13/cobra"

	"spoofwall/agent/input/accesslog"
	"spoofwall/agent/record"
	"spoofwall/agent/review/scan"
)

func (a *app) explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain LOG",
		Short: "Show how each line of a log is parsed, matched, verified and decided",
		Long: `Explain shows every step for each line: its fields, the claim, the lists, the
reverse and forward DNS answers, the identity, the guards and the decision.
It bans nobody. LOG is a file, or - for standard input.

With --json it prints exactly one object for each line.` +
			exitCodes("the log was read, whatever its lines held", "it could not be read"),
		Example: `  grep 203.0.113.7 /var/log/nginx/access.log | spoofwall explain -
  tail -n 1 /var/log/nginx/access.log | spoofwall explain --json -`,
		Args: cobra.MatchAll(needs("a log, or - for standard input"), cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error { return a.explain(cmd.Context(), args[0]) },
	}
	a.formatFlag(cmd)
	return cmd
}

// explainedLine is a line for --json. Its own fields hide the record's, which are cut short.
type explainedLine struct {
	Line        int        `json:"line"`
	Error       string     `json:"error,omitempty"`
	Format      string     `json:"format,omitempty"`
	IP          netip.Addr `json:"ip,omitzero"`
	Proxy       netip.Addr `json:"proxy,omitzero"`
	Site        string     `json:"site,omitempty"`
	UserAgent   *string    `json:"user_agent,omitempty"`
	Path        string     `json:"path,omitempty"`
	Status      int        `json:"status,omitempty"`
	RequestTime time.Time  `json:"request_time,omitzero"`
	TooOld      bool       `json:"too_old,omitempty"`
	*record.Record
}

func explainedJSON(l *scan.Line) explainedLine {
	if errors.Is(l.Err, accesslog.ErrNotRequest) {
		return explainedLine{Line: l.Number, Error: "the line is no request, but a blank line, a header or a server's own message"}
	} else if l.Err != nil {
		return explainedLine{Line: l.Number, Error: l.Err.Error()}
	}
	return explainedLine{l.Number, "", l.Format, l.Client, l.Proxy, l.Site, &l.UserAgent, l.Path, l.Status, l.Time, l.TooOld, l.Record}
}

func (a *app) explain(ctx context.Context, path string) error {
	a.flags.Logs = []string{path}
	examiner, err := a.examiner(ctx)
	if err != nil {
		return err
	}
	return examiner.Explain(examiner.Config.Logs[0], func(l *scan.Line) error {
		if a.json {
			a.printJSON(explainedJSON(l))
		} else {
			a.out.Explained(l)
		}
		if l.EndsBlock {
			return a.out.Flush() // The next line of a pipe may be long in coming.
		}
		return nil
	})
}
