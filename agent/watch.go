package agent

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"spoofwall/agent/config"
	"spoofwall/agent/health"
)

// manyBans is where the bans become most of the heap.
const manyBans = 100_000

// refreshLists downloads what is due, and closes firstAttempt after the first round.
func (d *Daemon) refreshLists(ctx context.Context, firstAttempt chan<- struct{}) {
	d.lists.Refresh(ctx, false)
	close(firstAttempt)
	for ticker := time.Tick(2 * time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker:
			d.lists.Refresh(ctx, false)
		}
	}
}

// watch does the daemon's slow, regular work.
func (d *Daemon) watch(ctx context.Context) {
	var warnings []health.Warning
	ticker := time.Tick(time.Second)
	defer d.sources.edits.Close()
	for ticks, untidy := 0, true; ; {
		select {
		case <-ctx.Done():
			return
		case <-d.opts.Reloads:
			_ = d.Reload() // It logs its own error.
			untidy = true
		case <-d.lists.Changed():
			time.Sleep(20 * time.Millisecond) // Downloads end in bunches.
			d.refresh()
			untidy = true
		case <-d.sources.edits.Changed():
			d.findLogs(false)
		case <-ticker:
			d.engine.Checkpoint(d.follower.Positions(), false)
			warnings = d.logChanges(warnings, d.warnings())
			// This has been through the engine's lock, so the daemon is not stuck.
			notify(systemd.SdNotifyWatchdog)
			if ticks++; ticks%5 == 0 {
				d.lookAround()
			}
			d.findLogs(ticks%5 == 0)
			d.tuneMemory(untidy)
			untidy = false
		}
	}
}

// tuneMemory hands back what loading left behind.
func (d *Daemon) tuneMemory(untidy bool) {
	if untidy {
		debug.FreeOSMemory()
	}
	d.beFrugal(d.engine.Size() > manyBans)
}

// beFrugal makes the collector run sooner, for while the state loads and while
// there are many bans. They hold no pointers, so that costs little, and the heap
// would otherwise grow to twice their size.
func (d *Daemon) beFrugal(frugal bool) {
	if frugal != d.frugal && os.Getenv("GOGC") == "" {
		percent := 100
		if d.frugal = frugal; frugal {
			percent = 25
		}
		debug.SetGCPercent(percent)
	}
}

// logChanges logs each warning when it comes and when it goes.
func (d *Daemon) logChanges(before, now []health.Warning) []health.Warning {
	among := func(list []health.Warning, w health.Warning) bool {
		return slices.ContainsFunc(list, func(other health.Warning) bool { return other.Name == w.Name })
	}
	for i, w := range now {
		if !among(before, w) && !among(now[:i], w) {
			d.opts.Log.Warn(w.Name+": "+w.Detail, "remedy", w.Remedy)
		}
	}
	for i, w := range before {
		if !among(now, w) && !among(before[:i], w) {
			d.opts.Log.Info("no longer a problem: " + w.Name)
		}
	}
	return now
}

// refresh puts the lists as they are now in force.
func (d *Daemon) refresh() {
	d.updating.Lock()
	defer d.updating.Unlock()
	d.engine.Update(d.engine.Config(), d.lists.Snapshot(), d.own)
}

// lookAround takes up what changes without a reload: the host's addresses and
// resolvers.
func (d *Daemon) lookAround() {
	d.updating.Lock()
	defer d.updating.Unlock()
	cfg := d.engine.Config()
	next := cfg.WithSystemResolvers()
	if own, err := config.OwnAddrs(); err == nil && (next != cfg || !slices.Equal(own, d.own)) {
		d.own = own
		d.engine.Update(next, d.lists.Snapshot(), own)
	}
}

// Reload reads the configuration and rules again, and applies all or nothing.
func (d *Daemon) Reload() error {
	d.updating.Lock()
	defer d.updating.Unlock()
	cfg, err := config.Load(d.opts.Flags)
	if err == nil {
		err = d.engine.Config().NeedsRestart(cfg)
	}
	if d.reloadErr = err; err != nil {
		d.opts.Log.Error("reload failed, and the running rules stay in force", "error", err)
		return fmt.Errorf("reload failed, and the running rules stay in force: %w", err)
	}
	d.lists.Want(cfg.Lists(), cfg.Offline)
	d.engine.Update(cfg, d.lists.Snapshot(), d.own)
	d.follower.Update(d.sources.choose(cfg))
	d.deny.Configure(d.denyFiles(cfg))
	if d.fleet != nil {
		d.fleet.SetMaxBan(cfg.Fleet.MaxBan)
	}
	d.opts.Log.Info("reloaded", "logs", d.sources.describe(), "ports", cfg.Ports)
	return nil
}
