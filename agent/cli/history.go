package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"spoofwall/agent/config"
	"spoofwall/agent/record"
	"spoofwall/agent/review/history"
	"spoofwall/agent/review/report"
	"spoofwall/rules/syntax"
)

// review is one run of history.
type review struct {
	*app
	view
	file, since, until   string
	csv, summary, follow bool

	reader history.Reader
	totals history.Totals
	// doubtful are the filter's values that neither this version nor, so far, the log knows.
	doubtful []doubt
}

type doubt struct {
	flag, value string
	choices     []string
}

func (a *app) historyCommand() *cobra.Command {
	r := &review{app: a}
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
	f.StringSliceVar(&filter.Events, "event", nil, "only these `EVENTS`: "+strings.Join(namesOf(record.Events), ", "))
	f.StringSliceVar(&filter.Reasons, "reason", nil, "only these `REASONS`, such as no-ptr")
	f.StringVar(&r.since, "since", "", "only from `WHEN`: a date, a date and time, or an age such as 2d")
	f.StringVar(&r.until, "until", "", "only up to `WHEN`; a date alone includes that day")
	f.BoolVarP(&r.follow, "follow", "f", false, "go on to show new records, until interrupted")
	f.BoolVar(&r.summary, "summary", false, "count the records by day, reason and network")
	f.BoolVar(&r.csv, "csv", false, "print CSV")
	r.view.flags(cmd, 20)
	_ = cmd.RegisterFlagCompletionFunc("event", cobra.FixedCompletions(namesOf(record.Events), cobra.ShellCompDirectiveNoFileComp))
	_ = cmd.RegisterFlagCompletionFunc("reason", cobra.FixedCompletions(namesOf(record.Reasons()), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func namesOf[S ~string](values []S) (names []string) {
	for _, value := range values {
		names = append(names, string(value))
	}
	return names
}

// parseWhen reads an age or a date. A date alone is moved on by some days.
func parseWhen(flag, text string, days int) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if age, err := syntax.ParseDuration(text); err == nil {
		return time.Now().Add(-age), nil
	}
	t, err := syntax.ParseTime(text)
	if err != nil {
		return t, usagef("%s: %q is neither an age nor a date; write it as 2d, 2027-03-31 or 2027-03-31T18:00", flag, text)
	}
	if len(text) == len(time.DateOnly) {
		t = t.AddDate(0, 0, days)
	}
	return t, nil
}

func (r *review) parse(args []string) (err error) {
	f := &r.reader.Filter
	if len(args) > 0 {
		if f.Target, err = syntax.ParsePrefix(strings.TrimSpace(args[0])); err != nil {
			return usagef("%w; to read another log, use --file", err)
		}
	}
	if f.Since, err = parseWhen("--since", r.since, 0); err != nil {
		return err
	}
	if f.Until, err = parseWhen("--until", r.until, 1); err != nil {
		return err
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

// doubt notes the values that may be mistyped. They are refused only once the
// log has none of them, since it may come from other rules or a later version.
func (r *review) doubt(cfg *config.Config) {
	var operators []string
	for _, rule := range cfg.Rules.Rules {
		operators = append(operators, rule.Operator)
	}
	check := func(flag string, values, choices []string) {
		for i := range values {
			if values[i] = strings.TrimSpace(values[i]); !slices.Contains(choices, strings.ToLower(values[i])) {
				r.doubtful = append(r.doubtful, doubt{flag, values[i], choices})
			}
		}
	}
	check("--event", r.reader.Filter.Events, namesOf(record.Events))
	check("--operator", r.reader.Filter.Operators, operators)
	check("--reason", r.reader.Filter.Reasons, namesOf(record.Reasons()))
}

func (r *review) note(l *record.Line) {
	r.totals.Add(l)
	r.doubtful = slices.DeleteFunc(r.doubtful, func(d doubt) bool {
		has := func(value string) bool { return strings.EqualFold(value, d.value) }
		return has(string(l.Event)) || has(l.Operator) || has(string(l.Reason)) || has(string(l.Held))
	})
}

func (r *review) mistyped() error {
	if len(r.doubtful) == 0 {
		return nil
	}
	d := r.doubtful[0]
	return usagef("%s: unknown value %q; %s", d.flag, d.value, syntax.Suggest(d.value, d.choices))
}

// narrowing words the filter's flags.
func (r *review) narrowing() (words []string) {
	f := &r.reader.Filter
	for _, flag := range [][2]string{{"site", strings.Join(f.Sites, ",")}, {"operator", strings.Join(f.Operators, ",")}, {"event", strings.Join(f.Events, ",")},
		{"reason", strings.Join(f.Reasons, ",")}, {"since", r.since}, {"until", r.until}} {
		if flag[1] != "" {
			words = append(words, "--"+flag[0], flag[1])
		}
	}
	return words
}

func (r *review) run(ctx context.Context, args []string) error {
	if err := r.parse(args); err != nil {
		return err
	}
	cfg := r.paths()
	r.doubt(cfg)
	r.file = cmp.Or(r.file, cfg.BanLog)
	files, err := history.Files(r.file)
	if err := cmp.Or(r.check(files), r.closed(err)); err != nil {
		return err
	}
	var timeline report.Timeline
	summary := &history.Summary{Detailed: r.html != ""}
	out := r.output(summary)
	r.reader.Each = func(l *record.Line) {
		r.note(l)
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
		if stop(); len(r.doubtful) > 0 {
			return r.mistyped()
		}
		out.flush()
		return r.out.Flush()
	}
	if r.follow {
		return r.closed(r.reader.Follow(ctx, r.file, files, caughtUp))
	}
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
func (r *review) closed(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%s: %w; run with sudo, or join the group spoofwall", r.file, fs.ErrPermission)
	}
	return err
}

// output takes the chosen records. Flush shows what it has held back.
type output struct {
	add     func(*record.Line)
	flush   func()
	streams bool
}

func (r *review) output(summary *history.Summary) output {
	switch {
	case r.summary:
		return output{add: func(*record.Line) {}, flush: func() { r.printSummary(summary) }}
	case r.json:
		return output{r.printLine, func() {}, true}
	case r.csv:
		csv := report.NewRecordCSV(r.out.Writer)
		return output{csv.Record, csv.Flush, true}
	case r.reader.Filter.Target.IsSingleIP():
		return r.story()
	default:
		return r.table()
	}
}

// printLine passes a record on as it was written, so that it keeps any fields of later versions.
func (r *review) printLine(l *record.Line) {
	if report.Safe(l.Text) != l.Text {
		r.printJSON(json.RawMessage(l.Text))
		return
	}
	_, _ = r.out.WriteString(l.Text) // Flush reports it.
	_ = r.out.WriteByte('\n')
}

func (r *review) printSummary(s *history.Summary) {
	switch {
	case r.json:
		for _, row := range report.SummaryRows(s) {
			r.printJSON(row)
		}
	case r.csv:
		report.WriteSummaryCSV(r.out, report.SummaryRows(s))
	case s.Total() == 0:
		r.sayNone()
	default:
		r.out.WriteSummary(s, r.top)
	}
	if (r.json || r.csv) && s.Networks.Partial {
		r.warnf("networks: %s", report.TooMany)
	}
}

func (r *review) sayNone() {
	if r.reader.Filter.Target.IsValid() || r.narrowing() != nil {
		r.out.Linef(report.Plain, "No record in the ban log matches.")
	} else {
		r.out.Linef(report.Plain, "The ban log has no records yet.")
	}
}

// latest holds the last records back until the first flush, which hands them to
// show. Those that come after that, or all with --all, go straight to write.
func (r *review) latest(write func(*record.Line), show func(*history.Tail)) output {
	tail, shown := &history.Tail{Keep: r.top}, false
	return output{streams: r.all, add: func(l *record.Line) {
		if shown || r.all {
			write(l)
		} else {
			tail.Add(l)
		}
	}, flush: func() {
		if !shown {
			shown = true
			show(tail)
		}
	}}
}

func (r *review) story() output {
	story := &report.Story{Out: r.out, Addr: r.reader.Filter.Target.Addr()}
	out := r.latest(story.Write, func(tail *history.Tail) {
		if r.totals.Total() == 0 && r.narrowing() == nil {
			r.out.Linef(report.Plain, "The ban log has no record of %s.", story.Addr)
			return
		} else if r.totals.Total() == 0 {
			r.sayNone()
		}
		if hidden := tail.Seen - int64(r.top); hidden > 0 {
			r.warnf("leaving out %s; --all shows them", report.Count(hidden, "earlier record"))
		}
		for l := range tail.Lines() {
			story.Write(l)
		}
		// A filter may have hidden the record that settles it.
		if r.narrowing() == nil && !r.follow {
			story.End(time.Now())
		}
	})
	add := out.add
	out.add = func(l *record.Line) {
		story.Note(l)
		add(l)
	}
	return out
}

func (r *review) table() output {
	table := &report.RecordTable{Out: r.out}
	if r.all || r.follow {
		table.Open()
	}
	quiet := !r.all && !r.reader.Filter.Target.IsValid() && r.narrowing() == nil
	out := r.latest(table.Write, func(tail *history.Tail) {
		for l := range tail.Lines() {
			table.Fit(l)
		}
		for l := range tail.Lines() {
			table.Write(l)
		}
		if !r.follow {
			r.sayTotals(min(tail.Seen, int64(r.top)), quiet)
		}
	})
	add := out.add
	out.add = func(l *record.Line) {
		if !quiet || l.Event != "allow" {
			add(l)
		}
	}
	return out
}

func (r *review) sayTotals(shown int64, quiet bool) {
	if r.totals.Total() == 0 {
		r.sayNone()
		return
	}
	if shown > 0 || r.all {
		r.out.Linef(report.Plain, "")
	}
	r.out.Linef(report.Bold, "%s", report.Totals(&r.totals))
	if !r.all && shown < r.totals.Total() {
		text := fmt.Sprintf("Shown: the last %s", report.Number(shown))
		if quiet && r.totals.Of("allow") > 0 {
			text += ` other than "allow"`
		}
		r.out.Linef(report.Plain, `%s. --all shows every record, and "spoofwall history IP" tells one address's story.`, text)
	}
}
