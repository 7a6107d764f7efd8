package verify

import (
	"net/netip"
	"strings"
	"time"
)

// Trust is how a resolver did when asked about an operator's genuine addresses.
type Trust uint8

// The outcomes of a check. Only Truthful lets a resolver's "no" count. From
// Truthful to Fails, each tells less than the one before, and code relies on that order.
const (
	Unchecked Trust = iota
	Truthful        // It verified one.
	Denies          // It said that they are not genuine.
	Fails           // It gave no answer.
	NoTest          // No genuine address is known, and it knows no witness.
)

func (t Trust) String() string {
	return [...]string{"not checked yet", "trusted", "denies genuine crawlers", "does not answer", "no canary"}[t]
}

// Bad reports whether the resolver failed the check.
func (t Trust) Bad() bool { return t == Denies || t == Fails }

// Check is the outcome of one test of a resolver.
type Check struct {
	Resolver netip.AddrPort
	Operator string
	Trust    Trust
	Started  time.Time
	// Doubts are the zones in which its "no" does not count, even if it is
	// Truthful in the others.
	Doubts []Doubt
	// Mended is true if it is trusted somewhere that it was not before.
	Mended bool
}

// Fault says in words what the resolver got wrong, or is empty.
func (c Check) Fault() string {
	var faults []string
	if c.Trust.Bad() {
		faults = append(faults, c.Trust.String())
	}
	for _, d := range c.Doubts {
		faults = append(faults, d.String())
	}
	return strings.Join(faults, "; ")
}
