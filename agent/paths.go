package agent

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"spoofwall/agent/config"
	"spoofwall/agent/health"
	"spoofwall/agent/input/follow"
	"spoofwall/agent/ledger"
	"spoofwall/agent/ledger/state"
	"spoofwall/agent/review/history"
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
// or the configuration asks for the dry run, and is free; otherwise it works in a temporary one, and takes no commands.
func (d *Daemon) claimPlace(cfg *config.Config) (place, error) {
	named := cfg.StateDir != config.DefaultStateDir || cfg.DryRun && unix.Access(cfg.StateDir, unix.W_OK) == nil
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

func openLedger(at place, dryRun bool, board *health.Board, log *slog.Logger) (*ledger.Ledger, error) {
	return ledger.Open(ledger.Options{StatePath: statePath(at.dir, dryRun), BanLogPath: at.banLog, Copies: banLogCopies(at.banLog),
		DryRun: dryRun, Board: board, Log: log})
}

// banLogCopies are the rotated copies of the ban log at a path.
type banLogCopies string

func (c banLogCopies) Paths() []string {
	paths, _ := history.Files(string(c)) // With no copies there is nothing to recover from.
	return slices.DeleteFunc(paths, func(path string) bool { return path == string(c) })
}

func (banLogCopies) Read(path string, each func(line []byte)) error {
	reader, err := follow.OpenFinished(path)
	if err != nil {
		return err
	}
	defer reader.Close()
	for buf := make([]byte, follow.BlockSize); err == nil; {
		var block []byte
		block, err = reader.Next(buf)
		for line := range bytes.Lines(block) {
			each(line)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
