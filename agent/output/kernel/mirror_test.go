package kernel_test

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"spoofwall/agent/health"
	"spoofwall/agent/output/kernel"
	"spoofwall/firewall"
)

func nth(i int) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)}), 32)
}

// world is a ledger and a kernel, with a Mirror between them.
type world struct {
	*kernel.Mirror
	t     *testing.T
	board health.Board
	log   bytes.Buffer
	stop  func()
	ready chan struct{}

	mu           sync.Mutex
	banned, held map[netip.Prefix]time.Duration
	queued       []netip.Prefix
	missed, gone bool
	fault        error
	hang         chan struct{}
	perBan       time.Duration // what a rebuild takes
	spec         firewall.Spec
	rebuilds     int
	configures   int
	dropped      uint64
}

func (w *world) with(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) InForce() iter.Seq2[netip.Prefix, time.Duration] {
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.All(maps.Clone(w.banned))
}

func (w *world) Left(target netip.Prefix) (left time.Duration) {
	w.with(func() { left = w.banned[target] })
	return left
}

func (w *world) Ready() <-chan struct{} { return w.ready }

func (w *world) Take() (targets []netip.Prefix, missed bool) {
	w.with(func() { targets, missed, w.queued, w.missed = w.queued, w.missed, nil, false })
	return targets, missed
}

// set bans a target, or lifts its ban if left is zero.
func (w *world) set(target netip.Prefix, left time.Duration) {
	w.with(func() {
		w.banned[target], w.queued = left, append(w.queued, target)
		if left == 0 {
			delete(w.banned, target)
		}
	})
	select {
	case w.ready <- struct{}{}:
	default:
	}
}

type filter struct{ *world }

func (f filter) call(change func()) (err error) {
	var hang chan struct{}
	f.with(func() { hang = f.hang })
	if hang != nil {
		<-hang
	}
	f.with(func() {
		err = f.fault
		if err == nil {
			change()
		}
	})
	return err
}

func (f filter) Rebuild(spec firewall.Spec, bans iter.Seq[firewall.Ban]) error {
	var perBan time.Duration
	f.with(func() { f.rebuilds, perBan = f.rebuilds+1, f.perBan })
	if err := f.call(func() { f.spec, f.gone, f.held = spec, false, map[netip.Prefix]time.Duration{} }); err != nil {
		return err
	}
	for ban := range bans {
		time.Sleep(perBan)
		f.with(func() { f.held[ban.Prefix] = ban.For })
	}
	return nil
}

func (f filter) Configure(spec firewall.Spec) error {
	return f.call(func() { f.spec, f.configures = spec, f.configures+1 })
}

func (f filter) Apply(add []firewall.Ban, lift []netip.Prefix) error {
	if err := f.Check(); err != nil {
		return err
	}
	return f.call(func() {
		for _, ban := range add {
			f.held[ban.Prefix] = ban.For
		}
		for _, target := range lift {
			delete(f.held, target)
		}
	})
}

func (f filter) Check() error {
	var gone error
	err := f.call(func() {
		if f.gone {
			gone = errors.New("it was deleted")
		}
	})
	return errors.Join(err, gone)
}

func (f filter) Dropped() (n uint64, err error) {
	err = f.call(func() { n = f.dropped })
	return n, err
}

var web = firewall.Spec{Ports: []uint16{80, 443}}

func run(t *testing.T, body func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, ready: make(chan struct{}, 1), banned: map[netip.Prefix]time.Duration{nth(0): time.Hour}}
		var err error
		w.Mirror, err = kernel.New(filter{w}, web, w, w, &w.board, slog.New(slog.NewTextHandler(&w.log, nil)))
		if err != nil {
			t.Fatal(err)
		}
		w.expectInStep()
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { w.Run(ctx) })
		w.stop = func() {
			cancel()
			running.Wait()
		}
		defer w.stop()
		body(t, w)
	})
}

func (w *world) expectInStep() {
	w.t.Helper()
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if !maps.Equal(w.held, w.banned) || len(w.board.Warnings()) > 0 {
		w.t.Errorf("the kernel differs, with %d of %d bans, or there are warnings: %v", len(w.held), len(w.banned), w.board.Warnings())
	}
}

func (w *world) expectFault(text string) {
	w.t.Helper()
	synctest.Wait()
	if got := w.board.Warnings(); len(got) != 1 || got[0].Name != "firewall not working" || got[0].Minor || !strings.Contains(got[0].Detail, text) {
		w.t.Errorf("the warnings are %v, want one with %q", got, text)
	}
	if err := w.Sync(w.t.Context()); err == nil || !strings.Contains(err.Error(), text) {
		w.t.Errorf("Sync gave %v, want %q", err, text)
	}
}

func (w *world) sync() {
	w.t.Helper()
	if err := w.Sync(w.t.Context()); err != nil {
		w.t.Fatal(err)
	}
}

