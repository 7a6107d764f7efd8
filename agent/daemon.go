// Package agent is the daemon: it wires the stages together, and owns their
// start, reload and stop.
package agent

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sync/errgroup"

	"spoofwall/agent/config"
	"spoofwall/agent/health"
	"spoofwall/agent/identity/ranges"
	"spoofwall/agent/input/follow"
	"spoofwall/agent/output/banfiles"
	"spoofwall/agent/output/console"
	"spoofwall/agent/output/denyfile"
	"spoofwall/agent/output/fleet"
	"spoofwall/agent/output/haproxymap"
	"spoofwall/agent/output/kernel"
	"spoofwall/agent/output/notices"
	"spoofwall/agent/serve/gate"
	"spoofwall/agent/setup"
	"spoofwall/firewall"
)

// firstDownloads is the longest that a first start holds its bans for the lists.
const firstDownloads = 5 * time.Second

// Options are what the command line gives the daemon.
type Options struct {
	Flags     config.Flags
	DryRun    bool
	FromStart bool
	Version   string
	Log       *slog.Logger
	// Records, if set, gets a copy of the ban log's lines.
	Records *console.Writer
	// Messages, if set, is where Log writes.
	Messages *console.Writer
	// Reloads asks for a reload with each value.
	Reloads <-chan os.Signal
}

// Daemon is a running spoofwall.
type Daemon struct {
	opts    Options
	started time.Time
	cleanup []func()

	board    health.Board
	pipeline *Pipeline
	lists    *ranges.Store
	sources  *sources
	follower *follow.Follower
	deny     *denyfile.Mirror
	fleet    *fleet.Member // nil on a server that stands alone
	gate     *gate.Gate    // nil if there is none
	notices  *notices.Notifier
	recipes  setup.Watch
	// outputs are the subscribers of the ledger.
	outputs []func(context.Context)
	servers []func(context.Context) error

	updating sync.Mutex // makes reloads and other updates take turns
}

// Run protects the server until ctx ends, or standard input does when it is
// the only log.
func Run(ctx context.Context, opts Options) error {
	cfg, err := config.Load(opts.Flags)
	if err != nil {
		return err
	}
	opts.DryRun = opts.DryRun || cfg.DryRun
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	d := &Daemon{opts: opts, started: time.Now()}
	defer d.close()
	collectEarly(true)
	if err := d.open(ctx, cfg); err != nil {
		return err
	}
	// A new log starts at its end. Unless that place is saved now, the start
	// after an early kill would choose a later one, and skip the lines between.
	d.checkpoint()

	// The outputs stop after all else, so that they see every record.
	outputsCtx, stopOutputs := context.WithCancel(context.WithoutCancel(ctx))
	var outputs sync.WaitGroup
	for _, output := range d.outputs {
		outputs.Go(func() { output(outputsCtx) })
	}
	err = d.work(ctx, stop)
	stopOutputs()
	d.pipeline.Checkpoint(d.follower.Positions(), true)
	outputs.Wait()
	if opts.DryRun || !cfg.Nftables {
		opts.Log.Info("stopped")
	} else {
		opts.Log.Info("stopped; the bans in force stay in nftables until they end")
	}
	return err
}

// work runs the stages and servers until ctx ends or one of them stops it.
func (d *Daemon) work(ctx context.Context, stop func()) error {
	tasks, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, stop)
	tasks.Go(func() error {
		defer stop()
		return d.read(ctx)
	})
	firstAttempt := make(chan struct{})
	for _, task := range []func(){
		d.pipeline.Run,
		func() { d.refreshLists(ctx, firstAttempt) },
		func() { d.becomeReady(ctx, firstAttempt) },
		func() { d.followChanges(ctx) },
		func() { d.watchHealth(ctx) },
		func() { d.watchOtherFirewalls(ctx) },
		func() { every(ctx, time.Second, d.checkpoint) },
	} {
		tasks.Go(func() error { task(); return nil })
	}
	for _, server := range d.servers {
		tasks.Go(func() error { return server(ctx) })
	}
	return tasks.Wait()
}

func (d *Daemon) checkpoint() { d.pipeline.Checkpoint(d.follower.Positions(), false) }

func (d *Daemon) onClose(fn func()) { d.cleanup = append(d.cleanup, fn) }

func (d *Daemon) close() {
	for _, fn := range slices.Backward(d.cleanup) {
		fn()
	}
}

