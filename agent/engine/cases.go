package engine

import (
	"net/netip"
	"slices"
	"time"

	"spoofwall/agent/cases"
	"spoofwall/agent/identity/verify"
	"spoofwall/agent/ledger/state"
	"spoofwall/agent/policy"
	"spoofwall/agent/record"
	"spoofwall/rules"
)

const (
	// A decision answers for an address's later requests for settledFor, or
	// for unsureFor if it rests on no identity.
	settledFor = time.Hour
	unsureFor  = time.Minute

	// A reverse zone always fails once it has done so this often, over this long.
	failuresNeeded = 4
	failingFor     = 2 * time.Minute
)

type caseKey struct {
	addr       netip.Addr
	robot      string
	fromHeader bool
}

func (k caseKey) String() string {
	if k.fromHeader {
		return k.addr.String() + " " + k.robot + " header"
	}
	return k.addr.String() + " " + k.robot
}

type phase uint8

const (
	settled  phase = iota
	checking       // on its first lookup
	waiting        // until retryAt
	retrying       // on a later lookup
)

// kase is all requests of one address in the name of one robot.
type kase struct {
	claim record.Claim // the first request, with the time of the latest
	times []int64      // the latest requests, kept only for a rule that counts them

	phase    phase
	saved    bool // the state has a note of it
	changed  bool // that note is out of date
	recorded bool // the ban log has its decision
	decision record.Decision
	held     record.Reason

	epoch      int
	until      time.Time // when to try again, or when a settled decision runs out
	attempts   int
	distrusted bool // its log has since turned out to take the address from a header
	doubted    bool // it counts among its /64's doubts

	failures     int
	failingSince time.Time
}

func (c *kase) key() caseKey { return caseKey{c.claim.Addr, c.claim.Robot, c.claim.FromHeader} }

func (c *kase) count(unix int64, rule *rules.Rule) {
	c.claim.Unix, c.changed = max(c.claim.Unix, unix), true
	if rule.Requests == 1 || c.phase != settled && c.reached(rule) {
		return
	}
	i, _ := slices.BinarySearch(c.times, unix+1)
	c.times = slices.Insert(c.times, i, unix)
	c.times = c.times[max(len(c.times)-rule.Requests, 0):]
}

func (c *kase) reached(rule *rules.Rule) bool {
	return rule.Requests == 1 || policy.Reached(c.times, rule.Requests, rule.Window)
}

// Learn takes in what a block shows of who reaches each site, and how.
func (e *Engine) Learn(block *record.Batch) {
	crowded := e.Judge().Learn(block, e.opts.Wall())
	if len(crowded) == 0 {
		return
	}
	e.lock()
	defer e.unlock()
	for _, s := range crowded {
		if e.state.Count(state.Shared) < policy.MaxShared {
			state.Put(e.state, state.Shared, s.Addr.String(), s.Hour)
		}
		e.liftIfGuarded(s.Addr)
	}
}

// Observe takes in claims, and returns how many were too old to count. It waits
// only before Start and while MaxChecking claims are queued. Its error means
// that the Engine has stopped and took none.
func (e *Engine) Observe(hits []record.Hit) (tooOld int, err error) {
	if len(hits) == 0 {
		return 0, nil
	}
	e.mu.Lock()
	defer e.unlock()
	for e.ctx.Err() == nil && (!e.started || e.checking >= MaxChecking) {
		if e.started {
			e.health.paused = time.Now()
		}
		e.room.Wait()
	}
	if err := e.ctx.Err(); err != nil {
		return 0, err
	}
	e.readClock()
	for i := range hits {
		hit := &hits[i]
		if hit.Unix = min(hit.Unix, e.now.Unix()); e.tooOld(hit.Unix) {
			tooOld++
		} else {
			e.observe(hit)
		}
	}
	return tooOld, nil
}

func (e *Engine) tooOld(unix int64) bool {
	return e.now.Unix()-unix > int64(policy.MaxLineAge/time.Second)
}

func (e *Engine) observe(hit *record.Hit) {
	if ban := e.ownBan(hit.Addr); ban.Active(e.now) {
		e.health.noteServed(hit, ban, len(e.Config().DenyFiles) > 0)
		return
	}
	if e.answeredFor(hit.Addr, hit.Unix) {
		return
	}
	key, rule := caseKey{hit.Addr, hit.Robot.Name, hit.FromHeader}, hit.Robot.Rule()
	c, known := e.settled.Get(key)
	if !known {
		if c = e.open[key]; c != nil {
			c.count(hit.Unix, rule)
			return
		}
		c = &kase{}
	}
	c.count(hit.Unix, rule)
	if known && c.epoch == e.epoch && e.ticked.Before(c.until) && (c.held != record.BelowThreshold || !c.reached(rule)) {
		return
	}
	c.claim, c.distrusted = hit.Claim(), false
	e.examine(c, checking)
}

// answeredFor reports whether a request was made before the address's last ban
// ended, so that it is no new strike.
func (e *Engine) answeredFor(addr netip.Addr, unix int64) bool {
	before := func(ban state.Ban) bool {
		if ban.Flags&state.Lifted != 0 {
			return unix*1000 <= ban.Until
		}
		// Logs count in seconds. While the ban held, the address could make no
		// request, so one from the second in which it ended came after it.
		return !ban.Active(e.now) && unix < ban.Until/1000
	}
	network, wide := record.Network(addr)
	return before(e.state.Ban(record.Single(addr))) || wide && before(e.state.Ban(network))
}

