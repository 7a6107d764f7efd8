// Package scan judges claims once, without acting on them: the work of scan,
// verify and explain. It needs no privilege and never touches the bans.
package scan

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"spoofwall/agent/cases"
	"spoofwall/agent/config"
	"spoofwall/agent/identity/ranges"
	"spoofwall/agent/identity/verify"
	"spoofwall/agent/input/sift"
	"spoofwall/agent/policy"
	"spoofwall/agent/record"
	"spoofwall/rules"
)

// Auditor judges claims against one configuration and one set of lists.
// It is not safe for concurrent use.
type Auditor struct {
	Config *config.Config
	Judge  *cases.Judge

	sifting  *sift.Settings
	ctx      context.Context
	verifier *verify.Verifier
	lookups  map[question]*verify.Lookup
	// headerLogs have shown a header in their address field.
	headerLogs map[string]bool
	pending    sync.WaitGroup
	asked      atomic.Int64
	answered   atomic.Int64
}

// question is one lookup: an address, as a witness about one operator sees it.
type question struct {
	addr netip.Addr
	rule *rules.Rule
}

// New returns an Auditor that works until ctx ends. Exchange is nil outside tests.
func New(ctx context.Context, cfg *config.Config, lists ranges.Snapshot, exchange verify.Exchange) (*Auditor, error) {
	own, err := config.OwnAddrs()
	if err != nil {
		return nil, fmt.Errorf("find this host's addresses: %w", err)
	}
	return &Auditor{
		Config: cfg, sifting: cfg.Sifting(lists),
		Judge: &cases.Judge{Rules: cfg.Rules, Lists: lists, Gate: policy.Gate{Ranges: cfg.Guards(lists, own, time.Now()), Proofs: new(policy.Proofs), Traffic: policy.NewTraffic()}},
		ctx:   ctx, verifier: verify.New(ctx, cfg.Verification(), verify.Options{Exchange: exchange}),
		lookups: map[question]*verify.Lookup{}, headerLogs: map[string]bool{},
	}, nil
}

// Lookups says how many lookups have ended and how many have begun. Unlike the
// other methods, it may be called at any time.
func (a *Auditor) Lookups() (answered, asked int64) { return a.answered.Load(), a.asked.Load() }

// ask starts the lookup that a claim needs, unless it needs none or has it.
func (a *Auditor) ask(addr netip.Addr, robot *rules.Robot) {
	q := question{addr, robot.Rule()}
	if a.lookups[q] != nil {
		return
	}
	if _, ask := a.Judge.Recall(addr, robot, time.Now()); !ask {
		return
	}
	l := new(verify.Lookup)
	a.lookups[q] = l
	a.asked.Add(1)
	a.pending.Add(1)
	a.verifier.Submit(addr, q.rule, verify.NewClaim, func(answer verify.Lookup) {
		*l = answer
		a.answered.Add(1)
		a.pending.Done()
	})
}

// wait returns when every lookup has ended.
func (a *Auditor) wait() error {
	done := make(chan struct{})
	go func() {
		a.pending.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-a.ctx.Done():
	}
	return a.ctx.Err()
}

func (a *Auditor) lookup(addr netip.Addr, robot *rules.Robot) verify.Lookup {
	if l := a.lookups[question{addr, robot.Rule()}]; l != nil {
		return *l
	}
	return verify.Lookup{}
}

// decide judges a claim whose lookup has ended. Reached says whether its
// requests met the rule's threshold.
func (a *Auditor) decide(c *record.Claim, robot *rules.Robot, reached bool, then *cases.Surroundings) record.Record {
	c.FromHeader = c.FromHeader || a.headerLogs[c.Log]
	h := cases.Conduct{Reached: reached, Then: then}
	return a.Judge.Decide(c, robot, a.lookup(c.Addr, robot), h, time.Now())
}

// ErrNoClaim means that a User-Agent names no robot.
var ErrNoClaim = errors.New(`that User-Agent names no robot, so there is nothing to verify; "spoofwall rules" lists the names`)

// Verify judges each address as if it had sent a User-Agent often enough for its
// rule. With none, an address is judged as the robot that it is proven to be,
// or else as the main robot of the first operator that bans.
func (a *Auditor) Verify(addrs []netip.Addr, userAgent string) ([]record.Record, error) {
	set := a.Config.Rules
	robots := mainRobots(set)
	if userAgent != "" {
		robots = []*rules.Robot{set.Match([]byte(userAgent))}
	}
	if len(robots) == 0 || robots[0] == nil {
		return nil, ErrNoClaim
	}
	for _, addr := range addrs {
		a.ask(addr, a.provenAs(addr, robots, verify.Lookup{}))
	}
	if err := a.wait(); err != nil {
		return nil, err
	}
	records := make([]record.Record, len(addrs))
	for i, addr := range addrs {
		l := a.lookup(addr, robots[0])
		robot := a.provenAs(addr, robots, l)
		claim := record.Claim{Addr: addr, UserAgent: userAgent, Unix: time.Now().Unix()}
		records[i] = a.Judge.Decide(&claim, robot, l, cases.Conduct{Reached: true}, time.Now())
	}
	return records, nil
}

// mainRobots returns the first robot of each class, those that ban first.
func mainRobots(set *rules.Set) []*rules.Robot {
	var banning, others []*rules.Robot
	for _, rule := range set.Rules {
		for _, class := range rule.Classes {
			switch {
			case !rule.Enabled || len(class.Robots) == 0:
			case class.Robots[0].Bans():
				banning = append(banning, class.Robots[0])
			default:
				others = append(others, class.Robots[0])
			}
		}
	}
	return append(banning, others...)
}

func (a *Auditor) provenAs(addr netip.Addr, robots []*rules.Robot, l verify.Lookup) *rules.Robot {
	if len(l.Confirmed) > 0 || a.Judge.Gate.Ranges.All.Contains(addr) {
		facts := verify.Facts{Addr: addr, Now: time.Now(), Lists: a.Judge.Lists, DNS: l}
		for _, robot := range robots {
			if identity, _ := verify.Identify(robot, facts); identity == record.Genuine {
				return robot
			}
		}
	}
	return robots[0]
}
