package ledger

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"

	"spoofwall/agent/ledger/state"
	"spoofwall/agent/policy"
	"spoofwall/agent/record"
	"spoofwall/rules"
)

const (
	// MaxBans addresses can be banned or have strikes.
	MaxBans = 4_000_000
	// maxForeign keeps other servers from using up the room for this one's own bans.
	maxForeign  = MaxBans / 4 * 3
	maxNetworks = 20_000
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

// begin is the only way in which a ban begins, whoever asks for it.
func (l *Ledger) begin(r *record.Record, now time.Time) error {
	target, byRule := r.Target(), flagsOf(r)&state.Manual == 0
	guard := l.gate.Guard(target, byRule, now)
	if !guard.Covers() && byRule {
		// This stops only a new ban, or an impostor on a quiet site could end its own by asking again and again.
		guard = l.gate.Traffic.Leads(target.Addr(), now)
	}
	if guard.Covers() {
		return GuardedError{target, guard}
	}
	limit := MaxBans
	if r.Origin != "" {
		limit = maxForeign
	}
	if l.state.Len() >= limit {
		l.cramped = true
		return errTooManyBans
	}
	entry := newEntry(r)
	if err := l.write(entry); err != nil {
		return fmt.Errorf("no ban without its record: %w", err)
	}
	l.enter(entry)
	_ = l.flush() // The ban log has it, and a warning is up.
	l.publish(entry)
	return nil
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

// enter makes a ban or unban part of the state.
func (l *Ledger) enter(entry *Entry) {
	ban := state.Ban{Since: entry.Time.UnixMilli(), Strike: uint8(min(entry.Strike, math.MaxUint8)), Flags: flagsOf(&entry.Record)}
	switch {
	case entry.Event == record.BanEvent:
		ban.Until = entry.Until.UnixMilli()
		// Another server's evidence is tested here at once.
		if ban.Flags&state.Foreign == 0 {
			ban.NextCheck = minutes(policy.NextCheck(0))
		}
		l.checks.expect(checkTime(ban))
	case entry.Reason == record.Manual:
		ban.Until = ban.Since // What the address did up to now is forgiven.
	}
	l.state.PutBan(entry.Target(), ban, entry.Line)
	l.revision.Add(1)
}

// strikes is how many earlier bans of a target still count.
func (l *Ledger) strikes(target netip.Prefix, now time.Time) int {
	if ban := l.state.Ban(target); !faded(ban, now) {
		return int(ban.Strike)
	}
	return 0
}

func faded(ban state.Ban, now time.Time) bool {
	return now.Sub(time.UnixMilli(max(ban.Since, ban.Until))) > policy.StrikesFade
}

// nextTime returns the time for a new record of a target: now, but always later
// than the one before, since other servers order them by it.
func (l *Ledger) nextTime(target netip.Prefix, now time.Time) time.Time {
	return time.UnixMilli(max(now.UnixMilli(), l.state.Ban(target).Since+1)).UTC()
}

// Offence is what a rule knows of an impostor, beyond its record.
type Offence struct {
	Rule *rules.Rule
	// Requested is the Unix time of its latest request.
	Requested int64
	// MayWiden is false while another address of its /64 is in doubt.
	MayWiden bool
}

// ErrPaid means that a ban already answers for the request.
var ErrPaid = errors.New("the address has been banned for that request")

// Strike bans an impostor, for as long as its strikes deserve, and completes its record.
func (l *Ledger) Strike(r *record.Record, o Offence) (Ban, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.readClock()
	if standing := l.standing(r.IP, now); standing.Banned || standing.PaidFor(o.Requested) {
		return Ban{}, ErrPaid
	}
	r.Strike = l.strikes(r.Target(), now) + 1
	l.gate.Traffic.Unmask(r.IP)
	if network, ok := record.Network(r.IP); ok && o.MayWiden && l.widens(network, now) {
		r.Prefix, r.Strike = network, max(r.Strike, l.strikes(network, now)+1)
	}
	r.Time = l.nextTime(r.Target(), now)
	r.Until = r.Time.Add(o.Rule.BanTime(r.Strike))
	if err := l.begin(r, now); err != nil {
		return Ban{}, err
	}
	l.noteNeighbour(r.Target(), now)
	return l.view(r.Target()), nil
}

// widens reports whether one more impostor makes a ban of a whole /64.
func (l *Ledger) widens(network netip.Prefix, now time.Time) bool {
	return len(l.bannedIn(network, now)) >= policy.WidenAt-1 && !l.state.Ban(network).Active(now) && !l.gate.Guard(network, true, now).Covers()
}

func (l *Ledger) bannedIn(network netip.Prefix, now time.Time) []netip.Addr {
	addrs, _ := l.neighbours.Peek(network)
	return slices.DeleteFunc(slices.Clone(addrs), func(a netip.Addr) bool { return !l.state.Ban(record.Single(a)).Active(now) })
}

func (l *Ledger) noteNeighbour(target netip.Prefix, now time.Time) {
	network, ok := record.Network(target.Addr())
	if !ok || !target.IsSingleIP() {
		return
	}
	addrs := slices.DeleteFunc(l.bannedIn(network, now), func(a netip.Addr) bool { return a == target.Addr() })
	addrs = append(addrs, target.Addr())
	l.neighbours.Add(network, addrs[max(len(addrs)-policy.WidenAt, 0):])
}

// BanByHand makes the admin's ban, and completes its record.
func (l *Ledger) BanByHand(r *record.Record, length time.Duration) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, target := l.readClock(), r.Target()
	r.Time, r.Strike = l.nextTime(target, now), l.strikes(target, now)
	r.Until = r.Time.Add(length)
	if !l.state.Ban(target).Active(now) {
		r.Strike++
	}
	return l.begin(r, now)
}
