package agent

import (
	"context"
	"io"
	"net/netip"
	"slices"
	"time"

	"spoofwall/agent/health"
	"spoofwall/agent/record"
	"spoofwall/agent/serve/control"
)

// Status describes the daemon's health.
func (d *Daemon) Status() control.Status {
	s := control.Status{Version: d.opts.Version, Started: record.Stamp(d.started), DryRun: d.opts.DryRun,
		Warnings: d.warnings(), Sources: d.sources.figures(d.follower.Status())}
	s.Healthy = !slices.ContainsFunc(s.Warnings, func(w health.Warning) bool { return !w.Minor })
	d.engine.Figures(&s)
	if d.fleet != nil {
		s.Fleet = new(control.Fleet(d.fleet.Status()))
	}
	return s
}

func (d *Daemon) warnings() []health.Warning {
	warnings := append([]health.Warning{}, d.engine.Warnings()...)
	if d.engine.Config().ReadLogs {
		warnings = append(warnings, d.sources.warnings(d.follower.Status())...)
	}
	warnings = append(warnings, d.board.Warnings()...)
	d.updating.Lock()
	defer d.updating.Unlock()
	if d.reloadErr != nil {
		warnings = append(warnings, health.Warning{Name: "reload failed", Detail: d.reloadErr.Error(), Remedy: "mend the file, and reload again"})
	}
	return warnings
}

// Bans writes the record of each ban in force.
func (d *Daemon) Bans(w io.Writer) error { return d.engine.WriteBans(w) }

// Ban makes a ban by hand.
func (d *Daemon) Ban(ctx context.Context, req control.BanRequest) (record.Record, error) {
	return d.engine.Ban(ctx, req)
}

// Unban lifts bans by hand.
func (d *Daemon) Unban(req control.UnbanRequest) ([]netip.Prefix, error) { return d.engine.Unban(req) }

// Lists describes the lists, after downloading them all if update is set.
func (d *Daemon) Lists(ctx context.Context, update bool) ([]control.List, error) {
	cfg := d.engine.Config()
	if update {
		d.lists.Refresh(ctx, true)
		d.refresh()
	}
	return cfg.ListStatus(d.lists.Snapshot(), time.Now()), nil
}
