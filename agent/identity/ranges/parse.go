package ranges

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"net/netip"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"spoofwall/agent/record"
	"spoofwall/rules"
	"spoofwall/rules/syntax"
)

// Limits on a list. The largest real one is 3 MB, and the widest covers about
// 2^25 IPv4 addresses.
const (
	MaxSize     = 16 << 20
	maxDepth    = 64
	widestIPv4  = 8
	widestIPv6  = 19
	maxIPv4Span = 1 << 27
)

var googleLayout = []string{"prefixes.#.ipv4Prefix", "prefixes.#.ipv6Prefix"}

// parse reads a list whole or not at all: half a list would make impostors of
// the other half.
func parse(r io.Reader, source rules.List) ([]netip.Prefix, error) {
	body, err := io.ReadAll(transform.NewReader(io.LimitReader(r, MaxSize+1), unicode.BOMOverride(encoding.Nop.NewDecoder())))
	if err != nil {
		return nil, err
	}
	if len(body) > MaxSize {
		return nil, errors.New("it is larger than 16 MiB")
	}
	body = bytes.TrimSpace(body)

	var prefixes []netip.Prefix
	switch {
	case bytes.HasPrefix(body, []byte("<")):
		return nil, errors.New("it is an HTML page, not a list")
	case len(source.JSON) > 0:
		prefixes, err = parseJSON(body, source.JSON)
	case bytes.HasPrefix(body, []byte("{")):
		prefixes, err = parseJSON(body, googleLayout)
	case bytes.HasPrefix(body, []byte("[")):
		prefixes, err = parseJSON(body, []string{"@this"})
	default:
		prefixes, err = parseText(string(body))
	}
	if err != nil {
		return nil, err
	}
	return prefixes, plausible(prefixes, source)
}

func parseText(body string) ([]netip.Prefix, error) {
	var prefixes []netip.Prefix
	for line := range strings.FieldsFuncSeq(body, func(r rune) bool { return r == '\n' || r == '\r' }) {
		line, _, _ = strings.Cut(line, "#")
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		p, err := syntax.ParsePrefix(line)
		if err != nil {
			return nil, fmt.Errorf("%w; a list has one to a line, and comments start with #", err)
		}
		prefixes = append(prefixes, p)
	}
	return prefixes, nil
}

func parseJSON(body []byte, paths []string) ([]netip.Prefix, error) {
	if tooDeep(body) || !gjson.ValidBytes(body) {
		return nil, errors.New("it is not valid JSON, or it is cut short")
	}
	var prefixes []netip.Prefix
	for _, path := range paths {
		for _, entry := range gjson.GetBytes(body, path).Array() {
			if entry.String() == "" {
				continue
			}
			p, err := syntax.ParsePrefix(entry.String())
			if err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
			prefixes = append(prefixes, p)
		}
	}
	if len(prefixes) == 0 {
		return nil, fmt.Errorf("it has no addresses at %s", strings.Join(paths, " or "))
	}
	return prefixes, nil
}

// tooDeep keeps a run of brackets from exhausting the JSON reader's stack.
func tooDeep(body []byte) bool {
	depth := 0
	for _, c := range body {
		switch c {
		case '[', '{':
			depth++
			if depth > maxDepth {
				return true
			}
		case ']', '}':
			depth = max(depth-1, 0)
		}
	}
	return false
}

// plausible refuses a list that would prove or protect far too much.
func plausible(prefixes []netip.Prefix, source rules.List) error {
	if len(prefixes) == 0 {
		return errors.New("it is empty")
	}
	var span float64
	for _, p := range prefixes {
		widest := widestIPv6
		if p.Addr().Is4() {
			widest = widestIPv4
			span += math.Exp2(float64(32 - p.Bits()))
		}
		if p.Bits() < widest {
			return fmt.Errorf("it holds %s, which is wider than any operator's network", p)
		}
		// An admin's own file may well name an in-house robot's private address.
		if !source.IsFile() && record.Special.OverlapsPrefix(p) {
			return fmt.Errorf("it holds %s, which is not public address space", p)
		}
	}
	if span > maxIPv4Span {
		return errors.New("it covers more of the internet than any operator has")
	}
	return nil
}