// move keeps the containers and counts in step with a case's phase.
func (e *Engine) move(c *kase, to phase) {
	e.tally(c, -1)
	// Whoever runs a reverse zone can make it fail, which casts no doubt on a /64.
	c.doubted = c.failures == 0
	if c.phase == settled && to != settled {
		e.settled.Remove(c.key())
		e.open[c.key()] = c
	}
	c.phase = to
	e.tally(c, +1)
	if to != settled {
		return
	}
	delete(e.open, c.key())
	if c.attempts, c.failures = 0, 0; c.saved {
		e.state.Delete(state.Claim, c.key().String())
		c.saved = false
	}
}

func (e *Engine) tally(c *kase, n int) {
	switch c.phase {
	case checking:
		if e.checking += n; e.checking == MaxChecking-1 {
			e.room.Broadcast()
		}
	case waiting, retrying:
		e.waiting += n
		if network, ok := record.Network(c.claim.Addr); ok && c.doubted {
			if e.doubts[network] += n; e.doubts[network] == 0 {
				delete(e.doubts, network)
			}
		}
	case settled:
	}
}

// robot returns the robot that a case claims, or closes the case if the rules
// no longer have it or its last request is too old.
func (e *Engine) robot(c *kase) *rules.Robot {
	robot := e.Config().Rules.Robot(c.claim.Robot)
	if robot == nil || !robot.Rule().Enabled || robot.Rule().Excepts(c.claim.UserAgent) || e.tooOld(c.claim.Unix) {
		e.move(c, settled)
		return nil
	}
	return robot
}

// examine decides a case now if that needs no DNS, and otherwise asks.
func (e *Engine) examine(c *kase, as phase) {
	e.move(c, as)
	robot := e.robot(c)
	if robot == nil {
		return
	}
	known, ask := e.Judge().Recall(c.claim.Addr, robot, e.now)
	if !ask {
		e.decide(c, robot, known)
		return
	}
	e.verifier.Submit(c.claim.Addr, robot.Rule(), as == retrying, func(l verify.Lookup) {
		e.deliver(func() { e.answered(c, l) })
	})
}

func (e *Engine) answered(c *kase, l verify.Lookup) {
	if l.Rules != e.Config().Rules {
		e.examine(c, c.phase)
		return
	}
	e.proveByDNS(c.claim.Addr, l)
	if !l.ZoneFailed() {
		c.failures = 0
	} else if c.failures++; c.failures == 1 {
		c.failingSince = e.ticked
	}
	if robot := e.robot(c); robot != nil {
		e.decide(c, robot, l)
	}
}

func (e *Engine) decide(c *kase, robot *rules.Robot, l verify.Lookup) {
	claim := c.claim
	claim.FromHeader = claim.FromHeader || c.distrusted
	r := e.Judge().Decide(&claim, robot, l, cases.History{
		Reached: c.reached(robot.Rule()), DryRun: e.opts.DryRun,
		KeepsFailing: c.failures >= failuresNeeded && e.ticked.Sub(c.failingSince) >= failingFor,
	}, e.now)
	if r.Reason == record.Listed {
		e.proveByList(&r)
	}
	if r.Decision == record.Ban {
		if e.strike(c, robot.Rule(), &r, l) {
			e.move(c, settled) // The ban answers for the address from here on.
		} else {
			e.postpone(c, &r)
		}
		return
	}
	if !c.recorded || c.decision != r.Decision {
		_, err := e.write(&r)
		c.recorded = err == nil
	}
	c.decision, c.held = r.Decision, r.Held
	if r.Decision == record.Wait {
		if !l.ZoneFailed() {
			e.liftNetworkOf(&r)
		}
		e.postpone(c, &r)
	} else {
		e.settle(c, r.Identity)
	}
}

func (e *Engine) settle(c *kase, identity record.Identity) {
	e.move(c, settled)
	if c.epoch, c.until = e.epoch, e.ticked.Add(settledFor); identity == record.Unknown {
		c.until = e.ticked.Add(unsureFor)
	}
	e.settled.Add(c.key(), c)
}

func (e *Engine) postpone(c *kase, r *record.Record) {
	if c.phase == checking && e.waiting >= MaxWaiting {
		e.health.unretried++
		e.health.overflowed = e.ticked
		e.settle(c, record.Unknown)
		return
	}
	if r.Reason == record.NoCanary || r.Reason == record.ListStale {
		c.attempts += 10 // Asking again changes neither, and a change wakes the case.
	}
	e.move(c, waiting)
	c.until = e.ticked.Add(policy.Backoff(c.attempts))
	c.attempts++
}

func (e *Engine) retry() {
	if e.waiting == 0 {
		return
	}
	for _, c := range e.open {
		if c.phase == waiting && !e.ticked.Before(c.until) {
			e.examine(c, retrying)
		}
	}
}

// wake ends the back-off of all cases, because what they waited for may have come.
func (e *Engine) wake() {
	for _, c := range e.open {
		c.until, c.attempts = time.Time{}, min(c.attempts, 3)
	}
}

// reopen takes up again the claim behind a lifted ban, with no new request.
func (e *Engine) reopen(r *record.Record) {
	e.resume(record.Claim{Addr: r.IP, Proxy: r.Proxy, Site: record.SiteNamed(r.Site), Log: r.Log,
		Robot: r.Robot, UserAgent: r.UserAgent, Path: r.Path, Unix: r.Time.Unix()}, nil)
}

// resume makes a claim a waiting case. With no times, it has already met its rule.
func (e *Engine) resume(claim record.Claim, times []int64) *kase {
	c := &kase{claim: claim, times: times}
	if open := e.open[c.key()]; open != nil {
		return open
	}
	if robot := e.Config().Rules.Robot(claim.Robot); robot != nil && times == nil {
		c.times = slices.Repeat([]int64{claim.Unix}, robot.Rule().Requests)
	}
	e.move(c, waiting)
	return c
}
