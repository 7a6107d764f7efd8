// Package kernel keeps nftables in step with the ledger. One goroutine talks to
// the kernel, so a kernel that is slow, fails or hangs holds up nobody else.
package kernel

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"time"

	"spoofwall/agent/health"
	"spoofwall/firewall"
)

// Filter is the kernel's packet filter, as a *firewall.Firewall offers it.
type Filter interface {
	Rebuild(firewall.Spec, iter.Seq[firewall.Ban]) error
	Configure(firewall.Spec) error
	Apply(add []firewall.Ban, lift []netip.Prefix) error
	Check() error
	Dropped() (uint64, error)
}

// Bans are what the kernel should hold, each with the time it has left.
type Bans interface {
	InForce() iter.Seq2[netip.Prefix, time.Duration]
	Left(netip.Prefix) time.Duration
}

// Changes name the targets that were banned or lifted. Take also reports
// whether some were missed.
type Changes interface {
	Ready() <-chan struct{}
	Take() ([]netip.Prefix, bool)
}

const (
	hungAfter = 3 * time.Second        // without progress, a call counts as hung
	moment    = 100 * time.Millisecond // how long Dropped waits for a fresh count
	lastWait  = 2 * time.Second        // how long Run waits for its last changes
)

var (
	errHung    = fmt.Errorf("the kernel has not answered for %s", hungAfter)
	errStopped = errors.New("spoofwall is stopping")
)

var notWorking = health.Warning{Name: "firewall not working", Remedy: "check that the kernel has nf_tables and the service has CAP_NET_ADMIN"}

// Mirror makes the kernel a copy of the bans. It is safe for concurrent use.
type Mirror struct {
	table *table // only the goroutine of follow uses it, once New has returned
	watch *watchdog

	wanted     atomic.Pointer[firewall.Spec]
	dropped    atomic.Uint64
	configured chan struct{}
	syncs      chan chan error
	counts     chan chan struct{}
	stopped    chan struct{}
}

// New builds the table. Subscribe to the changes first, so that none is lost.
func New(filter Filter, spec firewall.Spec, bans Bans, changes Changes, board *health.Board, log *slog.Logger) (*Mirror, error) {
	m := &Mirror{
		watch:      &watchdog{board: board},
		configured: make(chan struct{}, 1),
		syncs:      make(chan chan error),
		counts:     make(chan chan struct{}),
		stopped:    make(chan struct{}),
	}
	m.table = &table{filter: filter, bans: bans, changes: changes, log: log, spec: spec, progress: m.watch.progress}
	m.wanted.Store(&spec)
	m.work(m.table.rebuild)
	if err := m.table.fault; err != nil {
		return nil, fmt.Errorf("set up nftables: %w", err)
	}
	return m, nil
}

// Run follows the changes until ctx ends, and then applies those that are
// queued. It returns even if the kernel hangs, and the Filter is then still in use.
func (m *Mirror) Run(ctx context.Context) {
	go m.follow(ctx)
	<-ctx.Done()
	select {
	case <-m.stopped:
	case <-time.After(lastWait):
	}
}

func (m *Mirror) follow(ctx context.Context) {
	defer close(m.stopped)
	checks := time.NewTicker(checkEvery)
	defer checks.Stop()
	for {
		select {
		case <-m.table.changes.Ready():
			m.work(m.update)
		case <-m.configured:
			m.work(m.update)
		case <-checks.C:
			m.work(m.table.check)
		case reply := <-m.syncs:
			m.work(m.updateOrRepair)
			reply <- m.table.fault
		case reply := <-m.counts:
			m.work(m.count)
			close(reply)
		case <-ctx.Done():
			m.work(m.updateOrRepair)
			return
		}
	}
}

// work runs a job that talks to the kernel, and keeps the warning true.
func (m *Mirror) work(job func()) {
	m.watch.start()
	job()
	m.watch.stop(m.table.fault)
}

func (m *Mirror) update() { m.table.update(*m.wanted.Load()) }

// updateOrRepair does not wait for the next attempt, because someone waits for it.
func (m *Mirror) updateOrRepair() {
	cause := m.table.fault
	m.update()
	if cause != nil {
		m.table.repair(cause)
	}
}

func (m *Mirror) count() {
	// A table that is gone is for the next check to find.
	if n, err := m.table.filter.Dropped(); err == nil {
		m.dropped.Store(n)
	}
}

// Configure queues new ports and protected ranges. It never blocks.
func (m *Mirror) Configure(spec firewall.Spec) {
	m.wanted.Store(&spec)
	select {
	case m.configured <- struct{}{}:
	default:
	}
}

// Sync waits until all that was queued or configured before the call is in the
// kernel, or says why it is not.
func (m *Mirror) Sync(ctx context.Context) error {
	reply := make(chan error, 1)
	syncs := m.syncs
	for !m.watch.hung() {
		select {
		case syncs <- reply:
			syncs = nil // Ask only once.
		case err := <-reply:
			return err
		case <-m.stopped:
			return errStopped
		case <-ctx.Done():
			return fmt.Errorf("wait for nftables: %w", context.Cause(ctx))
		case <-time.After(moment):
		}
	}
	return errHung
}

// Dropped returns the number of packets dropped. While the kernel is busy or
// hung, it is the last number known.
func (m *Mirror) Dropped() uint64 {
	counted, late := make(chan struct{}), time.After(moment)
	select {
	case m.counts <- counted:
		select {
		case <-counted:
		case <-late:
		}
	case <-m.stopped:
	case <-late:
	}
	return m.dropped.Load()
}
