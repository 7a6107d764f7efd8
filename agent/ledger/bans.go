package ledger

import (
	"bytes"
	"iter"
	"net/netip"
	"time"

	"spoofwall/agent/ledger/state"
	"spoofwall/agent/record"
)

// Maker is who decided a ban.
type Maker uint8

// The makers.
const (
	ByRule Maker = iota
	ByHand
	ByOtherServer
)

// Ban is one ban as it was at some moment. The methods that take one do nothing
// if it has since been lifted or replaced.
type Ban struct {
	Target       netip.Prefix
	Since, Until time.Time
	Maker        Maker

	// Serial is Since in Unix milliseconds, as if the clock had never been set.
	// It tells the ban from the target's others.
	Serial int64
}

func viewOf(target netip.Prefix, ban state.Ban, shift time.Duration) Ban {
	view := Ban{Target: target, Since: time.UnixMilli(ban.Since), Until: time.UnixMilli(ban.Until), Serial: ban.Since - shift.Milliseconds()}
	if ban.Flags&state.Foreign != 0 {
		view.Maker = ByOtherServer
	} else if ban.Flags&state.Manual != 0 {
		view.Maker = ByHand
	}
	return view
}

func (l *Ledger) view(target netip.Prefix) Ban {
	shift, _ := l.state.Shifted()
	return viewOf(target, l.state.Ban(target), shift)
}

func (l *Ledger) holds(ban Ban, now time.Time) bool {
	return l.state.Ban(ban.Target).Active(now) && l.view(ban.Target).Serial == ban.Serial
}

// walk yields every entry of the state, by the clock as it was at some shift, and
// holds the lock only for moments. An entry may have changed by the time that it is yielded.
func (l *Ledger) walk(shift time.Duration) iter.Seq2[netip.Prefix, state.Ban] {
	return l.state.Bans(&l.mu, shift)
}

// Bans yields the bans in force, without holding the lock.
func (l *Ledger) Bans() iter.Seq[Ban] {
	return func(yield func(Ban) bool) {
		now, shift := l.Now()
		for target, ban := range l.walk(shift) {
			if ban.Active(now) && !yield(viewOf(target, ban, shift)) {
				return
			}
		}
	}
}

// InForce yields what is banned, and for how much longer.
func (l *Ledger) InForce() iter.Seq2[netip.Prefix, time.Duration] {
	return func(yield func(netip.Prefix, time.Duration) bool) {
		began := time.Now()
		now, shift := l.Now()
		for target, ban := range l.walk(shift) {
			// Whoever takes a million of them needs seconds.
			left := time.UnixMilli(ban.Until).Sub(now) - time.Since(began)
			if ban.Active(now) && left > 0 && !yield(target, left) {
				return
			}
		}
	}
}

// Count is the number of bans in force.
func (l *Ledger) Count() (n int) {
	now, shift := l.Now()
	for _, ban := range l.walk(shift) {
		if ban.Active(now) {
			n++
		}
	}
	return n
}

// Left is how much longer a target is banned, or 0.
func (l *Ledger) Left(target netip.Prefix) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.readClock()
	if ban := l.state.Ban(target); ban.Active(now) {
		return time.UnixMilli(ban.Until).Sub(now)
	}
	return 0
}

// Covering returns the bans in force that drop an address.
func (l *Ledger) Covering(addr netip.Addr) (bans []Ban) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.covering(addr)
}

// TryCovering is Covering, unless that would have to wait for the lock.
func (l *Ledger) TryCovering(addr netip.Addr) (bans []Ban, ok bool) {
	if !l.mu.TryLock() {
		return nil, false
	}
	defer l.mu.Unlock()
	return l.covering(addr), true
}

func (l *Ledger) covering(addr netip.Addr) (bans []Ban) {
	now := l.readClock()
	network, _ := record.Network(addr)
	for _, target := range []netip.Prefix{record.Single(addr), network} {
		if target.IsValid() && l.state.Ban(target).Active(now) {
			bans = append(bans, l.view(target))
		}
	}
	return bans
}

