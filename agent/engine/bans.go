package engine

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"

	"spoofwall/agent/identity/verify"
	"spoofwall/agent/ledger/state"
	"spoofwall/agent/policy"
	"spoofwall/agent/record"
	"spoofwall/rules"
)

// GuardedError is a ban that a guard stopped.
type GuardedError struct {
	Target netip.Prefix
	Guard  policy.Guard
}

func (e GuardedError) Error() string {
	text := fmt.Sprintf("%s is not banned: %s", record.Subject(e.Target), record.Explain(e.Guard.Reason).Text)
	if e.Guard.Detail != "" {
		text += " (" + e.Guard.Detail + ")"
	}
	return text
}

var errTooManyBans = fmt.Errorf("the limit of %d banned addresses, or of three quarters of that from other servers, is reached", MaxBans)

// ban is the only way in which a ban begins, whoever asks for it.
func (e *Engine) ban(r *record.Record) error {
	target := r.Target()
	if guard := e.guard(target, flagsOf(r)); guard.Covers() {
		return GuardedError{target, guard}
	}
	// This stops only a new ban, or an impostor on a quiet site could end its own by asking again and again.
	if guard := e.traffic.Leads(target.Addr(), e.now); guard.Covers() && flagsOf(r)&state.Manual == 0 {
		return GuardedError{target, guard}
	}
	limit := MaxBans
	if r.Origin != "" {
		limit = maxForeign
	}
	if e.state.Len() >= limit && !e.makeRoom(limit) {
		return errTooManyBans
	}
	line, err := e.write(r)
	if err != nil {
		return fmt.Errorf("no ban without its record: %w", err)
	}
	e.enter(r, line)
	return nil
}

func (e *Engine) guard(target netip.Prefix, flags state.Flags) policy.Guard {
	return e.Judge().Gate.Guard(target, flags&state.Manual == 0, e.now)
}

func flagsOf(r *record.Record) (flags state.Flags) {
	if r.Origin != "" {
		flags = state.Foreign
	} else if r.Reason == record.Manual {
		flags = state.Manual
	}
	if r.Event == record.UnbanEvent {
		flags |= state.Lifted
	}
	return flags
}

// write puts a record in the ban log, and returns its line.
func (e *Engine) write(r *record.Record) ([]byte, error) {
	line := record.AppendJSON(make([]byte, 0, 768), r)
	err := e.opts.BanLog.Write(line)
	if e.health.banLogErr = err; err == nil || r.Event == record.UnbanEvent {
		e.written = append(e.written, written{*r, line})
	}
	return line, err
}

// enter makes a ban or unban part of the state, and so of the kernel.
func (e *Engine) enter(r *record.Record, line []byte) {
	ban := state.Ban{Since: r.Time.UnixMilli(), Strike: uint8(min(r.Strike, math.MaxUint8)), Flags: flagsOf(r)}
	switch {
	case r.Event == record.BanEvent:
		ban.Until = r.Until.UnixMilli()
		// Another server's evidence is tested here at once.
		if ban.Flags&state.Foreign == 0 {
			ban.NextCheck = minutes(policy.NextCheck(0))
		}
		e.sweepBy(checkTime(ban))
	case r.Reason == record.Manual:
		ban.Until = ban.Since // What the address did up to now is forgiven.
	}
	e.state.PutBan(r.Target(), ban, line)
	e.touched[r.Target()] = struct{}{}
}

// strikes is how many earlier bans of a target still count.
func (e *Engine) strikes(target netip.Prefix) int {
	if ban := e.state.Ban(target); !e.faded(ban) {
		return int(ban.Strike)
	}
	return 0
}

func (e *Engine) faded(ban state.Ban) bool {
	return e.now.Sub(time.UnixMilli(max(ban.Since, ban.Until))) > policy.StrikesFade
}

// after returns the time for a new record of a target: now, but always later
// than the one before, since other servers order them by it.
func (e *Engine) after(target netip.Prefix) time.Time {
	return time.UnixMilli(max(e.now.UnixMilli(), e.state.Ban(target).Since+1)).UTC()
}

// ownBan returns the ban that an address earned itself, which may have widened
// to its /64. Its neighbours are still judged, since one of them may be genuine.
func (e *Engine) ownBan(addr netip.Addr) state.Ban {
	ban := e.state.Ban(record.Single(addr))
	if network, ok := record.Network(addr); ok && !ban.Active(e.now) {
		if wide := e.state.Ban(network); wide.Active(e.now) && e.record(network).IP == addr {
			return wide
		}
	}
	return ban
}

// strike bans the impostor of a case. It reports false if that must be tried again.
func (e *Engine) strike(c *kase, rule *rules.Rule, r *record.Record, l verify.Lookup) bool {
	if e.ownBan(r.IP).Active(e.now) || e.answeredFor(r.IP, c.claim.Unix) {
		return true
	}
	r.Strike = e.strikes(r.Target()) + 1
	e.traffic.Unmask(r.IP)
	if network, ok := e.widened(c); ok {
		r.Prefix, r.Strike = network, max(r.Strike, e.strikes(network)+1)
	}
	r.Time = e.after(r.Target())
	r.Until = r.Time.Add(rule.BanTime(r.Strike))
	if err := e.ban(r); err != nil {
		_, guarded := errors.AsType[GuardedError](err)
		return guarded
	}
	e.noteNeighbour(r.Target())
	e.suspect(r, l.Checked)
	return true
}

// widened returns the address's /64, if this impostor is the one that widens
// the ban and nothing in it is guarded or in doubt.
func (e *Engine) widened(c *kase) (netip.Prefix, bool) {
	network, ok := record.Network(c.claim.Addr)
	if !ok || len(e.bannedIn(network)) < policy.WidenAt-1 || e.state.Ban(network).Active(e.now) {
		return network, false
	}
	return network, e.othersInDoubt(c, network) == 0 && !e.guard(network, 0).Covers()
}

// othersInDoubt counts the waiting cases of a /64, but for the one being decided.
func (e *Engine) othersInDoubt(c *kase, network netip.Prefix) int {
	if c.phase == retrying && c.doubted {
		return e.doubts[network] - 1
	}
	return e.doubts[network]
}

func (e *Engine) bannedIn(network netip.Prefix) []netip.Addr {
	addrs, _ := e.neighbours.Peek(network)
	return slices.DeleteFunc(slices.Clone(addrs), func(a netip.Addr) bool { return !e.state.Ban(record.Single(a)).Active(e.now) })
}

func (e *Engine) noteNeighbour(target netip.Prefix) {
	if network, ok := record.Network(target.Addr()); ok && target.IsSingleIP() {
		addrs := append(slices.DeleteFunc(e.bannedIn(network), func(a netip.Addr) bool { return a == target.Addr() }), target.Addr())
		e.neighbours.Add(network, addrs[max(len(addrs)-policy.WidenAt, 0):])
	}
}
