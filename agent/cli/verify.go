package cli

import (
	"context"
	"errors"
	"net/netip"

	"github.com/spf13/cobra"

	"spoofwall/agent/review/report"
	"spoofwall/agent/review/scan"
)

func (a *app) verifyCommand() *cobra.Command {
	var userAgent string
	cmd := &cobra.Command{
		Use:   "verify IP...",
		Short: "Check addresses, and show every step",
		Long: `Verify judges each address as if it had claimed to be a robot, and bans nobody.
With no --user-agent, an address is judged as the robot that it proves to be,
or else as the main robot of the first operator that bans. Like the daemon, it
spares the proxies that the saved state and the followed logs show.

For - it reads addresses from standard input, separated by lines, spaces, commas
or semicolons. More than three addresses give a table.` +
			exitCodes("the addresses were judged, whatever the verdicts", "they could not be judged"),
		Example: `  spoofwall verify 66.249.66.1
  spoofwall verify 203.0.113.7 --user-agent YandexBot
  spoofwall verify --json - < addresses.txt`,
		Args: needs("an IP address, or - for standard input"),
		RunE: func(cmd *cobra.Command, args []string) error { return a.verify(cmd.Context(), args, userAgent) },
	}
	cmd.Flags().StringVar(&userAgent, "user-agent", "", "the `UA` that the addresses sent, or just a robot's name")
	return cmd
}

func (a *app) verify(ctx context.Context, args []string, userAgent string) error {
	addrs, err := a.addressesToVerify(ctx, args)
	if err != nil {
		return err
	}
	examiner, err := a.examiner(ctx)
	if err != nil {
		return err
	}
	if err := examiner.LearnFollowed(); err != nil {
		a.warnf("the daemon may know of more proxies from a log that cannot be read here: %v", err)
	}
	stop := report.Progress(a.stderr, func() string { return lookupStatus(examiner) })
	records, err := examiner.Verify(addrs, userAgent)
	stop()
	if errors.Is(err, scan.ErrNoClaim) {
		return usagef("%w", err)
	} else if err != nil {
		return err
	}
	if !a.json {
		a.out.Verified(records, examiner.Config.Rules)
		return nil
	}
	for i := range records {
		a.printJSON(&records[i])
	}
	return nil
}

func (a *app) addressesToVerify(ctx context.Context, args []string) ([]netip.Addr, error) {
	var list scan.AddressList
	for _, arg := range args {
		if arg != "-" {
			if err := list.Add(arg); err != nil {
				return nil, usagef("%w", err)
			}
			continue
		}
		// A read from a terminal cannot be interrupted, so it is left behind.
		read := make(chan error, 1)
		go func() { read <- list.Load(a.stdin) }()
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case err := <-read:
			if err != nil {
				return nil, usagef("standard input: %w", err)
			}
		}
	}
	if len(list.Addrs) == 0 {
		return nil, usagef("no address was given")
	}
	return list.Addrs, nil
}
