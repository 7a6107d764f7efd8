package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"spoofwall/agent/config"
	"spoofwall/agent/review/report"
	"spoofwall/agent/serve/control"
)

func (a *app) listsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lists",
		Short: "Show each address list's source, age and size",
		Long: `Show each address list's source, age and size. A list is fresh for 48 hours
after its last good download. A stale one proves nothing, but still protects.` + exitCodes("shown", "failed"),
		Example: `  spoofwall lists
  sudo spoofwall lists update`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.lists(cmd.Context(), false) },
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "update",
		Short: "Download every list now",
		Long: `Download every list now, through the daemon if it is running. A bad download
never replaces the last good copy.` + exitCodes("all were updated", "at least one was not"),
		Example: "  sudo spoofwall lists update",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.lists(cmd.Context(), true) },
	})
	return cmd
}

func (a *app) lists(ctx context.Context, update bool) error {
	cfg, err := config.Load(a.flags)
	if err != nil {
		return err
	}
	if update && cfg.Offline {
		return errors.New("nothing is downloaded while offline is set")
	}
	lists, err := control.Client{Path: cfg.ControlSocket}.Lists(ctx, update)
	if errors.Is(err, control.ErrNotRunning) || errors.Is(err, fs.ErrPermission) && !update {
		store := a.listStore(cfg, update && unix.Access(cfg.StateDir, unix.W_OK) == nil)
		if update {
			store.Refresh(ctx, true)
		}
		lists, err = cfg.ListStatus(store.Snapshot(), time.Now()), ctx.Err()
	}
	if err != nil {
		return err
	}

	var rows [][]report.Cell
	failed := 0
	for _, l := range lists {
		if l.Error != "" {
			failed++
		}
		state := report.Cell{Text: "fresh", Style: report.Green}
		if l.Fetched.IsZero() {
			state = report.Cell{Text: "absent", Style: report.Yellow}
		} else if !l.Fresh {
			state = report.Cell{Text: "stale", Style: report.Red}
		}
		if a.json {
			a.printJSON(l)
		}
		rows = append(rows, []report.Cell{{Text: l.Owner}, state, {Text: ago(l.Fetched)}, {Text: strconv.Itoa(l.Entries)}, {Text: l.URL}, {Text: l.Error, Style: report.Red}})
	}
	if !a.json {
		a.out.Table([]string{"OWNER", "STATE", "FETCHED", ">ENTRIES", "SOURCE"}, rows)
	}
	if update && failed > 0 {
		return fmt.Errorf("%d of %d lists could not be updated; their last good copies stay in use", failed, len(lists))
	}
	return nil
}
