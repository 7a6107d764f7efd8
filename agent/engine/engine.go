// Package engine makes the daemon's decisions and keeps the ban log, the state
// and the kernel in step with them.
//
// One mutex covers everything, and nothing waits for the network under it.
// A ban is written to the ban log first, so the log doubles as the journal from
// which the state recovers its last moments after a kill.
package engine

import (
	"context"
	"iter"
	"log/slog"
	"maps"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"spoofwall/agent/cases"
	"spoofwall/agent/config"
	"spoofwall/agent/identity/ranges"
	"spoofwall/agent/identity/verify"
	"spoofwall/agent/input/follow"
	"spoofwall/agent/input/sift"
	"spoofwall/agent/ledger/banlog"
	"spoofwall/agent/ledger/state"
	"spoofwall/agent/policy"
	"spoofwall/agent/record"
	"spoofwall/firewall"
)

// Limits. Past each, work is delayed or forgotten and a warning says so.
const (
	// MaxChecking claims can wait for their first lookup; then reading pauses.
	MaxChecking = 50_000
	// MaxWaiting claims are retried; more are checked at their next request.
	MaxWaiting = 50_000
	// MaxBans addresses can be banned or have strikes.
	MaxBans = 4_000_000

	// maxForeign keeps other servers from using up the room for this one's own bans.
	maxForeign  = MaxBans / 4 * 3
	maxSettled  = 50_000
	maxNetworks = 20_000
	tickEvery   = 250 * time.Millisecond
)

// Kernel is the packet filter.
type Kernel interface {
	Rebuild(firewall.Spec, iter.Seq[firewall.Ban]) error
	Configure(firewall.Spec) error
	Apply(add []firewall.Ban, lift []netip.Prefix) error
	Check() error
	Dropped() (uint64, error)
}

// Options are an Engine's surroundings.
type Options struct {
	Config *config.Config
	Lists  ranges.Snapshot
	Own    []netip.Addr
	State  *state.Store
	BanLog *banlog.Writer
	// Kernel is nil if this server drops no packets.
	Kernel Kernel
	DryRun bool
	Log    *slog.Logger
	// OnRecord, if set, sees each record after the kernel has, with its JSON
	// line. It runs under the Engine's lock.
	OnRecord func(r *record.Record, line []byte)

	// Exchange and Wall are nil outside tests.
	Exchange verify.Exchange
	Wall     func() time.Time
}

// Engine is the daemon's core. It is safe for concurrent use.
type Engine struct {
	opts     Options
	ctx      context.Context
	state    *state.Store
	verifier *verify.Verifier
	traffic  *policy.Traffic
	judge    atomic.Pointer[cases.Judge]
	cfg      atomic.Pointer[config.Config]
	sifting  atomic.Pointer[sift.Settings]
	expires  time.Time
	answers  chan answer

	mu      sync.Mutex
	room    *sync.Cond // signalled when Observe may be able to go on
	now     time.Time  // the wall clock when mu was taken
	ticked  time.Time  // the monotonic clock at that moment
	started bool
	epoch   int // counts the changes of judge, which outdate settled cases
	proofs  policy.Proofs
	own     []netip.Addr

	open              map[caseKey]*kase
	settled           *simplelru.LRU[caseKey, *kase]
	checking, waiting int
	doubts            map[netip.Prefix]int // waiting cases in each /64

	neighbours *simplelru.LRU[netip.Prefix, []netip.Addr] // banned addresses in each /64
	probation  map[standing][]suspect
	trust      map[standing]verify.Trust
	rechecking int
	nextSweep  time.Time               // when the first recheck is due
	sweep      func() (struct{}, bool) // goes on with the sweep under way, if any
	endSweep   func()

	verification string    // a hash of the resolvers and host masks
	owedUntil    time.Time // when the last recheck outside the schedule is due

	written  []written                 // records since the last flush
	touched  map[netip.Prefix]struct{} // targets that the kernel has yet to hear of
	inKernel bool                      // the table has been built once
	revision atomic.Int64
	health   trouble

	marked    banlog.Mark // as last saved
	positions map[string]follow.Position
	synced    int64 // the revision that is on disk
}

type written struct {
	record record.Record
	line   []byte
}

// New restores the state and brings the kernel in line with it. Claims wait
// until Start. The Engine stops working when ctx ends.
func New(ctx context.Context, opts Options) (*Engine, error) {
	if opts.Wall == nil {
		opts.Wall = time.Now
	}
	e := &Engine{
		opts: opts, ctx: ctx, state: opts.State, traffic: policy.NewTraffic(), answers: make(chan answer, 1024), own: opts.Own,
		open: map[caseKey]*kase{}, doubts: map[netip.Prefix]int{}, touched: map[netip.Prefix]struct{}{},
		probation: map[standing][]suspect{}, trust: map[standing]verify.Trust{}, health: newHealth(),
		positions: maps.Collect(state.Notes[follow.Position](opts.State, state.Position)),
	}
	e.room = sync.NewCond(&e.mu)
	e.settled, _ = simplelru.NewLRU[caseKey, *kase](maxSettled, nil)
	e.neighbours, _ = simplelru.NewLRU[netip.Prefix, []netip.Addr](maxNetworks, nil)
	e.verifier = verify.New(ctx, opts.Config.Verification(), verify.Options{
		Exchange: opts.Exchange,
		OnCheck:  func(c verify.Check) { e.deliver(func() { e.checked(c) }) },
	})
	context.AfterFunc(ctx, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.room.Broadcast()
	})

	e.lock()
	defer e.unlock()
	e.adopt(opts.Config, opts.Lists)
	if err := e.restore(); err != nil {
		return nil, err
	}
	return e, e.rebuild()
}

