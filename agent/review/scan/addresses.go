package scan

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"unicode"

	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"spoofwall/rules/syntax"
)

// maxVerified bounds the memory of one run of verify.
const maxVerified = 1_000_000

// AddressList holds each address once, in the order given. The zero value is empty.
type AddressList struct {
	Addrs []netip.Addr
	seen  map[netip.Addr]bool
}

// Load adds the addresses of a list as people save it: with a heading, remarks and any separator.
func (l *AddressList) Load(r io.Reader) error {
	lines := bufio.NewScanner(transform.NewReader(r, utf.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxVerified*len("255.255.255.255,"))
	before := len(l.Addrs)
	for n := 1; lines.Scan(); n++ {
		for line := range strings.SplitSeq(lines.Text(), "\r") {
			line, _, _ = strings.Cut(line, "#")
			if len(l.Addrs) == before && isHeading(line) {
				continue
			}
			if err := l.Add(line); err != nil {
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

// Add adds the addresses in some text.
func (l *AddressList) Add(text string) error {
	if l.seen == nil {
		l.seen = map[netip.Addr]bool{}
	}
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
		if len(l.Addrs) == maxVerified {
			return errors.New("one run verifies at most 1,000,000 addresses")
		}
		l.Addrs, l.seen[addr] = append(l.Addrs, addr), true
	}
	return nil
}
