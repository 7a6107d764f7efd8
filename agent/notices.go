package agent

import (
	"time"

	"spoofwall/agent/config"
	"spoofwall/agent/health"
	"spoofwall/agent/ledger"
	"spoofwall/agent/output/notices"
)

var receiversNotRead = health.Warning{Name: "receivers not read", Minor: true, Notify: true,
	Remedy: `mend the file, try it with "spoofwall check", and reload`}

// openNotices subscribes the notifier to the ledger.
func (d *Daemon) openNotices(cfg *config.Config, book *ledger.Ledger) {
	d.notices = notices.New(notices.Options{Ledger: book, Board: &d.board, Send: notices.Send,
		Crawlers: func(since time.Time) []string { return d.pipeline.CrawlerReport(since).Digest() }})
	d.configureNotices(cfg)
	d.outputs = append(d.outputs, d.notices.Run)
}

// configureNotices reads the receivers. A bad one must not cost the server its
// protection, so it only raises a warning.
func (d *Daemon) configureNotices(cfg *config.Config) {
	if d.opts.DryRun && !cfg.DryRun {
		return // A trial by hand alarms nobody.
	}
	receivers, err := cfg.Receivers()
	d.board.Report(receiversNotRead, err)
	titles := map[string]string{}
	for _, rule := range cfg.Rules.Rules {
		titles[rule.Operator] = rule.Name()
	}
	d.notices.Configure(notices.Settings{Receivers: receivers, Incomplete: err != nil, Digest: cfg.NotifyDigest, Titles: titles})
}
