package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"spoofwall/agent/review/report"
	"spoofwall/agent/review/scan"
	"spoofwall/rules/syntax"
)

// maxVerified bounds the memory of one run of verify.
const maxVerified = 1_000_000

func (a *app) verifyCommand() *cobra.Command {
	var userAgent string
	cmd := &cobra.Command{
		Use:   "verify IP...",
		Short: "Check addresses, and show every step",
		Long: `Verify judges each address as if it had claimed to be a robot, and bans nobody.
With no --user-agent, an address is judged as the robot that it proves to be,
or else as the main robot of the first operator that bans.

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
	auditor, err := a.auditor(ctx)
	if err != nil {
		return err
	}
	stop := report.Progress(a.stderr, func() string { return lookupStatus(auditor) })
	records, err := auditor.Verify(addrs, userAgent)
	if stop(); errors.Is(err, scan.ErrNoClaim) {
		return usagef("%w", err)
	} else if err != nil {
		return err
	}
	if !a.json {
		a.out.Verified(records, auditor.Config.Rules)
		return nil
	}
	for i := range records {
		a.printJSON(&records[i])
	}
	return nil
}

// addressList holds each address once, in the order given.
type addressList struct {
	addrs []netip.Addr
	seen  map[netip.Addr]bool
}

func (a *app) addressesToVerify(ctx context.Context, args []string) ([]netip.Addr, error) {
	list := addressList{seen: map[netip.Addr]bool{}}
	for _, arg := range args {
		if arg != "-" {
			if err := list.add(arg); err != nil {
				return nil, usagef("%w", err)
			}
			continue
		}
		// A read from a terminal cannot be interrupted, so it is left behind.
		read := make(chan error, 1)
		go func() { read <- list.read(a.stdin) }()
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case err := <-read:
			if err != nil {
				return nil, usagef("standard input: %w", err)
			}
		}
	}
	if len(list.addrs) == 0 {
		return nil, usagef("no address was given")
	}
	return list.addrs, nil
}

func (l *addressList) read(r io.Reader) error {
	lines := bufio.NewScanner(transform.NewReader(r, utf.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxVerified*len("255.255.255.255,"))
	before := len(l.addrs)
	for n := 1; lines.Scan(); n++ {
		for line := range strings.SplitSeq(lines.Text(), "\r") {
			line, _, _ = strings.Cut(line, "#")
			if len(l.addrs) == before && isHeading(line) {
				continue
			}
			if err := l.add(line); err != nil {
				return fmt.Errorf("line %d: %w; put remarks after a #, or pick one column as in \"cut -d, -f1\"", n, err)
			}
		}
	}
	return lines.Err()
}

// isHeading is true of a title or a column's name, and never of a mistyped address.
func isHeading(line string) bool {
	return strings.Count(line, ".") < 2 && strings.Count(line, ":") < 2 && strings.ContainsFunc(line, unicode.IsLetter)
}

func (l *addressList) add(text string) error {
	separator := func(r rune) bool {
		return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) || strings.ContainsRune(`,;"'`, r)
	}
	for field := range strings.FieldsFuncSeq(text, separator) {
		if withPort, err := netip.ParseAddrPort(field); err == nil {
			field = withPort.Addr().String()
		}
		addr, err := syntax.ParseAddr(fmt.Sprintf("%.60s", field))
		if err != nil {
			return err
		}
		if l.seen[addr] {
			continue
		}
		if len(l.addrs) == maxVerified {
			return fmt.Errorf("one run verifies at most %s addresses", report.Number(maxVerified))
		}
		l.addrs, l.seen[addr] = append(l.addrs, addr), true
	}
	return nil
}
