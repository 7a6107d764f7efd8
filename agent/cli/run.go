package cli

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"spoofwall/agent"
	"spoofwall/agent/config"
	"spoofwall/agent/output/console"
	"spoofwall/agent/review/report"
	"spoofwall/agent/serve/control"
)

func (a *app) runCommand() *cobra.Command {
	var opts agent.Options
	cmd := &cobra.Command{
		Use:   "run [LOG...]",
		Short: "Follow the logs and drop impostors",
		Long: `Follow access logs, verify each claim to be a crawler, and drop the impostors.

A LOG is a path, a glob in quotes, or - for standard input. With none, the
configured logs are followed, or else those of the web servers that are found.
SIGHUP reloads the configuration, and SIGTERM stops. With --json, each record of
the ban log is printed too.` + exitCodes("stopped as asked", "could not start"),
		Example: `  sudo spoofwall run
  sudo spoofwall run '/var/log/nginx/*access.log'
  spoofwall run --dry-run --from-start /var/log/nginx/access.log`,
		RunE: func(cmd *cobra.Command, args []string) error {
			reloads := make(chan os.Signal, 1)
			signal.Notify(reloads, syscall.SIGHUP)
			defer signal.Stop(reloads)
			a.flags.Logs = args
			opts.Messages = console.NewWriter(a.stderr)
			defer opts.Messages.Close()
			opts.Flags, opts.Version, opts.Log, opts.Reloads = a.flags, Version(), newLogger(opts.Messages, a.stderr), reloads
			if a.json {
				opts.Records = console.NewWriter(cmd.OutOrStdout())
				defer opts.Records.Close()
			}
			return agent.Run(cmd.Context(), opts)
		},
	}
	cmd.Flags().BoolVar(&opts.DryRun, "dry-run", false, "decide and report, but ban nobody; needs no privilege")
	cmd.Flags().BoolVar(&opts.FromStart, "from-start", false, "read a log that is new to spoofwall from its first line, not its end")
	a.formatFlag(cmd)
	return cmd
}

func (a *app) reloadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reload",
		Short: "Make the daemon read its configuration and rules again",
		Long: `Make the daemon read its configuration and rules again. If any file has a
mistake, nothing changes and the mistake is printed.` + exitCodes("reloaded", "refused", "the daemon is not running"),
		Example: "  sudo spoofwall reload",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, _ := config.Load(a.flags) // The daemon reports the mistakes.
			if err := (control.Client{Path: cfg.ControlSocket}).Reload(cmd.Context()); err != nil {
				return err
			}
			a.out.Linef(report.Plain, "Reloaded.")
			return nil
		},
	}
}

func (a *app) cleanupCommand() *cobra.Command {
	var keepTable bool
	cmd := &cobra.Command{
		Use:   "cleanup",
		Short: "Remove the nftables table and empty the deny files",
		Long: `End all enforcement after the daemon has stopped: remove its nftables table and
empty its deny files. The state is kept, so the next start restores the bans.` + exitCodes("done", "failed, or the daemon is running"),
		Example: "  sudo spoofwall cleanup",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return agent.Stopped{Config: a.paths()}.Cleanup(keepTable) },
	}
	cmd.Flags().BoolVar(&keepTable, "keep-table", false, "only empty the deny files")
	return cmd
}
