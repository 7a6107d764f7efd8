package rules

import (
	"fmt"
	"path"
	"regexp"
	"strings"

	"golang.org/x/net/publicsuffix"
)

// HostMask is a pattern for host names. "*.example.com" fits any name below
// example.com, "bot-*.example.com" fits one label of that shape, and a mask
// with no star fits only itself.
type HostMask struct {
	first  string // the pattern of the first label, or "" with no star
	domain string
}

var maskShape = regexp.MustCompile(`^(?:([a-z0-9_*-]*\*[a-z0-9_*-]*)\.)?((?:[a-z0-9_-]+\.)*[a-z][a-z0-9-]*)$`)

// UnmarshalText reads a mask, and refuses one that strangers can satisfy.
func (m *HostMask) UnmarshalText(text []byte) error {
	mask := strings.TrimSuffix(strings.ToLower(string(text)), ".")
	if strings.HasPrefix(mask, ".") {
		mask = "*" + mask
	}
	parts := maskShape.FindStringSubmatch(mask)
	if parts == nil {
		return fmt.Errorf(`%q is not a host mask; write "*.example.com", with a star in the first label only`, text)
	}
	if suffix, _ := publicsuffix.PublicSuffix(parts[2]); suffix == parts[2] {
		return fmt.Errorf(`anyone can get a name that fits %q; name the operator's own domain, as in "*.example.%s"`, text, suffix)
	}
	*m = HostMask{first: parts[1], domain: parts[2]}
	return nil
}

func (m HostMask) String() string {
	if m.first == "" {
		return m.domain
	}
	return m.first + "." + m.domain
}

// Domain is the mask without its star's label.
func (m HostMask) Domain() string { return m.domain }

// Fits reports whether a name in DNS presentation form fits the mask.
func (m HostMask) Fits(name string) bool {
	name = strings.TrimSuffix(strings.ToLower(name), ".")
	if m.first == "" {
		return name == m.domain
	}
	head, ok := strings.CutSuffix(name, m.domain)
	if !ok {
		return false
	}
	// A backslash can hide a dot inside a label, as in `evil\.googlebot.com`.
	// No crawler's name needs one.
	head, ok = strings.CutSuffix(head, ".")
	if !ok || head == "" || strings.Contains(head, `\`) {
		return false
	}
	if m.first == "*" {
		return true
	}
	fits, _ := path.Match(m.first, head)
	return fits && !strings.Contains(head, ".")
}
