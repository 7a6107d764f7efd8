package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/spf13/cobra"

	"spoofwall/agent/config"
	"spoofwall/agent/output/notices"
	"spoofwall/agent/review/report"
)

func (a *app) notifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "notify",
		Short: "Try the receivers of warnings",
		Long: `The daemon sends a message when a warning begins and when it ends, by mail, to a
chat or to a webhook. The receivers are the URLs in the file notify-urls beside
the configuration, and under its key notify.` + exitCodes("done", "failed"),
		Example: `  sudo spoofwall notify test`,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "test",
		Short: "Send a test message to every receiver",
		Long: `Send one message to every receiver, and say how each fared. It needs no running
daemon, and never prints a URL.` + exitCodes("every receiver took it", "one did not, or there is none"),
		Example: `  sudo spoofwall notify test`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 { // Cobra's own check would quote what may be a URL.
				return errors.New("notify test takes no arguments; it tries the configured receivers")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return a.notifyTest(cmd.Context()) },
	})
	return cmd
}

func (a *app) courierCommand() *cobra.Command {
	return &cobra.Command{Use: notices.CourierCommand, Hidden: true,
		RunE: func(*cobra.Command, []string) error { return notices.Courier(a.stdin, a.out) }}
}

// delivery is one line of "notify test --json".
type delivery struct {
	Receiver string `json:"receiver"`
	Sent     bool   `json:"sent"`
	Error    string `json:"error,omitempty"`
}

func (a *app) notifyTest(ctx context.Context) error {
	cfg, err := config.Load(a.flags)
	if err != nil {
		return err
	}
	receivers, err := cfg.Receivers()
	if len(receivers) == 0 && err == nil {
		return fmt.Errorf("there is no receiver; put a URL in %s", cfg.NotifyPath())
	}
	failures := make([]error, len(receivers))
	var all sync.WaitGroup
	for i, r := range receivers {
		all.Go(func() { failures[i] = notices.Send(ctx, r, notices.TestMessage()) })
	}
	all.Wait()
	for i, r := range receivers {
		result := delivery{Receiver: r.String(), Sent: failures[i] == nil}
		if !result.Sent {
			result.Error = failures[i].Error()
		}
		switch {
		case a.json:
			a.printJSON(result)
		case result.Sent:
			a.out.Linef(report.Plain, "%s: sent", result.Receiver)
		default:
			a.out.Linef(report.Plain, "%s: not sent: %s", result.Receiver, result.Error)
		}
	}
	if err == nil && cmp.Or(failures...) != nil {
		return exitError{code: exitFailed}
	}
	return err
}
