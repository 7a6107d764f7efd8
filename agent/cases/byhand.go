package cases

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"spoofwall/agent/identity/verify"
	"spoofwall/agent/ledger"
	"spoofwall/agent/record"
	"spoofwall/rules"
)

// BanByHand makes the admin's ban. It looks the address up first, so that a
// crawler that has never visited is not banned by a slip of the finger.
func (c *Cases) BanByHand(ctx context.Context, target netip.Prefix, length time.Duration, note string) (record.Record, error) {
	r := record.Record{Event: record.BanEvent, IP: target.Addr(), Reason: record.Manual, Decision: record.Ban,
		Detail: note[:min(len(note), record.MaxText)]}
	if network, ok := record.Network(r.IP); ok && network == target {
		r.Prefix = network
	}
	switch {
	case c.dryRun:
		return r, errors.New("this daemon is a dry run, and bans nobody")
	case !target.IsValid() || r.Target() != target:
		return r, fmt.Errorf("cannot ban %s: a ban covers one address, or one IPv6 /64 outside NAT64 and Teredo space", target)
	case length < time.Second || length > rules.MaxBanTime:
		return r, errors.New("a ban lasts from 1s to 365d")
	}
	if guard := c.Judge().Gate.Ranges.Guard(target); guard.Covers() {
		return r, ledger.GuardedError{Target: target, Guard: guard}
	}
	lookup, doubt, err := c.lookUpForAll(ctx, r.IP)
	if err != nil {
		return r, err
	}
	c.mu.Lock()
	c.proveByDNS(r.IP, lookup, c.readClock())
	c.mu.Unlock()
	facts := verify.Facts{Addr: r.IP, DNS: lookup}
	r.Finding, r.Evidence = doubt, facts.Evidence(nil, "")
	err = c.ledger.BanByHand(&r, length)
	return r, err
}

// lookUpForAll looks an address up with each operator that bans in mind. If the
// answer does not rule out that it is a crawler, doubt says why.
func (c *Cases) lookUpForAll(ctx context.Context, addr netip.Addr) (best verify.Lookup, doubt record.Reason, err error) {
	operators := slices.DeleteFunc(slices.Clone(c.Judge().Rules.Rules), func(r *rules.Rule) bool { return !r.Bans() || !r.UsesDNS() })
	if len(operators) == 0 {
		operators = []*rules.Rule{nil}
	}
	lookups := make(chan verify.Lookup, len(operators))
	for _, rule := range operators {
		c.verifier.Submit(addr, rule, verify.NewClaim, func(l verify.Lookup) { lookups <- l })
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
