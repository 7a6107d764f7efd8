package engine

import (
	"crypto/sha256"
	"fmt"
	"iter"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"spoofwall/agent/identity/verify"
	"spoofwall/agent/ledger/state"
	"spoofwall/agent/policy"
	"spoofwall/agent/record"
	"spoofwall/rules"
)

// Every sweepPause, a sweep reads sweepSlice bans and queues recheckBatch
// rechecks at most. It rests while maxRechecking are queued.
const (
	sweepPause    = 10 * time.Millisecond
	sweepSlice    = 5000
	recheckBatch  = 20
	maxRechecking = 1000
)

// review lifts the bans that the guards, and if asked the rules, no longer allow.
func (e *Engine) review(rulesToo bool) {
	recheckAll := rulesToo && e.reviewProofs()
	for target, ban := range e.state.Active(e.now) {
		if guard := e.guard(target, ban.Flags); guard.Covers() {
			e.liftFor(target, guard)
		} else if rulesToo && ban.Flags == 0 && !e.stillBans(ban) {
			e.lift(because(e.record(target), record.Observe, record.RuleChanged, ""))
		} else if recheckAll {
			e.state.Reschedule(target, 0)
			e.sweepBy(e.now)
		}
	}
}

func (e *Engine) stillBans(ban state.Ban) bool {
	line, _ := e.state.Record(ban)
	robot := e.Config().Rules.Robot(gjson.GetBytes(line, "robot").Str)
	return robot != nil && robot.Bans() && !robot.Rule().Excepts(gjson.GetBytes(line, "user_agent").Str)
}

// reviewProofs reports whether the host masks or resolvers have changed since
// the bans were made, and drops the proofs by names that no longer fit.
func (e *Engine) reviewProofs() (changed bool) {
	cfg := e.Config()
	hash := sha256.New()
	fmt.Fprint(hash, cfg.ResolverAddrs())
	for _, rule := range cfg.Rules.Rules {
		for _, class := range rule.Classes {
			fmt.Fprint(hash, class.Hosts, rule.ExceptHosts)
		}
	}
	sum := fmt.Sprintf("%.8x", hash.Sum(nil))
	if e.verification == sum {
		return false
	}
	e.verification = sum
	e.oweCheck(e.now)
	for addr, proof := range e.proofs.All() {
		if len(proof.Names) > 0 && !slices.ContainsFunc(proof.Names, func(name string) bool { return cfg.Rules.Owner(name) != nil }) {
			e.forgetProof(addr)
		}
	}
	return true
}

// oweCheck notes that a recheck is due outside the schedule. Until it is made,
// the state lacks its note of verification, so a restart checks every ban.
func (e *Engine) oweCheck(due time.Time) {
	e.state.Delete(state.Meta, "verification")
	if at := e.ticked.Add(due.Sub(e.now)); at.After(e.owedUntil) {
		e.owedUntil = at
	}
}

// saveVerification puts that note back once no check is owed.
func (e *Engine) saveVerification() {
	if e.rechecking == 0 && e.sweep == nil && e.now.Before(e.nextSweep) && e.ticked.After(e.owedUntil) {
		state.Put(e.state, state.Meta, "verification", e.verification)
	}
}

func (e *Engine) forgetProof(addr netip.Addr) {
	e.proofs.Delete(addr)
	e.state.Delete(state.Proof, addr.String())
}

// minutes fits an age into a Ban. The largest value, 45 days, stands for never.
func minutes(age time.Duration) uint16 { return uint16(min(age/time.Minute, math.MaxUint16)) }

func checkTime(ban state.Ban) time.Time {
	if ban.NextCheck == math.MaxUint16 {
		return time.UnixMilli(ban.Until)
	}
	return time.UnixMilli(ban.Since).Add(time.Duration(ban.NextCheck) * time.Minute)
}

func (e *Engine) age(ban state.Ban) time.Duration { return e.now.Sub(time.UnixMilli(ban.Since)) }

func (e *Engine) sweepBy(t time.Time) {
	if t.Before(e.nextSweep) {
		e.nextSweep = t
	}
}

// recheck looks up the banned addresses that are due, behind new claims. A sweep
// of all bans is spread over many small steps, so that it never holds up a new ban.
func (e *Engine) recheck() {
	if e.sweep == nil && !e.now.Before(e.nextSweep) {
		e.nextSweep = e.now.Add(time.Hour)
		e.sweep, e.endSweep = iter.Pull(e.sweepSlices)
	}
	if e.sweep == nil || e.rechecking >= maxRechecking {
		return
	}
	if _, more := e.sweep(); !more {
		e.sweep = nil
	}
}

func (e *Engine) sweepSlices(pause func(struct{}) bool) {
	seen, asked := 0, 0
	for target, ban := range e.state.Bans() {
		if seen++; seen > sweepSlice || asked == recheckBatch {
			if !pause(struct{}{}) {
				return
			}
			seen, asked, ban = 0, 0, e.state.Ban(target)
		}
		if !ban.Active(e.now) {
			continue
		}
		if !e.now.Before(checkTime(ban)) {
			ban.NextCheck = minutes(policy.NextCheck(e.age(ban)))
			e.state.Reschedule(target, ban.NextCheck)
			e.ask(target, ban)
			asked++
		}
		e.sweepBy(checkTime(ban))
	}
}

func (e *Engine) ask(target netip.Prefix, ban state.Ban) {
	line, _ := e.state.Record(ban)
	addr, err := netip.ParseAddr(gjson.GetBytes(line, "ip").Str)
	if err != nil {
		addr = target.Addr()
	}
	var rule *rules.Rule
	if robot := e.Config().Rules.Robot(gjson.GetBytes(line, "robot").Str); robot != nil {
		rule = robot.Rule()
	}
	e.rechecking++
	e.verifier.Submit(addr, rule, verify.Background, func(l verify.Lookup) {
		e.deliver(func() {
			e.rechecking--
			e.proveByDNS(addr, l)
			// A check that settled nothing is made again, well before the next one.
			if ban := e.state.Ban(target); ban.Active(e.now) && (l.Fault != "" || l.Trust.Bad()) {
				ban.NextCheck = min(ban.NextCheck, minutes(e.age(ban)*5/4+time.Minute))
				e.state.Reschedule(target, ban.NextCheck)
				e.sweepBy(checkTime(ban))
				e.oweCheck(checkTime(ban))
			}
		})
	})
}

// prune forgets faded strikes, expired proofs and addresses that are shared no more.
func (e *Engine) prune() {
	for target, ban := range e.state.Bans() {
		if e.faded(ban) {
			e.state.ForgetBan(target)
		}
	}
	for addr, proof := range e.proofs.All() {
		if e.now.Sub(proof.At) >= policy.ProofProtects {
			e.forgetProof(addr)
		}
	}
	for name, hour := range state.Notes[record.Hour](e.state, state.Shared) {
		if addr, err := netip.ParseAddr(name); err == nil && e.now.Sub(time.Unix(int64(hour)*3600, 0)) < 48*time.Hour {
			e.traffic.Mark(policy.Crowd{Addr: addr, Hour: hour})
		} else {
			e.state.Delete(state.Shared, name)
		}
	}
}

// makeRoom gives up the strikes of ended bans for the sake of new ones.
func (e *Engine) makeRoom(limit int) bool {
	if e.ticked.Sub(e.health.full) < time.Minute {
		return false
	}
	for target, ban := range e.state.Bans() {
		if !ban.Active(e.now) {
			e.state.ForgetBan(target)
		}
	}
	if e.state.Len() > limit/100*99 {
		e.health.full = e.ticked
	}
	return e.state.Len() < limit
}
