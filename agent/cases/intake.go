package cases

import (
	"time"

	"spoofwall/agent/policy"
	"spoofwall/agent/record"
)

// A full queue holds up reading only while DNS keeps up, which is keepingUp
// first lookups in patience. Nothing is lost then, and the wait is short.
const (
	patience  = 250 * time.Millisecond
	keepingUp = 250
)

// Learn takes in what a block shows of who reaches each site, and how.
func (c *Cases) Learn(batch *record.Batch) {
	now, _ := c.ledger.Now()
	for _, crowd := range c.Judge().Learn(batch, now) {
		c.ledger.SaveCrowd(crowd)
		c.mu.Lock()
		c.liftIfGuarded(crowd.Addr, now)
		c.mu.Unlock()
	}
}

// Observe takes in claims, and returns how many were too old to count. It waits
// only before Start, and while a full queue is draining fast. Its error means
// that the context has ended, and that it took none.
func (c *Cases) Observe(hits []record.Hit) (tooOld int, err error) {
	if len(hits) == 0 {
		return 0, nil
	}
	select {
	case <-c.started:
	case <-c.ctx.Done():
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	stalled := c.awaitRoom()
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	now, steady := c.readClock(), time.Now()
	for i := range hits {
		hit := &hits[i]
		hit.Unix = min(hit.Unix, now.Unix())
		if isTooOld(hit.Unix, now) {
			tooOld++
		} else {
			c.observe(hit, stalled, now, steady)
		}
	}
	return tooOld, nil
}

// awaitRoom lets go of the lock while it waits. It reports whether the queue is
// full and DNS is not keeping up.
func (c *Cases) awaitRoom() (stalled bool) {
	d := c.docket
	for d.checking >= MaxChecking && c.ctx.Err() == nil {
		if time.Since(c.gaps.stalled) < time.Second {
			return true
		}
		c.board.RaiseFor(time.Minute, overloaded)
		began, before := time.Now(), d.firstLookups
		for d.checking >= MaxChecking && d.firstLookups-before < keepingUp && c.ctx.Err() == nil {
			if time.Since(began) > patience {
				c.gaps.stalled = time.Now()
				return true
			}
			c.mu.Unlock()
			time.Sleep(5 * time.Millisecond)
			c.mu.Lock()
		}
	}
	return false
}

func isTooOld(unix int64, now time.Time) bool {
	return now.Unix()-unix > int64(policy.MaxLineAge/time.Second)
}

func (c *Cases) observe(hit *record.Hit, stalled bool, now, steady time.Time) {
	key, rule := caseKey{hit.Addr, hit.Robot.Name, hit.FromHeader, c.Judge().Observes(hit.Site.Name)}, hit.Robot.Rule()
	k, known := c.docket.settled.Get(key)
	// Most claims are a genuine crawler's, which no ban can cover.
	if known && k.decision == record.Allow && c.docket.answers(k, steady) {
		return
	}
	standing := c.ledger.Standing(hit.Addr, now)
	if standing.Banned {
		c.noteServed(hit, standing)
		return
	}
	if standing.PaidFor(hit.Unix) {
		return
	}
	if open := c.docket.open[key]; open != nil {
		open.count(hit.Unix, rule)
		return
	}
	if !known {
		k = &claimCase{siteObserves: key.siteObserves}
	}
	k.count(hit.Unix, rule)
	nowReached := k.held == record.BelowThreshold && k.reached(rule)
	if known && c.docket.answers(k, steady) && !nowReached {
		return
	}
	if c.docket.subnetFull(hit.Addr) || stalled && !c.docket.hasRoom(c.docket.checking, MaxChecking, hit.Addr) {
		c.noteFlood(hit.Addr, steady)
		return
	}
	k.claim, k.fromHeader = hit.Claim(), false
	c.examine(k, checking, now)
}
