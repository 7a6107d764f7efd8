package engine

import (
	"net/netip"
	"slices"
	"time"

	"spoofwall/agent/identity/verify"
	"spoofwall/agent/ledger/state"
	"spoofwall/agent/policy"
	"spoofwall/agent/record"
)

// record returns the record of a target's latest ban or unban. If the state
// cannot be read, the record has only the target.
func (e *Engine) record(target netip.Prefix) record.Record {
	line, _ := e.state.Record(e.state.Ban(target))
	r, err := record.Parse(line)
	if err != nil {
		if r = (record.Record{IP: target.Addr()}); !target.IsSingleIP() {
			r.Prefix = target
		}
	}
	return r
}

// lift ends a ban and takes its strike back. The record is the ban's, with the
// reason and decision that end it. A ban log that fails never holds this up.
func (e *Engine) lift(r record.Record) {
	target := r.Target()
	r.Event, r.Time, r.Until, r.Strike = record.UnbanEvent, e.after(target), time.Time{}, max(e.strikes(target)-1, 0)
	line, _ := e.write(&r)
	e.enter(&r, line)
	if len(e.written) >= 1024 {
		e.flush() // Lifting every ban must not hold all their records in memory.
	}
}

// because gives the record of a ban the cause of its end.
func because(r record.Record, decision record.Decision, reason record.Reason, detail string) record.Record {
	r.Decision, r.Finding, r.Reason, r.Detail = decision, r.Reason, reason, detail
	return r
}

// liftFor ends a ban that a guard now covers.
func (e *Engine) liftFor(target netip.Prefix, guard policy.Guard) {
	old, j := e.record(target), e.Judge()
	r := because(old, record.Spare, guard.Reason, guard.Detail)
	if robot := e.Config().Rules.Robot(r.Robot); robot != nil {
		known, _ := j.Recall(r.IP, robot, e.now)
		facts := verify.Facts{Addr: r.IP, Now: e.now, Lists: j.Lists, DNS: known}
		if identity, reason := verify.Identify(robot, facts); identity == record.Genuine {
			r = because(old, record.Allow, reason, "")
			r.Identity, r.Finding, r.Evidence = identity, "", facts.Evidence(robot, reason)
		}
	}
	e.lift(r)
	e.narrow(&old)
}

// narrow follows the lifting of a /64: the impostor that widened it had no ban
// of its own, and is judged again.
func (e *Engine) narrow(old *record.Record) {
	if old.Prefix.IsValid() && old.Origin == "" && old.Robot != "" {
		e.reopen(old)
	}
}

// covering returns the bans in force that drop an address.
func (e *Engine) covering(addr netip.Addr) []netip.Prefix {
	targets := []netip.Prefix{record.Single(addr)}
	if network, ok := record.Network(addr); ok {
		targets = append(targets, network)
	}
	return slices.DeleteFunc(targets, func(t netip.Prefix) bool { return !e.state.Ban(t).Active(e.now) })
}

func (e *Engine) liftIfGuarded(addr netip.Addr) {
	for _, target := range e.covering(addr) {
		if guard := e.guard(target, e.state.Ban(target).Flags); guard.Covers() {
			e.liftFor(target, guard)
		}
	}
}

// liftNetworkOf ends a rule's ban of the /64 around an address that could not
// be judged, since that address may be genuine.
func (e *Engine) liftNetworkOf(doubt *record.Record) {
	network, ok := record.Network(doubt.IP)
	if ban := e.state.Ban(network); ok && ban.Active(e.now) && ban.Flags&state.Manual == 0 {
		old := e.record(network)
		e.lift(because(old, record.Wait, doubt.Reason, doubt.IP.String()))
		e.narrow(&old)
	}
}

func (e *Engine) proveByDNS(addr netip.Addr, l verify.Lookup) {
	if len(l.Confirmed) > 0 {
		e.prove(addr, policy.Proof{At: e.now, Detail: l.Confirmed[0], Names: l.Confirmed, Resolver: l.Resolver})
	}
}

// proveByList keeps an address protected for a while after its list drops it.
func (e *Engine) proveByList(r *record.Record) {
	if old, _ := e.proofs.Within(r.Target(), e.now); e.now.Sub(old.At) >= policy.ProofStands {
		e.prove(r.IP, policy.Proof{At: e.now, Detail: r.Operator + "/" + r.Class})
	}
}

func (e *Engine) prove(addr netip.Addr, proof policy.Proof) {
	proof.At = record.Stamp(proof.At)
	e.proofs.Put(addr, proof)
	state.Put(e.state, state.Proof, addr.String(), proof)
	e.liftIfGuarded(addr)
}
