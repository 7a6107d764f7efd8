package engine

import (
	"net/netip"
	"slices"
	"time"

	"spoofwall/agent/identity/verify"
	"spoofwall/agent/ledger/state"
	"spoofwall/agent/record"
)

// standing is one resolver as a witness about one operator.
type standing struct {
	resolver netip.AddrPort
	operator string
}

// suspect is a ban whose resolver has not passed a check since it answered.
type suspect struct {
	target   netip.Prefix
	since    int64
	answered time.Time
}

// checked takes in the outcome of a test of a resolver.
func (e *Engine) checked(c verify.Check) {
	by := standing{c.Resolver, c.Operator}
	suspects, before := e.probation[by], e.trust[by]
	e.trust[by] = c.Trust
	pending := len(suspects)
	switch c.Trust {
	case verify.Truthful:
		suspects = slices.DeleteFunc(suspects, func(s suspect) bool { return !s.answered.After(c.Started) })
		if c.Mended || before.Bad() || before == verify.NoTest {
			e.wake()
		}
	case verify.Denies:
		for _, s := range suspects {
			if ban := e.state.Ban(s.target); ban.Active(e.now) && ban.Since == s.since {
				old := e.record(s.target)
				r := because(old, record.Wait, record.ResolverLied, c.Resolver.String())
				r.Identity = record.Unknown
				e.lift(r)
				e.reopen(&old)
			}
		}
		suspects = nil
	default:
	}
	if e.probation[by] = suspects; len(suspects) == 0 {
		delete(e.probation, by)
	}
	if pending > 0 {
		e.saveProbation()
	}
}

// suspect puts a ban that rests on a resolver's word on probation.
func (e *Engine) suspect(r *record.Record, answered time.Time) {
	resolver, err := netip.ParseAddrPort(r.Evidence.Resolver)
	if err == nil && r.Reason != record.NotListed && slices.Contains(e.Config().ResolverAddrs(), resolver) {
		by := standing{resolver, r.Operator}
		e.probation[by] = append(e.probation[by], suspect{r.Target(), r.Time.UnixMilli(), answered})
	}
}

// saveProbation notes the time up to which no ban is on probation, so that a
// restart does not end it for the later ones.
func (e *Engine) saveProbation() {
	cleared := e.now.UnixMilli() - 1
	for by, suspects := range e.probation {
		if slices.Contains(e.Config().ResolverAddrs(), by.resolver) {
			for _, s := range suspects {
				cleared = min(cleared, s.since-1)
			}
		} else {
			delete(e.probation, by) // Rechecks by the new resolvers take over.
		}
	}
	state.Put(e.state, state.Meta, "probation", cleared)
	e.flushState()
}