// Judge returns the rules and guards in force.
func (e *Engine) Judge() *cases.Judge { return e.judge.Load() }

// Start lets claims be decided.
func (e *Engine) Start() {
	e.lock()
	defer e.unlock()
	e.started = true
	e.room.Broadcast()
	e.verifier.Probe(0)
}

// Busy reports whether any claim has yet to have its first lookup.
func (e *Engine) Busy() bool {
	e.lock()
	defer e.unlock()
	return e.checking > 0 || !e.started
}

// answer is news from the verifier, to be taken in under the lock. They all
// travel through one channel, so that a check of a resolver is never handled
// before the denial that it follows up.
type answer func()

func (e *Engine) deliver(a answer) {
	select {
	case e.answers <- a:
	case <-e.ctx.Done():
	}
}

// Run takes in answers and does the timed work, until the Engine's context ends.
func (e *Engine) Run() {
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	var sweepOn <-chan time.Time
	for ticks := 0; ; {
		if sweepOn == nil && e.sweep != nil { // Only this goroutine sets it.
			sweepOn = time.After(sweepPause)
		}
		select {
		case <-sweepOn:
			sweepOn = nil
			e.lock()
			e.recheck()
			e.unlock()
		case <-e.ctx.Done():
			if e.sweep != nil {
				e.endSweep()
			}
			return
		case a := <-e.answers:
			e.lock()
			// What has queued up meanwhile shares one kernel transaction.
			a()
			for n := min(len(e.answers), 256); n > 0 && e.ctx.Err() == nil; n-- {
				(<-e.answers)()
			}
			e.unlock()
		case <-ticker.C:
			ticks++
			e.lock()
			e.tick(ticks)
			e.unlock()
		}
	}
}

func (e *Engine) tick(n int) {
	every := func(d time.Duration) bool { return n%int(d/tickEvery) == 0 }
	if every(500 * time.Millisecond) {
		e.repair()
	}
	j := e.Judge()
	if expires := e.expires; !expires.IsZero() && !e.now.Before(expires) {
		e.update(e.Config(), j.Lists)
	}
	if every(time.Hour) {
		e.prune()
	}
	if !e.started {
		return
	}
	e.retry()
	e.recheck()
	if every(time.Minute) && e.state.Len() > 0 {
		e.saveVerification()
		e.saveAlive()
	}
	if every(time.Second) {
		age := 30 * time.Second
		if e.waiting > 0 || len(e.probation) > 0 {
			age = time.Second
		}
		e.verifier.Probe(age)
	}
}

// lock takes the mutex and reads the clock for all that happens under it.
func (e *Engine) lock() {
	e.mu.Lock()
	e.readClock()
}

// unlock passes the changes on, and lets go of the mutex.
func (e *Engine) unlock() {
	defer e.mu.Unlock()
	e.flush()
}

func (e *Engine) flush() {
	e.applyToKernel()
	if len(e.written) == 0 {
		return
	}
	e.flushState()
	for i := range e.written {
		w := &e.written[i]
		e.announce(&w.record)
		if e.opts.OnRecord != nil {
			e.opts.OnRecord(&w.record, w.line)
		}
	}
	clear(e.written)
	if e.written = e.written[:0]; cap(e.written) > 1024 {
		e.written = nil
	}
}

// Update puts a new configuration, new lists or new addresses of this host in
// force at once, and lifts the bans that they clear.
func (e *Engine) Update(cfg *config.Config, lists ranges.Snapshot, own []netip.Addr) {
	e.lock()
	defer e.unlock()
	e.own = own
	e.update(cfg, lists)
}

func (e *Engine) update(cfg *config.Config, lists ranges.Snapshot) {
	old, oldConfig := e.Judge(), e.Config()
	next := e.adopt(cfg, lists)
	e.epoch++
	e.wake()
	reloaded := cfg != oldConfig
	if reloaded {
		e.verifier.Configure(cfg.Verification())
	}
	if reloaded || !next.Gate.Ranges.All.Equal(old.Gate.Ranges.All) {
		e.configureKernel()
		e.review(reloaded)
	}
}

func (e *Engine) adopt(cfg *config.Config, lists ranges.Snapshot) *cases.Judge {
	j := &cases.Judge{Rules: cfg.Rules, Lists: lists, Gate: policy.Gate{Ranges: cfg.Guards(lists, e.own, e.now), Proofs: &e.proofs, Traffic: e.traffic}}
	e.judge.Store(j)
	e.cfg.Store(cfg)
	e.sifting.Store(cfg.Sifting(lists))
	e.expires = cfg.GuardsEnd(e.now)
	return j
}

// Config returns the configuration in force.
func (e *Engine) Config() *config.Config { return e.cfg.Load() }

// Sifting returns what the per-line path needs of it.
func (e *Engine) Sifting() *sift.Settings { return e.sifting.Load() }
