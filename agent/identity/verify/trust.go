package verify

import (
	"cmp"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"spoofwall/rules"
)

const (
	trustFor = 10 * time.Second
	// canaryFor is how long a verified address serves as a canary.
	canaryFor = 24 * time.Hour
	// checkGap keeps a flood of lookups from causing a flood of checks.
	checkGap = 200 * time.Millisecond
	// deadAfter timeouts in a row, and a failed check, end the waiting for more.
	deadAfter = 100
	// maxZones is how many zones are remembered to exist.
	maxZones = 4096
)

type resolver struct {
	v       *Verifier
	addr    netip.AddrPort
	slots   chan struct{} // bounds the questions about canaries and witnesses in flight
	silence atomic.Int32  // timeouts since the last reply
	// recoveries counts the good checks that came after a bad one.
	recoveries atomic.Int32
	asked      atomic.Uint32 // picks the next unused record type
	cacheless  atomic.Bool
	zones      *lru.Cache[string, time.Time] // when each was last seen to exist

	// These are guarded by v.mu.
	standings map[string]*standing
	memory    Memory
}

func newResolver(v *Verifier, addr netip.AddrPort) *resolver {
	r := &resolver{v: v, addr: addr, slots: make(chan struct{}, canarySlots), standings: map[string]*standing{}}
	r.zones, _ = lru.New[string, time.Time](maxZones)
	r.asked.Store(rand.Uint32N(unusedTypes)) // The cache may hold an earlier run's questions.
	return r
}

// standing is what is known about one resolver for one operator.
type standing struct {
	last      Check
	ended     time.Time
	trustedAt time.Time     // the start of the last good check, unless one has denied since
	running   chan struct{} // closed when the check under way ends
	doubts    []Doubt       // those of the last check that got an answer
	doubted   time.Time     // when that check ended
	following bool          // a follow-up check is on its way
}

func (r *resolver) standing(operator string) *standing {
	s := r.standings[operator]
	if s == nil {
		s = &standing{last: Check{Resolver: r.addr, Operator: operator}}
		r.standings[operator] = s
	}
	return s
}

func (s *standing) trusted() bool { return time.Since(s.trustedAt) < trustFor }

// warm starts a check unless a recent one will do. It returns the check under
// way, if the caller needs its outcome.
func (r *resolver) warm(rule *rules.Rule) <-chan struct{} {
	r.v.mu.Lock()
	defer r.v.mu.Unlock()
	s := r.standing(rule.Operator)
	if s.trusted() || s.last.Trust != Truthful && time.Since(s.ended) < checkGap {
		return nil
	}
	return r.start(rule, true)
}

// vouch says whether the resolver's negative answers about an operator count now.
func (r *resolver) vouch(rule *rules.Rule) Trust {
	for {
		// A resolver that is known to be dead is not waited for.
		if running := r.warm(rule); running != nil && !r.dead(rule) {
			<-running
		}
		r.v.mu.Lock()
		s := r.standing(rule.Operator)
		trusted, last, took := s.trusted(), s.last.Trust, s.ended.Sub(s.last.Started)
		r.v.mu.Unlock()
		switch {
		case trusted:
			return Truthful
		case last != Truthful:
			return last
		case took >= trustFor || r.v.ctx.Err() != nil:
			return Fails
		}
		// That check was one for the status only, so it takes another.
	}
}

// start begins a check unless one is under way. A check that does not vouch
// only updates the status. The caller holds v.mu.
func (r *resolver) start(rule *rules.Rule, vouches bool) <-chan struct{} {
	s := r.standing(rule.Operator)
	if s.running != nil {
		return s.running
	}
	running := make(chan struct{})
	s.running = running
	addrs := slices.Clone(rule.Canaries)
	for _, recent := range r.v.verified[rule.Operator] {
		if time.Since(recent.at) < canaryFor && !slices.Contains(addrs, recent.addr) {
			addrs = append(addrs, recent.addr)
		}
	}
	check := Check{Resolver: r.addr, Operator: rule.Operator, Started: time.Now()}
	go func() {
		check.Trust, check.Doubts = r.test(rule, addrs)
		r.v.mu.Lock()
		news := r.conclude(s, check, vouches)
		r.v.mu.Unlock()
		// The news goes out before the waiting lookups go on, so that it is
		// not taken for news about their bans.
		for _, c := range news {
			if r.v.ctx.Err() == nil {
				r.v.opts.OnCheck(c)
			}
		}
		r.v.mu.Lock()
		s.running = nil
		r.v.mu.Unlock()
		close(running)
	}()
	return running
}

