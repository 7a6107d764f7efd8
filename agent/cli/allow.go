package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"time"

	"github.com/spf13/cobra"

	"spoofwall/agent"
	"spoofwall/agent/config"
	"spoofwall/agent/record"
	"spoofwall/agent/review/report"
	"spoofwall/agent/serve/control"
	"spoofwall/rules/syntax"
)

func (a *app) allowCommand() *cobra.Command {
	var length, note string
	var list, remove bool
	cmd := &cobra.Command{
		Use:   "allow [IP...]",
		Short: "Keep addresses from being banned, or list those that are kept",
		Long: `Put addresses or prefixes on the allow list, and lift their bans. It takes effect
at once and lasts across restarts, until --for runs out or --remove ends it.
With no address, it shows the list, the configuration's entries too.` + exitCodes("done", "failed"),
		Example: `  sudo spoofwall allow 198.51.100.7 --for 7d --note "our SEO agency"
  sudo spoofwall allow --list
  sudo spoofwall allow --remove 198.51.100.7`,
		RunE: func(cmd *cobra.Command, args []string) error {
			targets, err := parseTargets(args)
			if err != nil {
				return err
			}
			if list && len(targets) > 0 || len(targets) == 0 && (remove || length != "" || note != "") {
				return usagef("give addresses to allow or remove, or none for the list")
			}
			req := control.AllowRequest{Remove: targets}
			if !remove {
				if req, err = allowing(targets, length, note); err != nil {
					return err
				}
			}
			return a.allow(cmd.Context(), req)
		},
	}
	cmd.Flags().StringVar(&length, "for", "", "end the entry after this `LENGTH`, such as 7d")
	cmd.Flags().StringVar(&note, "note", "", "`TEXT` for the list and the ban log")
	cmd.Flags().BoolVar(&list, "list", false, "show the list")
	cmd.Flags().BoolVar(&remove, "remove", false, "take the addresses off the list")
	cmd.MarkFlagsMutuallyExclusive("remove", "for")
	cmd.MarkFlagsMutuallyExclusive("remove", "note")
	return cmd
}

func allowing(targets []netip.Prefix, length, note string) (req control.AllowRequest, err error) {
	var until time.Time
	if length != "" {
		duration, err := syntax.ParseDuration(length)
		if err != nil || duration < time.Second {
			return req, usagef("--for takes a length from 1s, such as 12h or 7d")
		}
		until = record.Stamp(time.Now().Add(duration))
	}
	for _, target := range targets {
		req.Add = append(req.Add, control.Allowance{Target: target, Note: note, Until: until})
	}
	return req, nil
}

func (a *app) allow(ctx context.Context, req control.AllowRequest) error {
	cfg, mistakes := config.Load(a.flags)
	allowed, err := control.Client{Path: cfg.ControlSocket}.Allow(ctx, req)
	if errors.Is(err, control.ErrNotRunning) {
		if mistakes != nil {
			return mistakes
		}
		allowed, err = agent.Stopped{Config: cfg}.Allow(ctx, req, slog.New(slog.DiscardHandler))
	}
	switch {
	case err != nil:
	case a.json:
		for _, entry := range append(allowed, req.Add...) {
			a.printJSON(entry)
		}
	case req.Changes():
		for _, entry := range req.Add {
			a.out.Linef(report.Plain, "Allowed %s %s.", record.Subject(entry.Target), lasting(entry))
		}
		for _, target := range req.Remove {
			a.out.Linef(report.Plain, "Took %s off the allow list.", record.Subject(target))
		}
	case len(allowed) == 0:
		a.out.Linef(report.Plain, "The allow list is empty.")
	default:
		var rows [][]report.Cell
		for _, entry := range allowed {
			rows = append(rows, report.Cells(record.Subject(entry.Target), lasting(entry), cmp.Or(entry.File, "spoofwall allow"), entry.Note))
		}
		a.out.Table([]string{"ADDRESS", "ALLOWED", "BY", "NOTE"}, rows)
	}
	return err
}

func lasting(entry control.Allowance) string {
	if entry.Until.IsZero() {
		return "until it is removed"
	}
	return "until " + entry.Until.Local().Format("2006-01-02 15:04 MST")
}
