package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"spoofwall/agent/config"
	"spoofwall/agent/input/follow/access"
	"spoofwall/agent/review/report"
	"spoofwall/agent/setup"
	"spoofwall/agent/setup/apachemap"
)

type setupFlags struct {
	yes, noReload, undo bool
	print               string
}

func (a *app) setupCommand() *cobra.Command {
	var flags setupFlags
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Have nginx or Apache refuse an impostor's first request",
		Long: `Look at this machine's web servers, show the changes that would make them ask
spoofwall before they serve a claim, and ask. It tests the new configuration, and
puts the old one back if the test fails. It is safe to run again.` + exitCodes("done, or nothing to do", "failed, or not agreed to"),
		Example: `  sudo spoofwall setup
  sudo spoofwall setup --undo
  spoofwall setup --print nginx`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.setup(cmd.Context(), flags) },
	}
	cmd.Flags().BoolVarP(&flags.yes, "yes", "y", false, "do not ask")
	cmd.Flags().BoolVar(&flags.noReload, "no-reload", false, "write the files, but reload and restart nothing")
	cmd.Flags().BoolVar(&flags.undo, "undo", false, "take out what setup has written")
	cmd.Flags().StringVar(&flags.print, "print", "", "only print the files for a `SERVER`: "+strings.Join(setup.Kinds(), ", "))
	cmd.MarkFlagsMutuallyExclusive("undo", "print")
	return cmd
}

func (a *app) setup(ctx context.Context, flags setupFlags) error {
	if a.json {
		return usagef("setup has no JSON output")
	}
	cfg, err := config.Load(a.flags)
	if err != nil && !flags.undo {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	if flags.print != "" {
		values := setup.Values(setup.Machine{Config: cfg, Program: program})
		text, err := setup.Recipes(strings.ToLower(flags.print), values)
		if err != nil {
			return usagef("%w", err)
		}
		_, err = a.out.WriteString(text)
		return err
	}
	prepare := setup.Prepare
	if flags.undo {
		prepare = setup.PrepareUndo
	}
	machine := setup.Machine{Flags: a.flags, Config: cfg, Program: program}
	if !flags.undo {
		machine.Lists = a.listStore(cfg, false).Snapshot()
	}
	plan, err := prepare(machine)
	if err == nil {
		err = a.carryOut(ctx, plan, flags)
	}
	if errors.Is(err, os.ErrPermission) && os.Geteuid() != 0 {
		return fmt.Errorf("%w; run it with sudo", err)
	}
	return err
}

func (a *app) carryOut(ctx context.Context, plan *setup.Plan, flags setupFlags) error {
	a.showPlan(plan)
	if plan.Empty() {
		a.out.Linef(report.Green, "Nothing to change.")
		return nil
	}
	if !flags.yes && !a.agrees(ctx, "Make these changes?") {
		return errors.New("nothing was changed; --yes makes the changes without asking")
	}
	shown := len(plan.Notes)
	if err := plan.Apply(ctx, !flags.noReload); err != nil {
		return err
	}
	a.showNotes(plan.Notes[shown:])
	if flags.undo {
		a.out.Linef(report.Green, "Undone.")
	} else {
		a.out.Linef(report.Green, `Done. "spoofwall status" counts the gate's answers, and "spoofwall setup --undo" takes this back.`)
	}
	return nil
}

func (a *app) showPlan(plan *setup.Plan) {
	styles := map[byte]report.Style{'+': report.Green, '-': report.Red, '@': report.Dim}
	for _, change := range plan.Changes {
		for line := range strings.Lines(change.Diff()) {
			a.out.Linef(styles[line[0]], "%s", strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    "))
		}
		a.out.Linef(report.Plain, "")
	}
	for _, command := range plan.Commands {
		a.out.Linef(report.Bold, "Run: %s", access.Remedy{Commands: [][]string{command}}.Script())
	}
	a.showNotes(plan.Notes)
}

func (a *app) showNotes(notes []string) {
	for _, note := range notes {
		style := report.Yellow
		for line := range strings.SplitSeq(note, "\n") {
			a.out.Linef(style, "%s", strings.ReplaceAll(line, "\t", "    "))
			style = report.Plain
		}
	}
}

// agrees takes the end of the input and an interrupt for a no.
func (a *app) agrees(ctx context.Context, question string) bool {
	_, _ = a.out.WriteString(question + " [y/N] ")
	_ = a.out.Flush() // Run reports it.
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(a.stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}

// apacheMapCommand is started by Apache, as its recipe says.
func (a *app) apacheMapCommand() *cobra.Command {
	return &cobra.Command{
		Use: "apache-map GATE PATIENCE", Short: "Answer Apache's RewriteMap", Hidden: true, Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			patience, err := time.ParseDuration(args[1])
			if err != nil {
				return usagef("%w", err)
			}
			// Apache ends it with a signal at each reload, and waits until it has gone.
			signal.Reset(syscall.SIGTERM)
			// Apache starts it as root, which it has no need to be. If that cannot be shed, it is confined already.
			const nobody = 65534
			_ = cmp.Or(syscall.Setgroups(nil), syscall.Setgid(nobody), syscall.Setuid(nobody))
			return apachemap.Serve(cmd.Context(), args[0], patience, a.stdin, cmd.OutOrStdout())
		},
	}
}