// open gets hold of all that can be refused, and only then changes the kernel.
func (d *Daemon) open(ctx context.Context, cfg *config.Config) error {
	fw, err := d.openFirewall(cfg)
	if err != nil {
		return err
	}
	if err := checkNamedLogs(d.opts.Flags.Logs); err != nil {
		return err
	}
	place, err := d.claimPlace(cfg)
	if err != nil {
		return err
	}
	if cfg.DryRun && place.socket != "" {
		// The bans of an earlier run end too. Without the privilege, that run made none.
		_ = Stopped{cfg}.endEnforcement(!cfg.Nftables)
	}
	var filter kernel.Filter
	if fw != nil {
		if err := fw.Claim(); err != nil {
			return err
		}
		filter = fw
	}
	book, err := openLedger(place, d.opts.DryRun, &d.board, d.opts.Log)
	if err != nil {
		return err
	}
	d.onClose(book.Close)
	announcer := &console.Announcer{Entries: book.Entries(), Log: d.opts.Log, Board: &d.board, Records: d.opts.Records, Messages: d.opts.Messages}
	d.outputs = append(d.outputs, announcer.Run)
	d.openNotices(cfg, book)
	if err := d.listen(cfg, place); err != nil {
		return err
	}
	if cfg.Fleet.Redis != "" && !d.opts.DryRun {
		changes := book.LocalChanges()
		d.outputs = append(d.outputs, func(ctx context.Context) { d.fleet.Run(ctx, book, changes) })
		if d.fleet, err = fleet.New(cfg.Fleet.Settings(), &d.board, d.opts.Log); err != nil {
			return err
		}
	}
	d.lists = ranges.NewStore(ranges.Options{ReadDirs: []string{ListsDir(cfg.StateDir)}, SaveDir: ListsDir(place.dir), Log: d.opts.Log})
	d.lists.Want(cfg.Lists(), cfg.Offline)
	hostAddrs, err := config.HostAddrs()
	if err != nil {
		return fmt.Errorf("find this host's addresses: %w", err)
	}

	d.sources = newSources(d.opts.Log)
	d.follower, err = follow.New(follow.Options{Sources: d.sources.choose(cfg), FromStart: d.opts.FromStart,
		Saved: savedPositions(book), Open: d.sources.open, Log: d.opts.Log})
	if err != nil {
		return err
	}
	d.pipeline, err = NewPipeline(ctx, PipelineOptions{Inputs: Inputs{cfg, d.lists.Snapshot(), hostAddrs}, Ledger: book,
		CrawlsPath: crawlsPath(place.dir, d.opts.DryRun), DryRunCrawlsPath: crawlsPath(place.dir, true),
		Filter: filter, DryRun: d.opts.DryRun, Board: &d.board, Log: d.opts.Log})
	if err != nil {
		return err
	}
	d.sources.engine = d.pipeline
	d.deny = denyfile.New(book, &d.board)
	d.deny.Configure(d.denyFiles(cfg))
	d.outputs = append(d.outputs, d.deny.Run)
	if cfg.BanFiles != "" && !d.opts.DryRun {
		files, err := banfiles.New(cfg.BanFiles, book, &d.board)
		if err != nil {
			return err
		}
		d.outputs = append(d.outputs, files.Run)
	}
	if m := cfg.HAProxyMap; m.Socket != "" && !d.opts.DryRun {
		d.outputs = append(d.outputs, haproxymap.New(m.Socket, m.File, book, book.Changes(), &d.board).Run)
	}
	return nil
}

// openFirewall returns nil if this daemon drops no packets.
func (d *Daemon) openFirewall(cfg *config.Config) (*firewall.Firewall, error) {
	if !cfg.Nftables || d.opts.DryRun {
		return nil, nil
	}
	fw, err := firewall.Open()
	if err != nil {
		return nil, err
	}
	d.onClose(func() { fw.Close() })
	return fw, nil
}

func (d *Daemon) denyFiles(cfg *config.Config) []denyfile.File {
	if d.opts.DryRun {
		return nil
	}
	return cfg.MirroredFiles()
}

// read follows the logs. When standard input ends, the claims in it are seen
// through their first lookup.
func (d *Daemon) read(ctx context.Context) error {
	err := d.follower.Run(ctx)
	for err == nil && ctx.Err() == nil && d.checking() {
		time.Sleep(5 * time.Millisecond)
	}
	return err
}

func (d *Daemon) checking() bool {
	checking, _ := d.pipeline.Open()
	return checking > 0
}

// becomeReady lets claims be decided, once the lists of CDNs have had their chance.
func (d *Daemon) becomeReady(ctx context.Context, firstAttempt <-chan struct{}) {
	if d.lists.Untried() {
		select {
		case <-firstAttempt:
		case <-time.After(firstDownloads):
		case <-ctx.Done():
			return
		}
		d.takeUpLists()
	}
	d.pipeline.Start()
	select {
	case <-d.deny.Started():
	case <-time.After(firstDownloads): // A disk that hangs must not keep the service from starting.
	}
	cfg := d.pipeline.Config()
	message := "ready"
	if d.opts.DryRun {
		message = "ready (dry run: nobody is banned)"
	}
	d.opts.Log.Info(message, "logs", d.sources.describe(), "ports", cfg.Ports, "resolvers", cfg.ResolverAddrs(), "version", d.opts.Version)
	notify(systemd.SdNotifyReady)
	<-ctx.Done()
	notify(systemd.SdNotifyStopping)
}

// notify tells systemd, if it is there.
func notify(message string) { _, _ = systemd.SdNotify(false, message) }
