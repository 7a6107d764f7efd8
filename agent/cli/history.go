package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"spoofwall/agent/record"
	"spoofwall/agent/review/history"
	"spoofwall/agent/review/report"
	"spoofwall/rules/syntax"
)

// historyRun is one run of history.
type historyRun struct {
	*app
	view
	file, since, until   string
	csv, summary, follow bool

	reader history.Reader
	totals history.Totals
	typos  history.Typos
}

func (a *app) historyCommand() *cobra.Command {
	r := &historyRun{app: a}
	cmd := &cobra.Command{
		Use:   "history [IP|PREFIX]",
		Short: "Review the ban log",
		Long: `History reads the ban log with its rotated and compressed copies, oldest first.
It needs no daemon. With one address it tells that address's story, in sentences
that can go into a reply to a complaint.

The table shows the latest records, and with no filter it leaves out those of
genuine robots. --all, --json and --csv give every matching record.` +
			exitCodes("the log was read, even if nothing matched or some lines were damaged", "there is no ban log, or a part of it could not be read"),
		Example: `  spoofwall history
  spoofwall history 203.0.113.7
  spoofwall history --event ban,unban --operator yandex --since 2d
  spoofwall history --summary --html bans.html
  spoofwall history --follow --json`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return r.run(cmd.Context(), args) },
	}
	f, filter := cmd.Flags(), &r.reader.Filter
	f.StringVar(&r.file, "file", "", "read this ban log `FILE` and its rotated copies; - is standard input")
	f.StringSliceVar(&filter.Operators, "operator", nil, "only these `OPERATORS`")
	f.StringSliceVar(&filter.Sites, "site", nil, "only these `SITES`")
	f.StringSliceVar(&filter.Events, "event", nil, "only these `EVENTS`: "+strings.Join(history.EventNames(), ", "))
	f.StringSliceVar(&filter.Reasons, "reason", nil, "only these `REASONS`, such as no-ptr")
	f.StringVar(&r.since, "since", "", "only from `WHEN`: a date, a date and time, or an age such as 2d")
	f.StringVar(&r.until, "until", "", "only up to `WHEN`; a date alone includes that day")
	f.BoolVarP(&r.follow, "follow", "f", false, "go on to show new records, until interrupted")
	f.BoolVar(&r.summary, "summary", false, "count the records by day, reason and network")
	f.BoolVar(&r.csv, "csv", false, "print CSV")
	r.view.flags(cmd, 20)
	_ = cmd.RegisterFlagCompletionFunc("event", cobra.FixedCompletions(history.EventNames(), cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("reason", cobra.FixedCompletions(history.ReasonNames(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (r *historyRun) parse(args []string) (err error) {
	f := &r.reader.Filter
	if len(args) > 0 {
		f.Target, err = syntax.ParsePrefix(strings.TrimSpace(args[0]))
		if err != nil {
			return usagef("%w; to read another log, use --file", err)
		}
	}
	f.Since, err = history.ParseSince(r.since, time.Now())
	if err != nil {
		return usagef("--since: %w", err)
	}
	f.Until, err = history.ParseUntil(r.until, time.Now())
	if err != nil {
		return usagef("--until: %w", err)
	}
	switch {
	case r.until != "" && !f.Since.Before(f.Until):
		return usagef("--since %s is not before --until %s", r.since, r.until)
	case r.csv && r.json:
		return usagef("choose one of --csv and --json")
	case r.follow && (r.summary || r.html != "" || r.until != "" || r.file == "-"):
		return usagef("--follow has no end, so it cannot go with --summary, --html, --until or --file -")
	}
	return nil
}

// narrowing words the filter's flags.
func (r *historyRun) narrowing() (words []string) {
	f := &r.reader.Filter
	for _, flag := range [][2]string{{"site", strings.Join(f.Sites, ",")}, {"operator", strings.Join(f.Operators, ",")}, {"event", strings.Join(f.Events, ",")},
		{"reason", strings.Join(f.Reasons, ",")}, {"since", r.since}, {"until", r.until}} {
		if flag[1] != "" {
			words = append(words, "--"+flag[0], flag[1])
		}
	}
	return words
}

func (r *historyRun) run(ctx context.Context, args []string) error {
	if err := r.parse(args); err != nil {
		return err
	}
	cfg := r.paths()
	r.typos = r.reader.Filter.Tidy(cfg.Rules)
	r.file = cmp.Or(r.file, cfg.BanLog)
	files, err := history.Files(r.file)
	if err := cmp.Or(r.check(files), r.closed(err)); err != nil {
		return err
	}
	var timeline report.Timeline
	summary := &history.Summary{Detailed: r.html != ""}
	out := r.output(summary)
	r.reader.Each = func(l *record.Line) {
		r.totals.Add(l)
		r.typos.Acquit(l)
		if r.summary || r.html != "" {
			summary.Add(l)
		}
		if r.html != "" && l.Robot != "" && l.Event != record.UnbanEvent {
			timeline.Add(l.Time, l.Identity, 1)
		}
		out.add(l)
	}

	total, stop := sizeOf(files), func() {}
	if !out.streams || !r.out.Watched {
		stop = report.Progress(r.stderr, func() string { return report.Reading(r.reader.Consumed.Load(), total) })
	}
	defer stop()
	r.reader.Warn = func(err error) {
		stop()
		r.warnf("%v", err)
	}
	caughtUp := func() error {
		stop()
		if len(r.typos) > 0 {
			return usagef("--%w", r.typos[0])
		}
		out.flush()
		return r.out.Flush()
	}
	if r.follow {
		return r.closed(r.reader.Follow(ctx, r.file, files, caughtUp))
	}
	defer runtime.KeepAlive(ballast())
	readErr := r.reader.Read(ctx, files)
	if errors.Is(readErr, context.Canceled) || readErr != nil && r.totals.Total() == 0 {
		return r.closed(readErr)
	}
	err = caughtUp()
	if err == nil && r.html != "" {
		err = r.writePage(r.html, report.HistoryPage(summary, &timeline, strings.Join(append(args, r.narrowing()...), " "), time.Now()))
	}
	return cmp.Or(err, readErr)
}

// closed replaces the advice for a web server's log, which has another group.
func (r *historyRun) closed(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%s: %w; run with sudo, or join the group spoofwall", r.file, fs.ErrPermission)
	}
	return err
}
