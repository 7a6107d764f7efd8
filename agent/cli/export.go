package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"spoofwall/agent"
	"spoofwall/agent/config"
	"spoofwall/agent/review/export"
	"spoofwall/agent/review/genuine"
)

type exportFlags struct {
	layout, output string
	operators      []string
	partial        bool
}

func layoutNames() (names []string) {
	for _, layout := range export.Layouts {
		names = append(names, layout.Name)
	}
	return names
}

func (a *app) exportCommand() *cobra.Command {
	var flags exportFlags
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write the crawlers' addresses as an allow list for another tool",
		Long: `Write the crawlers' listed ranges, and the addresses that DNS has proven on this
server in the last 7 days. Space that others can rent or send through is left
out. The daemon need not be running.

If a list or the proofs cannot be had, nothing is written. Unlike a shell's ">",
--output then leaves the last good file in place.` + exitCodes("written", "nothing was written: the list would be partial or empty"),
		Example: `  sudo spoofwall export
  sudo spoofwall export --as nginx --operator google,yandex,bing --output crawlers.conf`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.json && cmd.Flags().Changed("as") {
				return usagef("choose one of --json and --as")
			}
			return a.export(cmd.Context(), flags)
		},
	}
	f := cmd.Flags()
	f.StringVar(&flags.layout, "as", export.Layouts[0].Name, "the `LAYOUT`: "+strings.Join(layoutNames(), ", "))
	f.StringSliceVar(&flags.operators, "operator", nil, "the operators' `NAMES`, or all (default: those whose impostors are banned)")
	f.StringVar(&flags.output, "output", "", "replace this `FILE` in one step, instead of printing")
	f.BoolVar(&flags.partial, "partial", false, "write what there is, even if a list or the proofs cannot be had")
	_ = cmd.RegisterFlagCompletionFunc("as", cobra.FixedCompletions(layoutNames(), cobra.ShellCompDirectiveNoFileComp))
	return cmd
}

func (a *app) export(ctx context.Context, flags exportFlags) error {
	i := slices.Index(layoutNames(), strings.ToLower(flags.layout))
	if i < 0 {
		return usagef("there is no layout %q; choose from %s", flags.layout, strings.Join(layoutNames(), ", "))
	}
	layout := export.Layouts[i]
	if a.json {
		layout = export.JSON
	}
	list, err := a.exportList(ctx, flags.operators)
	if err != nil {
		return err
	}
	if len(list.Gaps) > 0 && !flags.partial {
		return fmt.Errorf("nothing was written, since the list would be partial: %s; --partial writes it anyway", strings.Join(list.Gaps, "; "))
	}
	text, err := list.Text(layout)
	if err != nil {
		return fmt.Errorf("nothing was written: %s", strings.Join(append([]string{err.Error()}, list.Notes()...), "; "))
	}
	unsaid := list.Notes()
	if layout.HasComments {
		unsaid = list.Gaps
	}
	for _, note := range unsaid {
		a.warnf("incomplete: %s", note)
	}
	if flags.output != "" {
		return replaceFile(flags.output, text, 0o644)
	}
	_, err = a.out.Write(text)
	return err
}

func (a *app) exportList(ctx context.Context, names []string) (export.List, error) {
	cfg, err := config.Load(a.flags)
	if err != nil {
		return export.List{}, err
	}
	operators, err := genuine.Operators(cfg.Rules, names)
	if err != nil {
		return export.List{}, usagef("%w", err)
	} else if len(operators) == 0 {
		return export.List{}, errors.New("no operator's impostors are banned, so choose some with --operator")
	}
	store := a.listStore(cfg, false)
	store.Want(genuine.Lists(operators), cfg.Offline)
	lists := refresh(ctx, store, false)
	evidence, unread := agent.SavedEvidence(cfg)
	list := export.Gather(operators, genuine.Knowledge{Lists: lists, Proofs: evidence.Proofs, Now: time.Now()})
	if unread != nil {
		list.Gaps = append(list.Gaps, fmt.Sprintf("proven addresses are left out: %v", unread))
	}
	return list, ctx.Err()
}
