package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"time"

	"spoofwall/agent/config"
	"spoofwall/agent/crawls"
	"spoofwall/agent/health"
	"spoofwall/agent/serve/control"
	"spoofwall/agent/serve/metrics"
)

// crawlsPath keeps a dry run's counts apart, as its offsets are.
func crawlsPath(stateDir string, dryRun bool) string {
	if dryRun {
		return filepath.Join(stateDir, "dry-run.crawls")
	}
	return filepath.Join(stateDir, "crawls")
}

// CrawlerReport adds up the requests of proven crawlers since some time.
func (p *Pipeline) CrawlerReport(since time.Time) *crawls.Report {
	now, _ := p.Ledger.Now()
	return p.crawls.Report(crawls.Filter{Since: since}, p.Config().Concern(), now)
}

// CrawlerDigest words that report as the lines of a digest.
func (p *Pipeline) CrawlerDigest(since time.Time) []string { return p.CrawlerReport(since).Digest() }

func (p *Pipeline) crawlerWarnings() []health.Warning {
	now, _ := p.Ledger.Now()
	return crawls.Warnings(p.crawls.Problems(p.Config().Concern(), now))
}

// Crawls writes the crawlers' counts, for crawls.Read.
func (d *Daemon) Crawls(w io.Writer) error {
	d.pipeline.CountReleased()
	return d.pipeline.crawls.Write(w)
}

// FetchCrawls gets the crawlers' counts from the daemon, or from its file if it
// is stopped. With a damaged file it returns both a book and an error.
func FetchCrawls(ctx context.Context, cfg *config.Config) (book *crawls.Book, running bool, err error) {
	var saved bytes.Buffer
	err = control.Client{Path: cfg.ControlSocket}.Crawls(ctx, &saved)
	if err == nil {
		book, err = crawls.Read(&saved)
		return book, true, err
	}
	if !errors.Is(err, control.ErrNotRunning) {
		return nil, false, err
	}
	path := crawlsPath(cfg.StateDir, cfg.DryRun)
	book, err = crawls.Load(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, false, fmt.Errorf("%w, and has saved no counts in %s; start it, or name the logs to read", control.ErrNotRunning, cfg.StateDir)
	case errors.Is(err, fs.ErrPermission):
		return nil, false, fmt.Errorf("%s: %w; run with sudo, or join the group spoofwall", path, fs.ErrPermission)
	}
	return book, false, err
}

// crawlerMetrics gives the counts the shape that the metrics need.
func (d *Daemon) crawlerMetrics() (m metrics.Crawlers) {
	byOutcome := func(counts crawls.Counts) metrics.Outcomes {
		outcomes := metrics.Outcomes{}
		for outcome, n := range counts {
			outcomes[crawls.Outcome(outcome).String()] = n
		}
		return outcomes
	}
	for robot, counts := range d.pipeline.crawls.Totals() {
		m.Robots = append(m.Robots, metrics.Robot{Operator: robot.Operator, Name: robot.Name, Requests: byOutcome(counts)})
	}
	report := d.pipeline.CrawlerReport(time.Now().Add(-24 * time.Hour))
	shown := report.Sites[:min(len(report.Sites), metrics.MaxSites)]
	m.SitesLeftOut = len(report.Sites) - len(shown)
	for _, s := range shown {
		site := metrics.Site{Name: s.Name, LastDay: byOutcome(s.Counts)}
		for _, row := range s.Rows {
			for _, p := range row.Problems {
				site.Problems = append(site.Problems, metrics.Problem{Name: p.Kind.String(), Robot: p.Robot})
			}
		}
		m.Sites = append(m.Sites, site)
	}
	return m
}
