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

// Examiner judges claims against one configuration and one set of lists.
// It is not safe for concurrent use.
type Examiner struct {
	Config *config.Config
	Judge  *cases.Judge

	sifting  *sift.Settings
	ctx      context.Context
	verifier *verify.Verifier
	answers  map[question]*answer
	nameless sync.Map      // of the shared lookups, by their nameless
	waiting  chan struct{} // holds one for each lookup under way
	// flawedLogs have shown that clients can forge addresses in them.
	flawedLogs map[string]bool
	pending    sync.WaitGroup
	asked      atomic.Int64
	answered   atomic.Int64
}

// New returns an Examiner that works until ctx ends. Exchange is nil outside tests.
func New(ctx context.Context, cfg *config.Config, lists ranges.Snapshot, exchange verify.Exchange) (*Examiner, error) {
	hostAddrs, err := config.HostAddrs()
	if err != nil {
		return nil, fmt.Errorf("find this host's addresses: %w", err)
	}
	return &Examiner{
		Config: cfg, sifting: cfg.Sifting(lists),
		Judge: &cases.Judge{Rules: cfg.Rules, Lists: lists, ObserveSites: cfg.ObserveSites,
			Gate: policy.Gate{Ranges: cfg.Guards(lists, hostAddrs, time.Now()), Proofs: new(policy.Proofs), Traffic: policy.NewTraffic()}},
		ctx: ctx, verifier: verify.New(ctx, cfg.Verification(), verify.Options{Exchange: exchange}),
		answers: map[question]*answer{}, waiting: make(chan struct{}, maxWaiting), flawedLogs: map[string]bool{},
	}, nil
}

// decide judges a claim whose lookup has ended.
func (x *Examiner) decide(c *record.Claim, robot *rules.Robot, dns *answer, h cases.Conduct, now time.Time) record.Record {
	c.FromHeader = c.FromHeader || x.flawedLogs[c.Log]
	return x.Judge.Decide(c, robot, dns.lookup(), h, now)
}

// ErrNoClaim means that a User-Agent names no robot.
var ErrNoClaim = errors.New(`that User-Agent names no robot, so there is nothing to verify; "spoofwall rules" lists the names`)

// Verify judges each address as if it had sent a User-Agent often enough for its
// rule. With none, an address is judged as the robot that it is proven to be,
// or else as the main robot of the first operator that bans.
func (x *Examiner) Verify(addrs []netip.Addr, userAgent string) ([]record.Record, error) {
	set := x.Config.Rules
	robots := mainRobots(set)
	if userAgent != "" {
		robots = []*rules.Robot{set.Match([]byte(userAgent))}
	}
	if len(robots) == 0 || robots[0] == nil {
		return nil, ErrNoClaim
	}
	for _, addr := range addrs {
		x.ask(addr, x.provenAs(addr, robots, verify.Lookup{}))
	}
	if err := x.wait(); err != nil {
		return nil, err
	}
	records := make([]record.Record, len(addrs))
	for i, addr := range addrs {
		l := x.answerTo(addr, robots[0]).lookup()
		robot := x.provenAs(addr, robots, l)
		claim := record.Claim{Addr: addr, UserAgent: userAgent, Unix: time.Now().Unix()}
		records[i] = x.Judge.Decide(&claim, robot, l, cases.Conduct{Reached: true}, time.Now())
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

func (x *Examiner) provenAs(addr netip.Addr, robots []*rules.Robot, l verify.Lookup) *rules.Robot {
	if len(l.Confirmed) > 0 || x.Judge.Gate.Ranges.Guard(record.Single(addr)).Covers() {
		facts := verify.Facts{Addr: addr, Now: time.Now(), Lists: x.Judge.Lists, DNS: l}
		for _, robot := range robots {
			if identity, _ := verify.Identify(robot, facts); identity == record.Genuine {
				return robot
			}
		}
	}
	return robots[0]
}
