package agent

import (
	"context"
	"slices"
	"strings"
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
	every(ctx, 2*time.Second, func() { d.lists.Refresh(ctx, false) })
}

// followChanges takes up reloads, new lists, and changes of the host and its web servers.
func (d *Daemon) followChanges(ctx context.Context) {
	defer d.sources.edits.Close()
	for often, seldom := time.Tick(time.Second), time.Tick(5*time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-d.opts.Reloads:
			_ = d.Reload() // It logs its own error.
		case <-d.lists.Changed():
			time.Sleep(20 * time.Millisecond) // Downloads end in bunches.
			d.takeUpLists()
		case <-d.sources.edits.Changed():
			d.findLogs(false)
		case <-often:
			d.findLogs(false)
		case <-seldom:
			d.takeUpHost()
			d.findLogs(true)
		}
	}
}

// watchHealth logs the warnings as they come and go, and tells systemd that the daemon lives.
func (d *Daemon) watchHealth(ctx context.Context) {
	var warnings []health.Warning
	var heap tidier
	every(ctx, time.Second, func() {
		warnings = d.logChanges(warnings, d.warnings())
		d.notices.Observe(warnings)
		// This has been through the locks of the cases and the ledger, so neither is stuck.
		notify(systemd.SdNotifyWatchdog)
		heap.tidyIfQuiet()
		collectEarly(d.pipeline.Ledger.Size() > manyBans)
	})
}

// logChanges logs each warning when it comes and when it goes.
func (d *Daemon) logChanges(before, now []health.Warning) []health.Warning {
	among := func(list []health.Warning, w health.Warning) bool {
		return slices.ContainsFunc(list, func(other health.Warning) bool { return other.Name == w.Name && other.Subject == w.Subject })
	}
	for i, w := range now {
		if !among(before, w) && !among(now[:i], w) {
			d.opts.Log.Warn(w.Name+": "+w.Detail, "remedy", w.Remedy)
		}
	}
	for i, w := range before {
		if !among(now, w) && !among(before[:i], w) {
			d.opts.Log.Info(strings.TrimSuffix("no longer a problem: "+w.Name+": "+w.Subject, ": "))
		}
	}
	return now
}

// takeUpLists puts the lists as they are now in force.
func (d *Daemon) takeUpLists() {
	d.pipeline.Update(func(in *Inputs) { in.Lists = d.lists.Snapshot() })
}

// takeUpHost does that for what changes on the host without a reload: its
// addresses and resolvers.
func (d *Daemon) takeUpHost() {
	d.updating.Lock()
	defer d.updating.Unlock()
	in := d.pipeline.current.Load()
	cfg := in.Config.WithSystemResolvers()
	if hostAddrs, err := config.HostAddrs(); err == nil && (cfg != in.Config || !slices.Equal(hostAddrs, in.HostAddrs)) {
		d.pipeline.Update(func(in *Inputs) { in.Config, in.HostAddrs = cfg, hostAddrs })
	}
}
