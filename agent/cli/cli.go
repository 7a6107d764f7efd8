// Package cli is spoofwall's command line. It parses flags and prints.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"spoofwall/agent/config"
	"spoofwall/agent/input/accesslog"
	"spoofwall/agent/record"
	"spoofwall/agent/review/report"
	"spoofwall/agent/serve/control"
)

// The exit codes, the same for every command.
const (
	exitOK         = 0
	exitFailed     = 1
	exitUsage      = 2
	exitNotRunning = 3
)

// version is set by the linker in a packaged build.
var version string

// Version names this build.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok && info.Main.Version != "(devel)" {
		return cmp.Or(info.Main.Version, "development build")
	}
	return cmp.Or(version, "development build")
}

// app is what the commands share.
type app struct {
	flags config.Flags
	json  bool

	stdin  io.Reader
	out    *report.Terminal
	stderr io.Writer
}

// exitError chooses the exit code. With no err, the command has said it all.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }
func (e exitError) Unwrap() error { return e.err }

func usagef(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

// Main runs the program and returns its exit code.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A command that is slow to stop gives way to a second signal.
	context.AfterFunc(ctx, stop)
	return Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

// Run runs one command line and returns its exit code.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, out: report.NewTerminal(stdout), stderr: stderr}
	root := a.root()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	began := false
	root.PersistentPreRun = func(*cobra.Command, []string) { began = true }
	cmd, err := root.ExecuteContextC(ctx)
	err = cmp.Or(err, a.out.Flush())
	if err == nil {
		return exitOK
	}
	exit := exitError{exitFailed, err}
	if !began {
		// Cobra's own messages are about usage, and some span lines.
		exit = exitError{exitUsage, fmt.Errorf("%s; see \"%s --help\"", strings.Join(strings.Fields(err.Error()), " "), cmd.CommandPath())}
	} else if chosen, ok := errors.AsType[exitError](err); ok {
		exit = chosen
	} else if errors.Is(err, control.ErrNotRunning) {
		exit.code = exitNotRunning
	} else if errors.Is(err, context.Canceled) {
		exit.err = errors.New("interrupted")
	}
	if exit.err != nil {
		a.warnf("%v", exit.err)
	}
	return exit.code
}

// Command returns the tree of commands, for the manual pages.
func Command() *cobra.Command { return new(app).root() }

func (a *app) root() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "spoofwall",
		Short: "Drop the clients that pretend to be search crawlers",
		Long: `spoofwall follows web server logs, verifies each client that claims to be a
search crawler by DNS and published lists, and drops only the proven impostors.` + exitCodes("done", "failed"),
		Example: `  spoofwall scan /var/log/nginx/access.log
  sudo spoofwall run
  sudo spoofwall status`,
		Version: Version(), SilenceErrors: true, SilenceUsage: true, DisableAutoGenTag: true,
	}
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Protect:", []*cobra.Command{a.setupCommand(), a.runCommand(), a.statusCommand(), a.bansCommand(), a.banCommand(), a.unbanCommand(), a.allowCommand(), a.reloadCommand(), a.cleanupCommand()}},
		{"Investigate:", []*cobra.Command{a.scanCommand(), a.crawlersCommand(), a.verifyCommand(), a.explainCommand(), a.historyCommand()}},
		{"Tune:", []*cobra.Command{a.checkCommand(), a.notifyCommand(), a.rulesCommand(), a.listsCommand()}},
		{"Work with other tools:", []*cobra.Command{a.exportCommand(), a.ignoreCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(a.courierCommand())
	root.AddCommand(a.apacheMapCommand())
	a.sharedFlags(root.PersistentFlags())
	return root
}

// sharedFlags are taken by every command, so that one set works with all.
func (a *app) sharedFlags(f *pflag.FlagSet) {
	f.StringVar(&a.flags.Path, "config", "", "the configuration `FILE` (default "+config.DefaultPath+")")
	f.StringVar(&a.flags.StateDir, "state-dir", "", "the state's `DIR`, and then the ban log's and socket's too (default "+config.DefaultStateDir+")")
	f.StringSliceVar(&a.flags.Resolvers, "resolver", nil, "a recursive resolver's `HOST:PORT`; may be repeated")
	f.BoolVar(&a.flags.Offline, "offline", false, "download no lists")
	f.BoolVar(&a.json, "json", false, "print one JSON object per line")
}

func (a *app) formatFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.flags.Format, "format", "", "the logs' `FORMAT`: a built-in name, or an nginx or Apache format string (default: recognised)")
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(accesslog.Names(), cobra.ShellCompDirectiveNoFileComp))
}

// needs says in words what is missing, which cobra's own check does not.
func needs(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("%s needs %s", cmd.Name(), what)
		}
		return nil
	}
}

// exitCodes ends a command's help. The third meaning is that of code 3.
func exitCodes(ok, failed string, notRunning ...string) string {
	text := fmt.Sprintf("\n\nExit codes:\n  %d  %s\n  %d  %s\n  %d  wrong usage", exitOK, ok, exitFailed, failed, exitUsage)
	for _, meaning := range notRunning {
		text += fmt.Sprintf("\n  %d  %s", exitNotRunning, meaning)
	}
	return text
}

// warnf tells the person at the terminal something, apart from the output.
func (a *app) warnf(format string, args ...any) {
	_ = a.out.Flush() // Run reports it.
	fmt.Fprintln(a.stderr, "spoofwall:", report.Safe(fmt.Sprintf(format, args...)))
}

// printJSON writes one line of --json output.
func (a *app) printJSON(v any) {
	_, _ = a.out.Write(record.AppendJSON(a.out.AvailableBuffer(), v)) // Flush reports it.
}
