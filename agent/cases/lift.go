package cases

import (
	"net/netip"
	"time"

	"spoofwall/agent/identity/verify"
	"spoofwall/agent/ledger"
	"spoofwall/agent/policy"
	"spoofwall/agent/record"
)

// The functions of this file need the lock.

// liftFor ends a ban that a guard now covers.
func (c *Cases) liftFor(ban ledger.Ban, guard policy.Guard, now time.Time) {
	old, j := c.ledger.Record(ban), c.Judge()
	r := ledger.Because(old, record.Spare, guard.Reason, guard.Detail)
	if robot := j.Rules.Robot(r.Robot); robot != nil {
		known, _ := j.Recall(r.IP, robot, now)
		facts := verify.Facts{Addr: r.IP, Now: now, Lists: j.Lists, DNS: known}
		if identity, reason := verify.Identify(robot, facts); identity == record.Genuine {
			r = ledger.Because(old, record.Allow, reason, "")
			r.Identity, r.Finding, r.Evidence = identity, "", facts.Evidence(robot, reason)
		}
	}
	if c.ledger.Lift(ban, r) {
		c.narrow(&old)
	}
}

// narrow follows the lifting of a /64: the impostor that widened it had no ban
// of its own, and is judged again.
func (c *Cases) narrow(old *record.Record) {
	if old.Prefix.IsValid() && old.Origin == "" {
		c.reopen(old)
	}
}

func (j *Judge) guardOf(ban ledger.Ban, now time.Time) policy.Guard {
	return j.Gate.Guard(ban.Target, ban.Maker != ledger.ByHand, now)
}

func (c *Cases) liftIfGuarded(addr netip.Addr, now time.Time) {
	for _, ban := range c.ledger.Covering(addr) {
		if guard := c.Judge().guardOf(ban, now); guard.Covers() {
			c.liftFor(ban, guard, now)
		}
	}
}

// liftNetworkOf ends a rule's ban of the /64 around an address that could not
// be judged, since that address may be genuine.
func (c *Cases) liftNetworkOf(doubt *record.Record) {
	for _, ban := range c.ledger.Covering(doubt.IP) {
		if ban.Target.IsSingleIP() || ban.Maker == ledger.ByHand {
			continue
		}
		old := c.ledger.Record(ban)
		if c.ledger.Lift(ban, ledger.Because(old, record.Wait, doubt.Reason, doubt.IP.String())) {
			c.narrow(&old)
		}
	}
}

func (c *Cases) proveByDNS(addr netip.Addr, l verify.Lookup, now time.Time) {
	if len(l.Confirmed) > 0 {
		c.ledger.Prove(addr, policy.Proof{Detail: l.Confirmed[0], Names: l.Confirmed, Resolver: l.Resolver})
		c.liftIfGuarded(addr, now)
	}
}

// proveByList keeps an address protected for a while after its list drops it.
func (c *Cases) proveByList(r *record.Record, now time.Time) {
	if old, _ := c.Judge().Gate.Proofs.Within(r.Target(), now); now.Sub(old.At) >= policy.ProofStands {
		c.ledger.Prove(r.IP, policy.Proof{Detail: r.Operator + "/" + r.Class})
		c.liftIfGuarded(r.IP, now)
	}
}
