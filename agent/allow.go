package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"spoofwall/agent/ledger/state"
	"spoofwall/agent/record"
	"spoofwall/agent/serve/control"
)

// Allow changes the allow list and lifts the bans that it covers, or with an
// empty request returns it.
func (d *Daemon) Allow(_ context.Context, req control.AllowRequest) ([]control.Allowance, error) {
	if !req.Changes() {
		return d.pipeline.Config().Allowed(time.Now()), nil
	}
	d.updating.Lock()
	defer d.updating.Unlock()
	cfg, err := d.pipeline.Config().ChangeAllowances(req, time.Now())
	if err != nil {
		return nil, err
	}
	d.pipeline.Update(func(in *Inputs) { in.Config = cfg })
	for _, a := range req.Add {
		d.opts.Log.Info("allowed "+record.Subject(a.Target), "note", a.Note)
	}
	for _, target := range req.Remove {
		d.opts.Log.Info("no longer allowed: " + record.Subject(target))
	}
	if err := d.pipeline.AwaitKernel(kernelPatience); err != nil {
		return nil, fmt.Errorf("the change is saved, but nftables has not followed yet: %w", err)
	}
	return nil, nil
}

// Allow does the same with no daemon, whose bans are still in the kernel.
func (s Stopped) Allow(ctx context.Context, req control.AllowRequest, log *slog.Logger) ([]control.Allowance, error) {
	if !req.Changes() {
		if _, err := os.ReadDir(s.Config.StateDir); errors.Is(err, fs.ErrPermission) {
			return nil, fmt.Errorf("%w; run with sudo, or join the group spoofwall", err)
		}
		return s.Config.Allowed(time.Now()), nil
	}
	lock, err := state.Lock(s.Config.StateDir)
	if err != nil {
		return nil, err
	}
	_, err = s.Config.ChangeAllowances(req, time.Now())
	lock.Close()
	for i := 0; i < len(req.Add) && err == nil; i++ {
		_, err = s.Unban(ctx, control.UnbanRequest{Target: req.Add[i].Target}, log)
	}
	return nil, err
}