func TestFollowsBansAndSpec(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.set(nth(1), time.Minute)
		w.set(nth(0), 0)
		w.expectInStep()
		w.Configure(firewall.Spec{Ports: []uint16{80, 443}})
		w.sync()
		w.Configure(firewall.Spec{Ports: []uint16{8080}})
		w.sync()
		if w.configures != 1 || w.rebuilds != 1 || !slices.Equal(w.spec.Ports, []uint16{8080}) {
			t.Errorf("%d configures and %d rebuilds left ports %v", w.configures, w.rebuilds, w.spec.Ports)
		}
	})
}

func TestMissedChangesAreMadeUp(t *testing.T) {
	run(t, func(_ *testing.T, w *world) {
		w.with(func() { w.banned[nth(5)], w.missed = time.Hour, true })
		w.set(nth(1), time.Minute)
		w.expectInStep()
	})
}

func TestDeletedTableIsRebuilt(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.with(func() { w.gone, w.held = true, nil })
		time.Sleep(500 * time.Millisecond)
		w.expectInStep()
		if got := w.log.String(); !strings.Contains(got, `"rebuilt the nftables table" because="it was deleted"`) {
			t.Errorf("the log says %q", got)
		}
	})
}

func TestKernelThatFails(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.with(func() { w.fault = errors.New("out of memory") })
		if _, err := kernel.New(filter{w}, web, w, w, new(health.Board), slog.Default()); err == nil {
			t.Error("New gave no error")
		}
		w.set(nth(1), time.Hour)
		w.expectFault("out of memory")
		w.Configure(firewall.Spec{Ports: []uint16{8080}})
		for i := range 600 {
			w.set(nth(i), time.Hour)
			time.Sleep(100 * time.Millisecond)
		}
		w.with(func() {
			if w.rebuilds > 25 {
				t.Errorf("%d rebuilds in a minute", w.rebuilds)
			}
			w.fault = nil
		})
		time.Sleep(5 * time.Second)
		w.expectInStep()
		if !slices.Equal(w.spec.Ports, []uint16{8080}) {
			t.Errorf("the ports are %v", w.spec.Ports)
		}
	})
}

func TestKernelThatHangs(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.with(func() { w.dropped = 7 })
		if got := w.Dropped(); got != 7 {
			t.Errorf("Dropped is %d", got)
		}
		hang := make(chan struct{})
		w.with(func() { w.hang, w.dropped = hang, 8 })
		w.set(nth(1), time.Hour)
		began := time.Now()
		w.Configure(firewall.Spec{})
		w.Configure(web)
		if got := w.Dropped(); got != 7 || time.Since(began) > 100*time.Millisecond {
			t.Errorf("Dropped is %d after %s", got, time.Since(began))
		}
		time.Sleep(3 * time.Second)
		w.expectFault("has not answered")
		w.set(nth(2), time.Hour)
		close(hang)
		w.expectInStep()
	})
}

func TestRunEndsAlthoughTheKernelHangs(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		hang := make(chan struct{})
		defer close(hang)
		w.with(func() { w.hang = hang })
		w.set(nth(1), time.Hour)
		began := time.Now()
		w.stop()
		if took := time.Since(began); took > 2*time.Second {
			t.Errorf("it took %s", took)
		}
	})
}

func TestRunAppliesWhatIsQueued(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.with(func() { w.banned[nth(1)], w.queued = time.Hour, []netip.Prefix{nth(1)} })
		w.stop()
		w.expectInStep()
		if w.Sync(t.Context()) == nil {
			t.Error("Sync gave no error after the end")
		}
	})
}

func TestNewBanOvertakesALongRebuild(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.with(func() {
			for i := range 50_000 {
				w.banned[nth(i)] = time.Hour
			}
			w.gone, w.perBan = true, 200*time.Microsecond
		})
		time.Sleep(5 * time.Second)
		w.set(nth(60_000), time.Hour)
		w.set(nth(7), 0)
		time.Sleep(300 * time.Millisecond)
		w.with(func() {
			if w.held[nth(60_000)] == 0 || len(w.held) > 30_000 || len(w.board.Warnings()) > 0 {
				t.Errorf("with %d bans written, the new one has %s; warnings: %v", len(w.held), w.held[nth(60_000)], w.board.Warnings())
			}
		})
		w.sync()
		w.expectInStep()
	})
}

func TestTheBanThatFindsTheTableGoneGoesFirst(t *testing.T) {
	run(t, func(t *testing.T, w *world) {
		w.with(func() {
			for i := range 50_000 {
				w.banned[nth(i)] = time.Hour
			}
			w.gone, w.perBan = true, 200*time.Microsecond
		})
		w.set(nth(60_000), time.Hour)
		time.Sleep(300 * time.Millisecond)
		w.with(func() {
			if w.held[nth(60_000)] == 0 {
				t.Errorf("it is not among the first %d", len(w.held))
			}
		})
		w.sync()
		w.expectInStep()
	})
}
