package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"sync"
	"time"

	"spoofwall/agent/identity/verify"
	"spoofwall/agent/ledger/state"
	"spoofwall/agent/record"
	"spoofwall/agent/serve/control"
	"spoofwall/rules"
)

// Ban makes a ban by hand. It looks the address up first, so that a crawler
// that has never visited is not banned by a slip of the finger.
func (e *Engine) Ban(ctx context.Context, req control.BanRequest) (record.Record, error) {
	r := record.Record{Event: record.BanEvent, IP: req.Target.Addr(), Reason: record.Manual, Decision: record.Ban,
		Detail: req.Note[:min(len(req.Note), record.MaxText)]}
	if network, ok := record.Network(r.IP); ok && network == req.Target {
		r.Prefix = network
	}
	switch {
	case e.opts.DryRun:
		return r, errors.New("this daemon is a dry run, and bans nobody")
	case !req.Target.IsValid() || r.Target() != req.Target:
		return r, fmt.Errorf("cannot ban %s: a ban covers one address, or one IPv6 /64 outside NAT64 and Teredo space", req.Target)
	case req.For < time.Second || req.For > rules.MaxBanTime:
		return r, errors.New("a ban lasts from 1s to 365d")
	}
	if guard := e.Judge().Gate.Ranges.Guard(req.Target); guard.Covers() {
		return r, GuardedError{req.Target, guard}
	}
	facts := verify.Facts{Addr: r.IP}
	var err error
	if facts.DNS, r.Finding, err = e.lookUpForAll(ctx, r.IP); err != nil {
		return r, err
	}

	e.lock()
	defer e.unlock()
	if err := e.ctx.Err(); err != nil {
		return r, errors.New("the daemon is stopping")
	}
	e.proveByDNS(r.IP, facts.DNS)
	r.Time, r.Strike, r.Evidence = e.after(req.Target), e.strikes(req.Target), facts.Evidence(nil, "")
	if r.Until = r.Time.Add(req.For); !e.state.Ban(req.Target).Active(e.now) {
		r.Strike++
	}
	return r, e.ban(&r)
}

// lookUpForAll looks an address up with each operator that bans in mind. If the
// answer does not rule out that it is a crawler, doubt says why.
func (e *Engine) lookUpForAll(ctx context.Context, addr netip.Addr) (best verify.Lookup, doubt record.Reason, err error) {
	operators := slices.DeleteFunc(slices.Clone(e.Config().Rules.Rules), func(r *rules.Rule) bool { return !r.Bans() || !r.UsesDNS() })
	if len(operators) == 0 {
		operators = []*rules.Rule{nil}
	}
	lookups := make(chan verify.Lookup, len(operators))
	for _, rule := range operators {
		e.verifier.Submit(addr, rule, verify.NewClaim, func(l verify.Lookup) { lookups <- l })
	}
	for range operators {
		select {
		case best = <-lookups:
		case <-ctx.Done():
			return best, "", ctx.Err()
		}
		switch {
		case len(best.Confirmed) > 0:
			return best, "", nil
		case best.Fault != "":
			doubt = best.Fault
		case best.Trust.Bad():
			doubt = cmp.Or(doubt, record.Untrusted)
		}
	}
	return best, doubt, nil
}

// Unban lifts every ban that overlaps a target, or all, and returns their targets.
func (e *Engine) Unban(req control.UnbanRequest) ([]netip.Prefix, error) {
	e.lock()
	defer e.unlock()
	var targets []netip.Prefix
	if !req.All && req.Target.IsSingleIP() {
		targets = e.covering(req.Target.Addr())
	} else {
		for target := range e.state.Active(e.now) {
			if req.All || target.Overlaps(req.Target) {
				targets = append(targets, target)
			}
		}
	}
	for _, target := range targets {
		r := because(e.record(target), record.Spare, record.Manual, "")
		r.Origin = "" // This server's admin decides it, for all.
		e.lift(r)
	}
	if e.flush(); e.health.kernelErr != nil {
		return targets, fmt.Errorf("the bans are lifted, but nftables has not followed yet: %w", e.health.kernelErr)
	}
	return targets, nil
}

// WriteBans writes the record of each ban in force as a line, oldest first.
func (e *Engine) WriteBans(w io.Writer) error {
	return WriteRecords(w, e.state, engineLock{e}, func(ban state.Ban) bool { return ban.Active(e.now) })
}

// WriteRecords writes the record of each chosen ban as a line, oldest first.
func WriteRecords(w io.Writer, s *state.Store, lock sync.Locker, choose func(state.Ban) bool) error {
	return records(s, lock, choose, func(line []byte) error {
		_, err := w.Write(append(line, '\n'))
		return err
	})
}

type engineLock struct{ e *Engine }

func (l engineLock) Lock()   { l.e.lock() }
func (l engineLock) Unlock() { l.e.unlock() }

// records calls fn with the record of each chosen ban, oldest first. It holds
// the lock only for moments, so that a slow reader delays no ban.
func records(s *state.Store, lock sync.Locker, choose func(state.Ban) bool, fn func(line []byte) error) error {
	type entry struct {
		target netip.Prefix
		since  int64
	}
	var entries []entry
	lock.Lock()
	for target, ban := range s.Bans() {
		if choose(ban) {
			entries = append(entries, entry{target, ban.Since})
		}
	}
	lock.Unlock()
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.since, b.since), a.target.Addr().Compare(b.target.Addr()))
	})
	for chunk := range slices.Chunk(entries, 256) {
		var lines [][]byte
		var errs error
		lock.Lock()
		for _, entry := range chunk {
			if ban := s.Ban(entry.target); choose(ban) {
				line, err := s.Record(ban)
				lines, errs = append(lines, line), cmp.Or(errs, err)
			}
		}
		lock.Unlock()
		for i := 0; i < len(lines) && errs == nil; i++ {
			errs = fn(lines[i])
		}
		if errs != nil {
			return errs
		}
	}
	return nil
}

// Revision changes whenever a ban is made or lifted.
func (e *Engine) Revision() int64 { return e.revision.Load() }

// Targets returns what is banned, and when the first of those bans ends.
func (e *Engine) Targets() (targets []netip.Prefix, firstEnd time.Time) {
	e.lock()
	defer e.unlock()
	end := e.now.Add(time.Hour).UnixMilli()
	for target, ban := range e.state.Active(e.now) {
		targets, end = append(targets, target), min(end, ban.Until)
	}
	return targets, e.ticked.Add(time.UnixMilli(end).Sub(e.now))
}
