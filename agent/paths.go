package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"spoofwall/agent/config"
	"spoofwall/agent/ledger/state"
	"spoofwall/agent/serve/control"
)

// ListsDir is where the last good lists are kept in a state directory.
func ListsDir(stateDir string) string { return filepath.Join(stateDir, "lists") }

// statePath keeps a dry run's offsets apart, so that a real run after it still
// sees every line.
func statePath(stateDir string, dryRun bool) string {
	if dryRun {
		return filepath.Join(stateDir, "dry-run.state")
	}
	return filepath.Join(stateDir, "state")
}

// place is where one daemon keeps its files.
type place struct{ dir, banLog, socket string }

// claimPlace locks the state directory. A dry run uses one only if it was named
// and is free; otherwise it works in a temporary one, and takes no commands.
func (d *Daemon) claimPlace(cfg *config.Config) (place, error) {
	named := cfg.StateDir != config.DefaultStateDir
	if !d.opts.DryRun || named && !isRunning(cfg) {
		lock, err := state.Lock(cfg.StateDir)
		if err == nil {
			d.onClose(func() { lock.Close() })
		}
		if !d.opts.DryRun || !errors.Is(err, state.ErrLocked) {
			return place{cfg.StateDir, cfg.BanLog, cfg.ControlSocket}, err
		}
	}
	if named {
		d.opts.Log.Warn("another spoofwall is running on the state directory, so this dry run keeps nothing", "dir", cfg.StateDir)
	}
	dir, err := os.MkdirTemp("", "spoofwall-dry-run-")
	d.onClose(func() { os.RemoveAll(dir) })
	return place{dir: dir, banLog: filepath.Join(dir, "bans.jsonl")}, err
}

func isRunning(cfg *config.Config) bool {
	_, err := control.Client{Path: cfg.ControlSocket}.Status(context.Background())
	return !errors.Is(err, control.ErrNotRunning)
}
