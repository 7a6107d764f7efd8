package agent

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"

	"spoofwall/agent/config"
	"spoofwall/agent/health"
	"spoofwall/agent/ledger"
	"spoofwall/agent/ledger/state"
	"spoofwall/agent/output/banfiles"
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
	damage, err = ledger.ReadBans(statePath(s.Config.StateDir, false), w)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return damage, err
}

// Unban lifts bans in the ledger, and takes just those out of the kernel and the deny files.
func (s Stopped) Unban(_ context.Context, req control.UnbanRequest, log *slog.Logger) ([]netip.Prefix, error) {
	cfg := s.Config
	if _, err := os.Stat(statePath(cfg.StateDir, false)); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	lock, err := state.Lock(cfg.StateDir)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	var fw *firewall.Firewall
	if cfg.Nftables {
		if fw, err = claimFirewall(); err != nil {
			return nil, err
		}
		defer fw.Close()
	}
	book, err := openLedger(place{dir: cfg.StateDir, banLog: cfg.BanLog}, false, new(health.Board), log)
	if err != nil {
		return nil, err
	}
	defer book.Close()
	lifted, err := book.Unban(req.Target, req.All)
	if fw != nil {
		err = errors.Join(err, fw.Lift(lifted))
	}
	return lifted, errors.Join(err, denyfile.Remove(cfg.MirroredFiles(), lifted), banfiles.Remove(cfg.BanFiles, lifted), book.Sync())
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
	return s.endEnforcement(keepTable)
}

func (s Stopped) endEnforcement(keepTable bool) error {
	err := errors.Join(denyfile.Empty(s.Config.MirroredFiles()), banfiles.Empty(s.Config.BanFiles))
	if keepTable {
		return err
	}
	fw, openErr := claimFirewall()
	if openErr != nil {
		return openErr
	}
	defer fw.Close()
	return errors.Join(err, fw.Remove())
}

// claimFirewall fails if another spoofwall has the table.
func claimFirewall() (*firewall.Firewall, error) {
	fw, err := firewall.Open()
	if err != nil {
		return nil, err
	}
	if err := fw.Claim(); err != nil {
		return nil, errors.Join(err, fw.Close())
	}
	return fw, nil
}
