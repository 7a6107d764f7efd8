package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"spoofwall/agent"
	"spoofwall/agent/config"
	"spoofwall/agent/record"
	"spoofwall/agent/review/report"
	"spoofwall/agent/serve/control"
	"spoofwall/rules/syntax"
)

func (a *app) bansCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "bans",
		Short: "List the bans in force",
		Long: `List the bans in force, oldest first. With the daemon stopped, they are read
from its state.` + exitCodes("listed", "failed"),
		Example: `  sudo spoofwall bans
  sudo spoofwall bans --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, table := a.paths(), &banTable{now: time.Now()}
			var w io.Writer = table
			if a.json {
				w = a.out
			}
			err := control.Client{Path: cfg.ControlSocket}.Bans(cmd.Context(), w)
			if errors.Is(err, control.ErrNotRunning) {
				var damage error
				damage, err = agent.Stopped{Config: cfg}.Bans(w)
				if damage != nil {
					a.warnf("%v; starting the daemon recovers what it can", damage)
				}
				if err == nil && !a.json {
					defer a.warnf("the daemon is not running; this is from its saved state")
				}
			}
			if err == nil && !a.json {
				table.print(a.out)
			}
			return err
		},
	}
}

// banTable turns a stream of records into rows.
type banTable struct {
	now     time.Time
	partial []byte
	rows    [][]report.Cell
}

func (t *banTable) Write(data []byte) (int, error) {
	t.partial = append(t.partial, data...)
	whole := bytes.LastIndexByte(t.partial, '\n') + 1
	for line := range bytes.Lines(t.partial[:whole]) {
		var l record.Line
		if err := l.Decode(string(bytes.TrimSpace(line)), nil); err != nil {
			return 0, fmt.Errorf("read the record of a ban: %w", err)
		}
		t.rows = append(t.rows, t.row(&l))
	}
	t.partial = append(t.partial[:0], t.partial[whole:]...)
	return len(data), nil
}

func (t *banTable) row(l *record.Line) []report.Cell {
	strike, name := "", "-"
	if l.Strike > 0 {
		strike = strconv.Itoa(l.Strike)
	}
	if ptr, _ := l.Answers(); len(ptr) > 0 {
		name = ptr[0]
	}
	return report.Cells(l.Subject(), cmp.Or(l.Robot, "-"), string(l.Reason), strike, syntax.FormatDuration(l.Until.Sub(t.now)), name, l.Origin)
}

func (t *banTable) print(out *report.Terminal) {
	if len(t.rows) == 0 {
		out.Linef(report.Plain, "No address is banned.")
		return
	}
	headings := []string{"ADDRESS", "CLAIMED", "REASON", ">STRIKE", ">ENDS IN", "REVERSE NAME"}
	if slices.ContainsFunc(t.rows, func(row []report.Cell) bool { return row[len(row)-1].Text != "" }) {
		headings = append(headings, "FROM SERVER")
	}
	out.Table(headings, t.rows)
}

func parseTargets(args []string) ([]netip.Prefix, error) {
	var targets []netip.Prefix
	for _, arg := range args {
		target, err := syntax.ParsePrefix(arg)
		if err != nil {
			return nil, usagef("%w", err)
		}
		targets = append(targets, target)
	}
	return targets, nil
}

func (a *app) banCommand() *cobra.Command {
	var length, note string
	cmd := &cobra.Command{
		Use:   "ban IP...",
		Short: "Ban addresses by hand",
		Long: `Ban addresses, or IPv6 /64s, by hand. The guards apply as they do to a rule: a
crawler, a CDN, a private address or one on the allow list is refused.` +
			exitCodes("all were banned", "a ban was refused", "the daemon is not running"),
		Example: `  sudo spoofwall ban 203.0.113.7
  sudo spoofwall ban 2001:db8:1:2::/64 --for 2d --note "scraping the shop"`,
		Args: needs("an IP address"),
		RunE: func(cmd *cobra.Command, args []string) error {
			targets, err := parseTargets(args)
			if err != nil {
				return err
			}
			duration, err := syntax.ParseDuration(length)
			if err != nil {
				return usagef("--for: %w", err)
			}
			client := control.Client{Path: a.paths().ControlSocket}
			var outcome error
			for _, target := range targets {
				r, err := client.Ban(cmd.Context(), control.BanRequest{Target: target, For: duration, Note: note})
				switch {
				case errors.Is(err, control.ErrNotRunning):
					return fmt.Errorf("%w; start it first, since only the daemon can check and recheck a ban", err)
				case err != nil:
					a.warnf("%v", err)
					outcome = exitError{code: exitFailed}
				case a.json:
					a.printJSON(r)
				default:
					a.out.Linef(report.Plain, "Banned %s for %s.", r.Subject(), syntax.FormatDuration(duration))
				}
				if err == nil && r.Finding != "" {
					a.warnf(`could not check whether %s is a crawler: %s. The ban is lifted if a later check finds one; "spoofwall unban" ends it now`,
						r.Subject(), record.Explain(r.Finding).Text)
				}
			}
			return outcome
		},
	}
	cmd.Flags().StringVar(&length, "for", "4h", "the ban's `LENGTH`, such as 30m or 2d")
	cmd.Flags().StringVar(&note, "note", "", "`TEXT` for the ban log")
	return cmd
}

func (a *app) unbanCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "unban {IP... | --all}",
		Short: "Lift bans by hand",
		Long: `Lift the bans on addresses, on everything in a prefix, or all. It works with the
daemon stopped too. Only a new request can get an address banned again; to keep
it from that, use "spoofwall allow".` + exitCodes("none of them is banned now", "failed"),
		Example: `  sudo spoofwall unban 203.0.113.7
  sudo spoofwall unban --all`,
		RunE: func(cmd *cobra.Command, args []string) error {
			targets, err := parseTargets(args)
			if err != nil {
				return err
			}
			if all == (len(targets) > 0) {
				return usagef("give either addresses or --all")
			}
			if all {
				return a.unban(cmd.Context(), control.UnbanRequest{All: true})
			}
			for _, target := range targets {
				if err := a.unban(cmd.Context(), control.UnbanRequest{Target: target}); err != nil {
					return err
				}
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "lift every ban")
	return cmd
}

func (a *app) unban(ctx context.Context, req control.UnbanRequest) error {
	cfg, mistakes := config.Load(a.flags)
	lifted, err := control.Client{Path: cfg.ControlSocket}.Unban(ctx, req)
	if errors.Is(err, control.ErrNotRunning) {
		if mistakes != nil {
			return fmt.Errorf(`%w; mend that, or end all bans with "spoofwall cleanup"`, mistakes)
		}
		lifted, err = agent.Stopped{Config: cfg}.Unban(ctx, req, slog.New(slog.DiscardHandler))
	}
	switch {
	case err != nil:
	case a.json:
		for _, target := range lifted {
			a.printJSON(struct {
				Lifted string `json:"lifted"`
			}{record.Subject(target)})
		}
	case len(lifted) == 0 && req.All:
		a.out.Linef(report.Plain, "No address was banned.")
	case len(lifted) == 0:
		a.out.Linef(report.Plain, "%s was not banned.", record.Subject(req.Target))
	case len(lifted) > 10:
		a.out.Linef(report.Plain, "Lifted %d bans.", len(lifted))
	default:
		for _, target := range lifted {
			a.out.Linef(report.Plain, "Unbanned %s.", record.Subject(target))
		}
	}
	return err
}
