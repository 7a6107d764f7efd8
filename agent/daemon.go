// Package agent is the daemon: it wires the stages together, and owns their
// start, reload and stop.
package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"golang.org/x/sync/errgroup"

	"spoofwall/agent/config"
	"spoofwall/agent/engine"
	"spoofwall/agent/health"
	"spoofwall/agent/identity/ranges"
	"spoofwall/agent/input/follow"
	"spoofwall/agent/ledger/banlog"
	"spoofwall/agent/ledger/state"
	"spoofwall/agent/output/denyfile"
	"spoofwall/agent/output/fleet"
	"spoofwall/agent/record"
	"spoofwall/agent/serve"
	"spoofwall/agent/serve/control"
	"spoofwall/agent/serve/metrics"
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
	Records io.Writer
	// Reloads asks for a reload with each value.
	Reloads <-chan os.Signal
}

// Daemon is a running spoofwall.
type Daemon struct {
	opts    Options
	started time.Time
	cleanup []func()

	engine   *engine.Engine
	lists    *ranges.Store
	sources  *sources
	follower *follow.Follower
	deny     *denyfile.Mirror
	fleet    *fleet.Member // nil on a server that stands alone
	servers  []func(context.Context) error
	board    health.Board
	outbox   *Outbox

	// updating makes reloads and other updates take turns, and guards the rest.
	updating  sync.Mutex
	own       []netip.Addr
	reloadErr error

	frugal bool
}

// Run protects the server until ctx ends, or standard input does when it is
// the only log.
func Run(ctx context.Context, opts Options) error {
	cfg, err := config.Load(opts.Flags)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	d := &Daemon{opts: opts, started: time.Now(), outbox: NewOutbox()}
	defer d.close()
	d.beFrugal(true)
	if err := d.open(ctx, cfg); err != nil {
		return err
	}
	// A new log starts at its end. Unless that place is saved now, the start
	// after an early kill would choose a later one, and skip the lines between.
	d.engine.Checkpoint(d.follower.Positions(), false)

	tasks, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, stop)
	tasks.Go(func() error {
		defer stop()
		return d.read(ctx)
	})
	firstAttempt := make(chan struct{})
	background := []func(){
		d.engine.Run,
		func() { d.refreshLists(ctx, firstAttempt) },
		func() { d.becomeReady(ctx, firstAttempt) },
		func() { d.watch(ctx) },
		func() { d.deny.Run(ctx) },
	}
	if d.fleet != nil {
		background = append(background, func() { d.fleet.Run(ctx, d.engine, d.outbox) })
	}
	for _, task := range background {
		tasks.Go(func() error { task(); return nil })
	}
	for _, server := range d.servers {
		tasks.Go(func() error { return server(ctx) })
	}
	err = tasks.Wait()
	d.engine.Checkpoint(d.follower.Positions(), true)
	if opts.DryRun || !cfg.Nftables {
		opts.Log.Info("stopped")
	} else {
		opts.Log.Info("stopped; the bans in force stay in nftables until they end")
	}
	return err
}

func (d *Daemon) onClose(fn func()) { d.cleanup = append(d.cleanup, fn) }

func (d *Daemon) close() {
	for _, fn := range slices.Backward(d.cleanup) {
		fn()
	}
}

// open gets hold of all that can be refused, and only then changes the kernel.
func (d *Daemon) open(ctx context.Context, cfg *config.Config) error {
	kernel, err := d.openKernel(cfg)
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
	store, log, err := d.openFiles(place)
	if err != nil {
		return err
	}
	if err := d.listen(cfg, place); err != nil {
		return err
	}
	if cfg.Fleet.Redis != "" && !d.opts.DryRun {
		if d.fleet, err = fleet.New(cfg.Fleet.Settings(), &d.board, d.opts.Log); err != nil {
			return err
		}
	}
	d.lists = ranges.NewStore(ranges.Options{ReadDirs: []string{ListsDir(cfg.StateDir)}, SaveDir: ListsDir(place.dir), Log: d.opts.Log})
	d.lists.Want(cfg.Lists(), cfg.Offline)
	if d.own, err = config.OwnAddrs(); err != nil {
		return fmt.Errorf("find this host's addresses: %w", err)
	}

	d.sources = newSources(d.opts.Log)
	d.follower, err = follow.New(follow.Options{Sources: d.sources.choose(cfg), FromStart: d.opts.FromStart,
		Saved: engine.SavedPositions(store), Open: d.sources.open, Log: d.opts.Log})
	if err != nil {
		return err
	}
	d.engine, err = engine.New(ctx, engine.Options{Config: cfg, Lists: d.lists.Snapshot(), Own: d.own, State: store, BanLog: log,
		Kernel: kernel, DryRun: d.opts.DryRun, Log: d.opts.Log, OnRecord: d.onRecord})
	if err != nil {
		return err
	}
	d.sources.engine = d.engine
	d.deny = denyfile.New(d.engine, &d.board)
	d.deny.Configure(d.denyFiles(cfg))
	return nil
}

// openKernel returns nil if this daemon drops no packets.
func (d *Daemon) openKernel(cfg *config.Config) (kernel engine.Kernel, err error) {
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

func (d *Daemon) openFiles(at place) (*state.Store, *banlog.Writer, error) {
	store, err := state.Open(statePath(at.dir, d.opts.DryRun))
	if err != nil {
		return nil, nil, err
	}
	d.onClose(store.Close)
	log, err := banlog.Open(at.banLog)
	d.onClose(log.Close)
	if errors.Is(err, syscall.ENOSPC) {
		err = nil // Existing bans can be enforced and lifted all the same.
	}
	return store, log, err
}

func (d *Daemon) listen(cfg *config.Config, at place) error {
	if at.socket != "" {
		switch listener, err := control.Listen(at.socket); {
		case errors.Is(err, syscall.ENOSPC):
			d.opts.Log.Warn("commands cannot reach this daemon until it is restarted", "error", err)
		case err != nil:
			return err
		default:
			d.onClose(func() { listener.Close() })
			d.servers = append(d.servers, func(ctx context.Context) error {
				return serve.Run(ctx, listener, control.Handler(d), serve.ControlLimits)
			})
		}
	}
	if cfg.Metrics != "" && at.socket != "" {
		listener, err := net.Listen("tcp", cfg.Metrics)
		if err != nil {
			return fmt.Errorf("serve metrics: %w; choose another address under metrics", err)
		}
		d.onClose(func() { listener.Close() })
		d.servers = append(d.servers, func(ctx context.Context) error {
			return serve.Run(ctx, listener, metrics.Handler(d.Status), serve.MetricsLimits)
		})
	}
	return nil
}

func (d *Daemon) denyFiles(cfg *config.Config) []denyfile.File {
	if d.opts.DryRun {
		return nil
	}
	return cfg.MirroredFiles()
}

func (d *Daemon) onRecord(r *record.Record, line []byte) {
	if d.opts.Records != nil {
		_, _ = d.opts.Records.Write(line) // The ban log has it.
	}
	if d.fleet != nil && r.Origin == "" && (r.Event == record.BanEvent || r.Event == record.UnbanEvent) {
		d.outbox.Publish(line)
	}
}

// read follows the logs. When standard input ends, the claims in it are seen
// through their first lookup.
func (d *Daemon) read(ctx context.Context) error {
	err := d.follower.Run(ctx)
	for err == nil && ctx.Err() == nil && d.engine.Busy() {
		time.Sleep(5 * time.Millisecond)
	}
	return err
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
		d.refresh()
	}
	<-d.deny.Started()
	d.engine.Start()
	cfg := d.engine.Config()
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
