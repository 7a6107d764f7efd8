package agent

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"sync"
	"time"

	"spoofwall/agent/config"
	"spoofwall/agent/engine"
	"spoofwall/agent/identity/ranges"
	"spoofwall/agent/ledger/state"
	"spoofwall/agent/output/denyfile"
	"spoofwall/agent/serve/control"
	"spoofwall/firewall"
)

// Stopped does the commands that make sense while no daemon runs. Bans stay in
// the kernel then, so an admin must still be able to see and lift them.
type Stopped struct{ Config *config.Config }

// Bans writes the record of each ban in force. The damage is what is wrong with
// the state, if it could be read only in part.
func (s Stopped) Bans(w io.Writer) (damage, err error) {
	store, err := state.Read(statePath(s.Config.StateDir, false))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer store.Close()
	now := time.Now()
	return store.Damage, engine.WriteRecords(w, store, new(sync.Mutex), func(ban state.Ban) bool { return ban.Active(now) })
}

// Unban lifts bans through the same code as the daemon would.
func (s Stopped) Unban(ctx context.Context, req control.UnbanRequest, log *slog.Logger) ([]netip.Prefix, error) {
	cfg := s.Config
	if _, err := os.Stat(statePath(cfg.StateDir, false)); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	d := &Daemon{opts: Options{Log: log}}
	defer d.close()
	kernel, err := d.openKernel(cfg)
	if err != nil {
		return nil, err
	}
	place, err := d.claimPlace(cfg)
	if err != nil {
		return nil, err
	}
	store, banLog, err := d.openFiles(place)
	if err != nil {
		return nil, err
	}
	lists := ranges.NewStore(ranges.Options{ReadDirs: []string{ListsDir(cfg.StateDir)}})
	lists.Want(cfg.Lists(), true)
	own, err := config.OwnAddrs()
	if err != nil {
		return nil, err
	}
	e, err := engine.New(ctx, engine.Options{Config: cfg, Lists: lists.Snapshot(), Own: own, State: store, BanLog: banLog, Kernel: kernel, Log: log})
	if err != nil {
		return nil, err
	}
	lifted, err := e.Unban(req)
	return lifted, errors.Join(err, store.Flush())
}

// Cleanup ends all enforcement, and leaves the state as it is.
func (s Stopped) Cleanup(keepTable bool) error {
	if _, err := os.Stat(s.Config.StateDir); err == nil {
		lock, err := state.Lock(s.Config.StateDir)
		if err != nil {
			return err
		}
		defer lock.Close()
	}
	err := denyfile.Empty(s.Config.MirroredFiles())
	if keepTable {
		return err
	}
	fw, openErr := firewall.Open()
	if openErr != nil {
		return openErr
	}
	defer fw.Close()
	return errors.Join(err, fw.Remove())
}
