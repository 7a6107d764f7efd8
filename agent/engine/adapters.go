package engine

import (
	"iter"
	"net/netip"
	"time"
)

// InForce gives every ban in force, with the time until the first of them ends.
func (e *Engine) InForce() iter.Seq2[netip.Prefix, time.Duration] {
	return func(yield func(netip.Prefix, time.Duration) bool) {
		targets, firstEnd := e.Targets()
		for _, target := range targets {
			if !yield(target, time.Until(firstEnd)) {
				return
			}
		}
	}
}
