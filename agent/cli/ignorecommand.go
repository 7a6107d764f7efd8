package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"time"

	"github.com/spf13/cobra"

	"spoofwall/agent"
	"spoofwall/agent/config"
	"spoofwall/agent/identity/ranges"
	"spoofwall/agent/policy"
	"spoofwall/agent/review/genuine"
	"spoofwall/agent/review/report"
	"spoofwall/rules/syntax"
)

// lastWords is how long past --timeout the advice may take to arrive.
const lastWords = 500 * time.Millisecond

func (a *app) ignoreCommand() *cobra.Command {
	var operators []string
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "ignorecommand IP",
		Short: "Tell fail2ban to leave real crawlers alone",
		Long: `Answer as fail2ban's ignorecommand. In a jail, write:

  ignorecommand = /usr/bin/spoofwall ignorecommand <ip>

The answer is "ignore" for a real crawler, and on any doubt: a failure of DNS, a
mistake in the configuration, or a time-out. It goes by DNS and the saved lists,
downloads nothing, and does not need the daemon.` +
			exitCodes("ignore it: it is a crawler, or may be one", "do not ignore it: it is no crawler, or anyone can send from there"),
		Example: "  sudo spoofwall ignorecommand 66.249.66.1",
		Args:    cobra.MatchAll(needs("an IP address"), cobra.ExactArgs(1)),
		RunE: func(cmd *cobra.Command, args []string) error {
			addr, err := syntax.ParseAddr(args[0])
			if err != nil {
				return usagef("%w", err)
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			// A read from a stuck disk cannot be interrupted, so it is left behind.
			advised := make(chan genuine.Advice, 1)
			go func() { advised <- a.advise(ctx, addr, operators) }()
			select {
			case advice := <-advised:
				return a.printAdvice(addr, advice)
			case <-time.After(timeout + lastWords):
				return a.printAdvice(addr, genuine.Doubt("spoofwall's files were not read in time"))
			}
		},
	}
	cmd.Flags().StringSliceVar(&operators, "operator", []string{"all"}, "the `NAMES` of the operators whose crawlers are ignored")
	cmd.Flags().DurationVar(&timeout, "timeout", 3*time.Second, "answer \"ignore\" after this `TIME`")
	return cmd
}

func (a *app) advise(ctx context.Context, addr netip.Addr, names []string) genuine.Advice {
	cfg, err := config.Load(a.flags)
	if err != nil {
		return genuine.Doubt(err)
	}
	operators, err := genuine.Operators(cfg.Rules, names)
	if err != nil {
		return genuine.Doubt(err)
	}
	store := ranges.NewStore(ranges.Options{ReadDirs: []string{agent.ListsDir(cfg.StateDir)}, Log: slog.New(slog.DiscardHandler)})
	store.Want(genuine.Lists(operators), true)
	adviser := genuine.Adviser{Operators: operators, Lists: store.Snapshot(), DNS: cfg.Verification(),
		Proof: func(addr netip.Addr) policy.Proof {
			evidence, _ := agent.SavedEvidence(cfg) // Without it, DNS decides.
			return evidence.Proofs[addr]
		}}
	return adviser.Advise(ctx, addr)
}

func (a *app) printAdvice(addr netip.Addr, advice genuine.Advice) error {
	answer, code := "do not ignore", exitFailed
	if advice.Ignore {
		answer, code = "ignore", exitOK
	}
	if a.json {
		a.printJSON(advice)
	} else {
		fmt.Fprintf(a.out, "%s %s: %s\n", answer, addr, report.Safe(advice.Why))
	}
	// With an exit code of its own, output that cannot be written does not change the answer.
	return exitError{code: code}
}
