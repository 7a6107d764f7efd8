package cases

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"spoofwall/agent/identity/verify"
	"spoofwall/agent/ledger"
	"spoofwall/agent/ledger/state"
	"spoofwall/agent/policy"
	"spoofwall/agent/record"
	"spoofwall/rules"
)

// Rechecks start in batches, at 2,000 a second, and rest while maxRechecking are queued.
const (
	recheckBatch  = 20
	recheckPause  = 10 * time.Millisecond
	maxRechecking = 1000
)

// reconsiderBans lifts the bans that the guards, and if asked the rules, no
// longer allow. It takes the lock only for those.
func (c *Cases) reconsiderBans(rulesToo bool) {
	in := c.current.Load()
	checkAll := rulesToo && c.ledger.SetFingerprint(fingerprint(in.Verify))
	if checkAll {
		owned := func(name string) bool { return in.Rules.Owner(name) != nil }
		c.ledger.ForgetProofs(func(p policy.Proof) bool { return len(p.Names) > 0 && !slices.ContainsFunc(p.Names, owned) })
	}
	// A ban's grounds are on disk, so they are read only if the terms have changed.
	notes, terms := c.ledger.Notes[string](state.Meta), in.banTerms()
	newTerms := rulesToo && (notes.Get(termsNote) != terms || c.ledger.Damaged())
	if newTerms {
		notes.Delete(termsNote)
		c.ledger.Flush()
		defer notes.Put(termsNote, terms)
	}
	now, _ := c.ledger.Now()
	for ban := range c.ledger.Bans() {
		if guard := in.guardOf(ban, now); guard.Covers() {
			c.mu.Lock()
			c.liftFor(ban, guard, now)
			c.mu.Unlock()
			continue
		}
		if newTerms && ban.Maker == ledger.ByRule && !in.stillBans(c.ledger.Grounds(ban)) {
			c.ledger.Lift(ban, ledger.Because(c.ledger.Record(ban), record.Observe, record.RuleChanged, ""))
		}
		if checkAll {
			c.ledger.CheckSoon(ban)
		}
	}
}

func (j *Judge) stillBans(g record.Grounds) bool {
	robot := j.Rules.Robot(g.Robot)
	return robot != nil && robot.Bans() && !j.Observes(g.Site, g.Log) && !robot.Rule().Excepts(g.UserAgent)
}

// termsNote has the banTerms that every ban in force is known to meet.
const termsNote = "ban-terms"

// banTerms is a hash of all that stillBans goes by.
func (j *Judge) banTerms() string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q", j.ObserveSites)
	for _, robot := range j.Rules.BanningRobots() {
		fmt.Fprintf(hash, "%q %q", robot.Name, robot.Rule().Except)
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// fingerprint changes when a lookup could end otherwise: with the resolvers and host masks.
func fingerprint(s verify.Settings) string {
	hash := sha256.New()
	fmt.Fprint(hash, s.Resolvers)
	for _, rule := range s.Rules.Rules {
		for _, class := range rule.Classes {
			fmt.Fprint(hash, class.Hosts, rule.ExceptHosts)
		}
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// recheckBans looks up the banned addresses that are due, behind new claims,
// until the context ends.
func (c *Cases) recheckBans() {
	queued := make(chan struct{}, maxRechecking)
	for ticker := time.Tick(tickEvery); ; {
		select {
		case <-c.ctx.Done():
			return
		case <-ticker:
		}
		asked := 0
		for ban := range c.ledger.Due() {
			select {
			case <-c.ctx.Done():
				return
			case queued <- struct{}{}:
			}
			c.recheck(ban, func() { <-queued })
			asked++
			if asked%recheckBatch == 0 {
				time.Sleep(recheckPause)
			}
		}
	}
}

func (c *Cases) recheck(ban ledger.Ban, done func()) {
	r := c.ledger.Record(ban)
	var rule *rules.Rule
	if robot := c.Judge().Rules.Robot(r.Robot); robot != nil {
		rule = robot.Rule()
	}
	addr := r.IP
	c.verifier.Submit(addr, rule, verify.Background, func(l verify.Lookup) {
		defer done()
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.ctx.Err() == nil {
			c.proveByDNS(addr, l, c.readClock())
			c.ledger.Checked(ban, l.Fault == "" && !l.Trust.Bad())
		}
	})
}

// FlawedLog returns what a log's lines have ever shown of how clients can forge addresses in it.
func (c *Cases) FlawedLog(log string) record.FlawedLog {
	return c.ledger.Notes[record.FlawedLog](state.FlawedLog).Get(log)
}

// MarkFlawedLog notes that for good, and lifts the bans that came from the log,
// since any of them may be of an address that a client made up.
func (c *Cases) MarkFlawedLog(log string, flawed record.FlawedLog) {
	c.markHeaderCases(log)
	c.ledger.Notes[record.FlawedLog](state.FlawedLog).Put(log, flawed)
	c.ledger.Flush()
	for ban := range c.ledger.Bans() {
		// A ban that names no log is from a version that did not record it.
		if r := c.ledger.Record(ban); ban.Maker == ledger.ByRule && (r.Log == log || r.Log == "") {
			c.ledger.Lift(ban, ledger.Because(r, record.Observe, record.HeaderAddress, log))
		}
	}
}

// markHeaderCases keeps the open cases of a log from ending in a ban, also after a restart.
func (c *Cases) markHeaderCases(log string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	notes := c.ledger.Notes[savedCase](state.Claim)
	for key, k := range c.docket.open {
		if k.claim.Log != log {
			continue
		}
		k.fromHeader, k.changed = true, true
		if k.saved {
			notes.Put(key.String(), k.note())
		}
	}
}
