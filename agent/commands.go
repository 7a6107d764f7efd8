package agent

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"time"

	"spoofwall/agent/config"
	"spoofwall/agent/health"
	"spoofwall/agent/record"
	"spoofwall/agent/serve/control"
)

var reloadFails = health.Warning{Name: "reload failed", Remedy: "mend the file, and reload again"}

// Bans writes the record of each ban in force.
func (d *Daemon) Bans(w io.Writer) error {
	err := d.pipeline.Ledger.WriteBans(w)
	_ = d.pipeline.AwaitKernel(time.Second) // What was listed is dropped by now, or a warning says why not.
	return err
}

// Ban makes a ban by hand.
func (d *Daemon) Ban(ctx context.Context, req control.BanRequest) (record.Record, error) {
	return d.pipeline.Ban(ctx, req)
}

// Unban lifts bans by hand.
func (d *Daemon) Unban(req control.UnbanRequest) ([]netip.Prefix, error) {
	return d.pipeline.Unban(req)
}

// Lists describes the lists, after downloading them all if update is set.
func (d *Daemon) Lists(ctx context.Context, update bool) ([]control.List, error) {
	if update {
		d.lists.Refresh(ctx, true)
		d.takeUpLists()
		_ = d.pipeline.AwaitKernel(kernelPatience) // A warning says if it is behind.
	}
	return d.pipeline.Config().ListStatus(d.lists.Snapshot(), time.Now()), nil
}

// Reload reads the configuration and rules again, and applies all or nothing.
func (d *Daemon) Reload() error {
	d.updating.Lock()
	defer d.updating.Unlock()
	cfg, err := config.Load(d.opts.Flags)
	if err == nil {
		err = d.pipeline.Config().NeedsRestart(cfg)
	}
	d.board.Report(reloadFails, err)
	if err != nil {
		d.opts.Log.Error("reload failed, and the running rules stay in force", "error", err)
		return fmt.Errorf("reload failed, and the running rules stay in force: %w", err)
	}
	d.lists.Want(cfg.Lists(), cfg.Offline)
	d.pipeline.Update(func(in *Inputs) { in.Config, in.Lists = cfg, d.lists.Snapshot() })
	d.follower.Update(d.sources.choose(cfg))
	d.deny.Configure(d.denyFiles(cfg))
	d.configureNotices(cfg)
	if d.fleet != nil {
		d.fleet.SetMaxBan(cfg.Fleet.MaxBan)
	}
	_ = d.pipeline.AwaitKernel(kernelPatience) // A warning says if it is behind.
	d.opts.Log.Info("reloaded", "logs", d.sources.describe(), "ports", cfg.Ports)
	return nil
}