// Standing is what an address's own bans mean for its next request. Its
// neighbours in a banned /64 are still judged, since one of them may be genuine.
type Standing struct {
	// Banned is true while the ban that it earned holds, which may have widened to its /64.
	Banned bool
	// Since is the Unix time at which that ban began.
	Since int64
	// NetworkBanned is true while its /64 is banned, whoever earned that.
	NetworkBanned bool

	paidBefore int64
}

// PaidFor reports whether a request at a Unix time came before the address's
// last ban ended, so that it is no new strike.
func (s Standing) PaidFor(unix int64) bool { return unix < s.paidBefore }

// Standing looks up an address.
func (l *Ledger) Standing(addr netip.Addr, now time.Time) Standing {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.standing(addr, now)
}

func (l *Ledger) standing(addr netip.Addr, now time.Time) Standing {
	single := l.state.Ban(record.Single(addr))
	s := Standing{Banned: single.Active(now), Since: single.Since / 1000, paidBefore: paidBefore(single, now)}
	if network, ok := record.Network(addr); ok && !s.Banned {
		wide := l.state.Ban(network)
		s.paidBefore = max(s.paidBefore, paidBefore(wide, now))
		s.NetworkBanned = wide.Active(now)
		if s.NetworkBanned && l.widenedBy(network) == addr {
			s.Banned, s.Since = true, wide.Since/1000
		}
	}
	return s
}

func paidBefore(ban state.Ban, now time.Time) (unix int64) {
	switch {
	case ban.Flags&state.Lifted != 0:
		return ban.Until/1000 + 1
	case ban.Active(now):
		return 0
	}
	// Logs count in seconds. While the ban held, the address could make no
	// request, so one from the second in which it ended came after it.
	return ban.Until / 1000
}

// widenedBy returns the impostor that earned a /64 its ban. A flood from one
// asks for every line, so the last answer is kept.
func (l *Ledger) widenedBy(network netip.Prefix) netip.Addr {
	if ban := l.view(network); l.lastWide.ban != ban {
		l.lastWide.ban, l.lastWide.by = ban, l.record(network).IP
	}
	return l.lastWide.by
}

// Record returns the record of a ban. If the state cannot be read, it has only the target.
func (l *Ledger) Record(ban Ban) record.Record {
	l.mu.Lock()
	line, _ := lineOf(l.state, ban.Target)
	l.mu.Unlock()
	return parse(line, ban.Target)
}

// Grounds returns what a ban rests on.
func (l *Ledger) Grounds(ban Ban) record.Grounds {
	l.mu.Lock()
	line, _ := l.state.Record(l.state.Ban(ban.Target))
	l.mu.Unlock()
	return record.ParseGrounds(line)
}

func (l *Ledger) record(target netip.Prefix) record.Record {
	line, _ := lineOf(l.state, target)
	return parse(line, target)
}

func parse(line []byte, target netip.Prefix) record.Record {
	r, err := record.Parse(line)
	if err == nil {
		return r
	}
	r = record.Record{IP: target.Addr()}
	if !target.IsSingleIP() {
		r.Prefix = target
	}
	return r
}

// lineOf returns the record of a target's latest ban or unban, with the times
// that the present clock gives it.
func lineOf(s *state.Store, target netip.Prefix) ([]byte, error) {
	ban := s.Ban(target)
	line, err := s.Record(ban)
	if _, shifted := s.Shifted(); !shifted || err != nil {
		return line, err
	}
	r := parse(line, target)
	r.Time = time.UnixMilli(ban.Since).UTC()
	if r.Event == record.BanEvent {
		r.Until = time.UnixMilli(ban.Until).UTC()
	}
	return bytes.TrimSpace(record.AppendJSON(nil, &r)), nil
}
