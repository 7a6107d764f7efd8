// Package history reads the ban log and its rotated copies, chooses records
// from them and adds them up. It needs no daemon, and its memory does not grow
// with the log.
package history

import (
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"spoofwall/agent/record"
)

// Filter chooses records. The zero value chooses all.
type Filter struct {
	// Target chooses the addresses in it, and the /64 bans that touch it.
	Target netip.Prefix
	// A record must have one of each of these. A reason may be the one that held a ban back.
	Operators, Events, Reasons []string
	// Sites are host names, or the paths or base names of logs.
	Sites []string
	// Since is inclusive, and Until exclusive.
	Since, Until time.Time
}

func among(values []string, value string) bool {
	return len(values) == 0 || slices.ContainsFunc(values, func(v string) bool { return strings.EqualFold(v, value) })
}

// WantsEvent reports whether the filter allows an event.
func (f *Filter) WantsEvent(event record.Event) bool { return among(f.Events, string(event)) }

// WantsOperator reports whether the filter allows an operator.
func (f *Filter) WantsOperator(operator string) bool { return among(f.Operators, operator) }

// WantsTime reports whether a time is within the filter's span.
func (f *Filter) WantsTime(t time.Time) bool {
	return (f.Since.IsZero() || !t.Before(f.Since)) && (f.Until.IsZero() || t.Before(f.Until))
}

// WantsIP reports whether a record of this address could touch the target.
func (f *Filter) WantsIP(addr netip.Addr) bool {
	network, _ := record.Network(addr)
	return !f.Target.IsValid() || f.Target.Contains(addr) || f.Target.Overlaps(network)
}

// chooses tests what a record.Sieve cannot, because it rests on fields that may be absent.
func (f *Filter) chooses(l *record.Line) bool {
	return (!f.Target.IsValid() || f.Target.Overlaps(l.Target())) && among(f.Operators, l.Operator) &&
		(among(f.Sites, l.Site) || l.Site != "" && among(f.Sites, filepath.Base(l.Site))) &&
		(among(f.Reasons, string(l.Reason)) || among(f.Reasons, string(l.Held)))
}

// revive decodes a copy of a line that was sound before.
func revive(text []byte) *record.Line {
	l := new(record.Line)
	_ = l.Decode(string(text), nil)
	return l
}
