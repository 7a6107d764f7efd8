package cli

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"spoofwall/agent/config"
	"spoofwall/agent/crawls"
	"spoofwall/agent/input/follow"
	"spoofwall/agent/review/report"
	"spoofwall/agent/review/scan"
)

// view is how much of a report to show, and where its web page goes.
type view struct {
	top  int
	all  bool
	html string
}

func (v *view) flags(cmd *cobra.Command, top int) {
	cmd.Flags().IntVar(&v.top, "top", top, "show `N` rows of each table")
	cmd.Flags().BoolVar(&v.all, "all", false, "show every row")
	cmd.Flags().StringVar(&v.html, "html", "", "also write a web page to `FILE`")
	cmd.MarkFlagsMutuallyExclusive("top", "all")
}

// check refuses a bad view before the work begins. After it, a top of 0 means all.
func (v *view) check(inputs []string) error {
	if v.top < 1 {
		return usagef("--top must be 1 or more; --all shows every row")
	}
	if v.all {
		v.top = 0
	}
	page, err := os.Stat(v.html)
	if v.html == "-" || err == nil && !page.Mode().IsRegular() {
		return usagef("--html needs the name of a regular file, and %s is none", v.html)
	}
	if page == nil {
		return nil
	}
	for _, path := range inputs {
		if log, err := os.Stat(path); err == nil && os.SameFile(log, page) {
			return usagef("--html would overwrite the log %s; name another file", path)
		}
	}
	return nil
}

// writePage keeps the page from other users, since it holds visitors' addresses.
func (a *app) writePage(path string, page *report.Page) error {
	var html bytes.Buffer
	err := page.Render(&html)
	if err == nil {
		err = replaceFile(path, html.Bytes(), 0o640, renameio.WithStaticPermissions(0o640))
	}
	if err != nil {
		return fmt.Errorf("the page: %w", err)
	}
	a.warnf("wrote %s", path)
	return nil
}

func sizeOf(paths []string) (total int64) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	return total
}

func lookupStatus(examiner *scan.Examiner) string {
	answered, asked := examiner.Lookups()
	return fmt.Sprintf("%s of %s answered", report.Number(answered), report.Count(asked, "DNS lookup"))
}

func (a *app) scanCommand() *cobra.Command {
	var v siteView
	var robotsTxt bool
	cmd := &cobra.Command{
		Use:   "scan LOG...",
		Short: "Audit finished logs: who claimed to be a robot, and who lied",
		Long: `Scan reads access logs, verifies every client that claimed to be a robot, and
reports the traffic of each robot and site, the top impostors and what the rules
decide. It needs no privilege and bans nobody.

A LOG is a file, a glob, a directory or - for standard input, and may be
compressed. With --json or --csv it prints one record for each address and robot.` +
			exitCodes("the logs were read, even if some lines were not", "a log could not be read, or had no request or no User-Agent"),
		Example: `  spoofwall scan /var/log/nginx/access.log
  spoofwall scan /var/log/nginx --html report.html
  spoofwall scan /var/log/nginx --site shop.example.com --since 2d
  spoofwall scan --config new/spoofwall.yaml /var/log/nginx/access.log.1
  spoofwall scan --json access.log | jq -r 'select(.decision == "ban").ip'`,
		Args: needs("a log, a directory, or - for standard input"),
		RunE: func(cmd *cobra.Command, args []string) error { return a.scan(cmd.Context(), args, &v, robotsTxt) },
	}
	v.flags(cmd, 10)
	cmd.Flags().BoolVar(&robotsTxt, "robots-txt", false, "also show the robots.txt lines that would stop each robot that builds no index")
	a.formatFlag(cmd)
	return cmd
}

// expandLogs warns of the arguments that name no log, and goes on with the others.
func (a *app) expandLogs(args []string) (logs []string, whole bool) {
	logs, err := follow.Expand(args)
	if err == nil {
		return logs, true
	}
	var good []string
	for _, arg := range args {
		if _, err := follow.Expand([]string{arg}); err != nil {
			a.warnf("%v", err)
		} else {
			good = append(good, arg)
		}
	}
	logs, _ = follow.Expand(good)
	return logs, false
}

// ballast puts off garbage collections while it is kept. It is never touched, so it takes no memory itself.
func ballast() []byte { return make([]byte, 12<<20) }

// scanned is what some finished logs held.
type scanned struct {
	*scan.Report
	config *config.Config
	// whole is true if every log that was asked for could be read.
	whole bool
}

// useless is true with nothing to go on, when a report of no trouble would be a false comfort.
func (s scanned) useless() bool { return s.Total().Agents == 0 && !s.whole }

// scanLogs reads finished logs. A book, if there is one, gets their proven crawlers.
func (a *app) scanLogs(ctx context.Context, args []string, v *siteView, book *crawls.Book) (scanned, error) {
	defer runtime.KeepAlive(ballast())
	logs, whole := a.expandLogs(args)
	if err := v.check(logs, a.json); err != nil {
		return scanned{}, err
	} else if len(logs) == 0 {
		return scanned{}, exitError{code: exitFailed}
	}
	a.flags.Logs = logs
	examiner, err := a.examiner(ctx)
	if err != nil {
		return scanned{}, err
	}
	var consumed atomic.Int64
	total := sync.OnceValue(func() int64 { return sizeOf(logs) }) // Most scans end before any progress is shown.
	stop := report.Progress(a.stderr, func() string { return report.Reading(consumed.Load(), total()) + ", " + lookupStatus(examiner) })
	found, err := examiner.Scan(examiner.Config.Logs, scan.Options{Filter: v.filter, Crawls: book}, &consumed)
	stop()
	if err != nil {
		return scanned{}, err
	}
	return scanned{found, examiner.Config, whole && !slices.ContainsFunc(found.Files, (*scan.File).Failed)}, nil
}

// endScan says what could not be read, and returns the command's error.
func (a *app) endScan(logs scanned, err error) error {
	for _, f := range logs.Files {
		a.warnOf(f)
	}
	if err == nil && !logs.whole {
		return exitError{code: exitFailed}
	}
	return err
}

func (a *app) scan(ctx context.Context, args []string, v *siteView, robotsTxt bool) error {
	logs, err := a.scanLogs(ctx, args, v, nil)
	if err != nil {
		return err
	}
	scan := report.NewScan(logs.Report, time.Now())
	scan.Filter, scan.RobotsTxt = v.narrowing(), robotsTxt
	switch {
	case a.json:
		for _, e := range logs.Entries {
			a.printJSON(e.Record())
		}
	case v.csv:
		report.WriteScanCSV(a.out, scan)
	case !logs.useless():
		a.out.WriteScan(scan, v.top)
	}
	if a.json || v.csv {
		for _, note := range scan.Caveats() {
			a.warnf("%s", note)
		}
	}
	if v.html != "" && !logs.useless() {
		err = a.writePage(v.html, scan.Page())
	}
	return a.endScan(logs, err)
}

func (a *app) warnOf(f *scan.File) {
	if err := f.Flaw(); err != nil {
		a.warnf("%v", err)
	}
	if f.Unparsed > 0 {
		a.warnf("%s: skipped %s of %s: %v", f.Path, report.Number(f.Unparsed), report.Count(f.Lines, "line"), f.Cause)
		a.warnf("%s: the first of them: %s", f.Path, f.Sample)
	}
	if f.TooLong > 0 {
		a.warnf("%s: skipped %s longer than %d MiB", f.Path, report.Count(f.TooLong, "line"), follow.MaxLine>>20)
	}
}