// conclude takes in a check, and returns what OnCheck is to hear. The caller
// holds v.mu.
func (r *resolver) conclude(s *standing, check Check, vouches bool) (news []Check) {
	// A new doubt is reported once as a bad check, so that the bans which it
	// may have caused are taken back, or at least stay on probation.
	worst := Truthful
	for _, d := range check.Doubts {
		old := doubtAbout(s.doubts, d.Zone)
		if isNew := old == nil || old.Trust != d.Trust; isNew && worst != Denies {
			worst = d.Trust
		}
	}
	if check.Trust == Truthful {
		check.Mended = s.last.Trust.Bad()
		for _, old := range s.doubts {
			if doubtAbout(check.Doubts, old.Zone) == nil {
				check.Mended = true
				r.memory.mend(old, s.doubted)
			}
		}
	}
	if check.Mended {
		r.recoveries.Add(1)
	}
	s.last, s.ended = check, time.Now()
	if check.Trust != Fails {
		s.doubts, s.doubted = check.Doubts, s.ended
	}
	if check.Trust == Truthful && vouches {
		s.trustedAt = check.Started
	} else if check.Trust == Denies {
		s.trustedAt = time.Time{}
	}

	if check.Trust != Truthful || worst == Truthful {
		return []Check{check}
	}
	bad := check
	bad.Trust = worst
	if worst == Fails {
		return []Check{bad}
	}
	return []Check{bad, check}
}

// vouchIn is vouch for one zone, and names the witness behind any distrust.
func (r *resolver) vouchIn(rule *rules.Rule, zone string) (trust Trust, witness string) {
	trust = r.vouch(rule)
	r.v.mu.Lock()
	defer r.v.mu.Unlock()
	s := r.standing(rule.Operator)
	switch d := doubtAbout(s.doubts, zone); {
	case trust == Truthful && d != nil:
		return d.Trust, d.String()
	case trust == Denies && len(s.doubts) > 0:
		return trust, cmp.Or(d, &s.doubts[0]).String()
	default:
		return trust, ""
	}
}

// followUp arranges a check that starts after now. A resolver that began to
// lie inside its ten seconds of trust is so found out at once.
func (r *resolver) followUp(rule *rules.Rule) {
	r.v.mu.Lock()
	defer r.v.mu.Unlock()
	s := r.standing(rule.Operator)
	if s.following {
		return
	}
	s.following = true
	wait := checkGap - time.Since(s.ended)
	go func() {
		select {
		case <-time.After(wait):
		case <-r.v.ctx.Done():
			return
		}
		r.v.mu.Lock()
		defer r.v.mu.Unlock()
		for running := s.running; running != nil; running = s.running {
			r.v.mu.Unlock()
			<-running
			r.v.mu.Lock()
		}
		s.following = false
		r.start(rule, true)
	}()
}

// dead reports whether a lookup would only wait for one more timeout.
func (r *resolver) dead(rule *rules.Rule) bool {
	if r.silence.Load() < deadAfter {
		return false
	}
	r.v.mu.Lock()
	defer r.v.mu.Unlock()
	return r.standing(rule.Operator).last.Trust == Fails
}

// verified is an address that DNS has lately proven.
type verified struct {
	addr netip.Addr
	at   time.Time
}

// remember keeps the latest verified address of each family under each of an
// operator's domains, as a canary that needs no upkeep.
func (v *Verifier) remember(addr netip.Addr, name string) {
	rule := v.settings.Load().Rules.Owner(name)
	if rule == nil {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.verified[rule.Operator] == nil {
		v.verified[rule.Operator] = map[string]verified{}
	}
	v.verified[rule.Operator][domainOf(name)+" "+reverseZone(addr)] = verified{addr, time.Now()}
}
