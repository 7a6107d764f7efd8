package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"spoofwall/agent"
	"spoofwall/agent/crawls"
	"spoofwall/agent/record"
	"spoofwall/agent/review/history"
	"spoofwall/agent/review/report"
)

// siteView is a view of requests that can be narrowed to sites and a time.
type siteView struct {
	view
	filter crawls.Filter
	since  string
	csv    bool
}

func (v *siteView) flags(cmd *cobra.Command, top int) {
	cmd.Flags().StringSliceVar(&v.filter.Sites, "site", nil, `only these `+"`SITES`"+`: names, patterns such as "*.example.com", or names of logs`)
	cmd.Flags().StringVar(&v.since, "since", "", "only from `WHEN`: a date, a date and time, or an age such as 2d")
	cmd.Flags().BoolVar(&v.csv, "csv", false, "print CSV")
	v.view.flags(cmd, top)
}

func (v *siteView) check(inputs []string, json bool) (err error) {
	if v.csv && json {
		return usagef("choose one of --csv and --json")
	}
	v.filter.Since, err = history.ParseSince(v.since, time.Now())
	if err != nil {
		return usagef("--since: %w", err)
	}
	for i, site := range v.filter.Sites {
		v.filter.Sites[i], err = record.SitePattern(site)
		if err != nil {
			return usagef("--site: %w", err)
		}
	}
	return v.view.check(inputs)
}

// narrowing words the filter's flags.
func (v *siteView) narrowing() string {
	var words []string
	if len(v.filter.Sites) > 0 {
		words = append(words, "--site", strings.Join(v.filter.Sites, ","))
	}
	if v.since != "" {
		words = append(words, "--since", v.since)
	}
	return strings.Join(words, " ")
}

func (a *app) crawlersCommand() *cobra.Command {
	var v siteView
	cmd := &cobra.Command{
		Use:   "crawlers [LOG...]",
		Short: "Show which sites turn real crawlers away",
		Long: `Crawlers shows what each site has answered to each proven crawler, worst first.
Impostors are left out, since they are meant to be refused.

With no LOG it shows the last 30 days as the daemon has counted them, also when
that is stopped. With finished logs it verifies their claims, as scan does.` +
			exitCodes("the counts were shown, even if a site needs attention", "a log or the saved counts could not be read", "the daemon is not running, and has saved no counts"),
		Example: `  sudo spoofwall crawlers
  sudo spoofwall crawlers --site shop.example.com --since 2d
  sudo spoofwall crawlers --html crawlers.html
  spoofwall crawlers --csv /var/log/nginx`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return a.crawlersOfLogs(cmd.Context(), args, &v)
			}
			return a.crawlersOfDaemon(cmd.Context(), &v)
		},
	}
	v.flags(cmd, 20)
	a.formatFlag(cmd)
	return cmd
}

func (a *app) crawlersOfDaemon(ctx context.Context, v *siteView) error {
	if err := v.check(nil, a.json); err != nil {
		return err
	}
	cfg := a.paths()
	book, running, damage := agent.FetchCrawls(ctx, cfg)
	if book == nil {
		return damage
	}
	if !running {
		a.warnf("the daemon is not running; these are the counts that it saved")
	}
	book.Expire(time.Now())
	found := book.Report(v.filter, cfg.Concern(), time.Now())
	if damage != nil && len(found.Rows) == 0 {
		return damage
	}
	if err := a.showCrawlers(found, v); err != nil {
		return err
	}
	return damage
}

func (a *app) crawlersOfLogs(ctx context.Context, args []string, v *siteView) error {
	book := new(crawls.Book)
	logs, err := a.scanLogs(ctx, args, v, book)
	if err != nil {
		return err
	}
	for _, note := range report.NewScan(logs.Report, time.Now()).Caveats() {
		a.warnf("%s", note)
	}
	if !logs.useless() {
		// The scan has left out the requests before --since, to the second.
		err = a.showCrawlers(book.Report(crawls.Filter{}, logs.config.Concern(), logs.End(time.Now())), v)
	}
	return a.endScan(logs, err)
}

func (a *app) showCrawlers(found *crawls.Report, v *siteView) error {
	switch {
	case a.json:
		for _, row := range found.Rows {
			a.printJSON(report.NewCrawlerRow(row))
		}
	case v.csv:
		report.WriteCrawlersCSV(a.out, found)
	default:
		a.out.WriteCrawlers(found, v.top)
	}
	if len(found.Rows) == 0 && v.narrowing() != "" {
		a.warnf("nothing matches %s", v.narrowing())
	}
	if v.html == "" {
		return nil
	}
	return a.writePage(v.html, report.CrawlersPage(found, v.narrowing(), time.Now()))
}
