package cli

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"spoofwall/agent"
	"spoofwall/agent/config"
	"spoofwall/agent/identity/ranges"
	"spoofwall/agent/review/scan"
	"spoofwall/agent/serve/control"
)

// downloadsWithin is how long a command waits for lists before it goes on without.
const downloadsWithin = 10 * time.Second

// paths returns the configuration for a command that needs only its paths, and
// so must work while a file has a mistake.
func (a *app) paths() *config.Config {
	cfg, err := config.Load(a.flags)
	if err != nil {
		a.warnf("%v", err)
	}
	return cfg
}

// listStore uses the daemon's saved lists where it can read them. What it
// downloads goes to the user's cache, unless it is for the daemon or a state
// directory was named.
func (a *app) listStore(cfg *config.Config, forDaemon bool) *ranges.Store {
	opts := ranges.Options{ReadDirs: []string{agent.ListsDir(cfg.StateDir)}, Log: slog.New(slog.DiscardHandler)}
	if forDaemon || cfg.StateDir != config.DefaultStateDir {
		opts.SaveDir = opts.ReadDirs[0]
	} else if cache, err := os.UserCacheDir(); err == nil {
		opts.SaveDir = filepath.Join(cache, "spoofwall")
		opts.ReadDirs = append(opts.ReadDirs, opts.SaveDir)
	}
	store := ranges.NewStore(opts)
	store.Want(cfg.Lists(), cfg.Offline)
	return store
}

func refresh(ctx context.Context, store *ranges.Store, all bool) ranges.Snapshot {
	ctx, cancel := context.WithTimeout(ctx, downloadsWithin)
	defer cancel()
	store.Refresh(ctx, all)
	return store.Snapshot()
}

// askWebServers gives the logs on the command line what their servers say of them.
func (a *app) askWebServers(cfg *config.Config) {
	if !slices.ContainsFunc(a.flags.Logs, func(path string) bool { return path != "-" }) {
		return
	}
	survey := cfg.Survey(nil, true)
	undescribed, told := false, map[config.Doubt]bool{}
	survey.DescribeAll(cfg.Logs)
	for _, log := range cfg.Logs {
		undescribed = undescribed || len(log.Writers) == 0
		if log.Doubt != nil && !told[*log.Doubt] {
			told[*log.Doubt] = true
			a.warnf("%s can ban nobody: %s; %s", log.Path, log.Doubt.Cause, log.Doubt.Remedy)
		}
	}
	for _, server := range survey.Servers {
		if undescribed && len(server.Problems) > 0 {
			a.warnf("going on without all of %s's configuration: %v", server.Kind, server.Problems[0])
		}
	}
}

// examiner loads the configuration, lists and evidence for scan, verify and explain. The
// configuration's Logs are those in a.flags.Logs, each with its format.
func (a *app) examiner(ctx context.Context) (*scan.Examiner, error) {
	cfg, err := config.Load(a.flags)
	if err != nil {
		return nil, err
	}
	a.askWebServers(cfg)
	lists := refresh(ctx, a.listStore(cfg, false), false)
	failed := slices.DeleteFunc(cfg.ListStatus(lists, time.Now()), func(l control.List) bool { return l.Fresh || l.Error == "" })
	if len(failed) > 0 {
		a.warnf("going on without %d of the lists, such as %s (%s); --offline skips downloads", len(failed), failed[0].URL, failed[0].Error)
	}
	examiner, err := scan.New(ctx, cfg, lists, nil)
	if err != nil {
		return nil, err
	}
	evidence, err := agent.SavedEvidence(cfg)
	if errors.Is(err, fs.ErrPermission) {
		a.warnf("the state in %s is closed to you, so the daemon may know more, and spare an address that is dropped here; run with sudo to use it", cfg.StateDir)
	} else if err != nil {
		a.warnf("the daemon may know more, since its state cannot be read: %v", err)
	}
	examiner.Recall(evidence)
	return examiner, nil
}
