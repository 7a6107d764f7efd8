package agent_test

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"spoofwall/agent/cases"
	"spoofwall/agent/serve/control"
	"spoofwall/lab/fakedns"
)

// flood logs a claim from each of n addresses.
func (w *world) flood(n int, addr func(i int) netip.Addr) {
	for from := 0; from < n; from += 1000 {
		var lines strings.Builder
		for i := from; i < from+1000; i++ {
			lines.WriteString(line(addr(i), googlebot, w.now()))
		}
		w.feed(lines.String())
	}
}

// dropsWithinASecond wants that of a new impostor, counted from a given moment.
func (w *world) dropsWithinASecond(addr netip.Addr, since time.Time) {
	w.t.Helper()
	w.feed(line(addr, googlebot, w.now()))
	w.wait(time.Until(since.Add(time.Second)))
	if !w.dropped(addr) || time.Since(since) > time.Second {
		w.t.Errorf("after %s, %s is dropped: %t", time.Since(since), addr, w.dropped(addr))
	}
}

func TestANetworkThatFloodsLosesOnlyItsOwnPlace(t *testing.T) {
	in64 := func(i int) netip.Addr { return ip(fmt.Sprintf("2001:db8:f:f::%x:%x", i>>16, i&0xffff)) }
	for name, c := range map[string]struct {
		claims, maxOpen int
		addr            func(i int) netip.Addr
	}{
		"a /64": {60_000, cases.MaxIn64, in64},
		"two /48s": {cases.MaxChecking + 20_000, cases.MaxChecking + 1000, func(i int) netip.Addr {
			return ip(fmt.Sprintf("2001:db8:%x:%x::1", 0xe+i>>16, i&0xffff))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				for _, zone := range []string{"e", "f"} {
					w.zone.FailZone(zone+".0.0.0.8.b.d.0.1.0.0.2.ip6.arpa", fakedns.Timeout)
				}
				began := time.Now()
				w.flood(c.claims, c.addr)
				w.dropsWithinASecond(impostor, began)
				w.dropsWithinASecond(ip("2001:db8:1::1"), time.Now())
				if checking, waiting := w.pipeline.Open(); checking+waiting > c.maxOpen || !w.warns("flood of claims") {
					w.t.Errorf("%d claims are open; warned: %t", checking+waiting, w.warns("flood of claims"))
				}
			})
		})
	}
	t.Run("a /64 that answers costs few lookups, and is banned whole", func(t *testing.T) {
		inWorld(t, func(w *world) {
			w.flood(60_000, in64)
			w.wait(time.Minute / 2)
			lookups := 0
			for i := range 60_000 {
				lookups += w.zone.QueriesFor(in64(i))
			}
			if lookups > cases.MaxIn64 || !w.dropped(in64(59_999)) {
				w.t.Errorf("%d lookups; the last address is dropped: %t", lookups, w.dropped(in64(59_999)))
			}
		})
	})
}

func TestAFloodThatDNSAnswersSlowlyHoldsUpNoBan(t *testing.T) {
	inWorld(t, func(w *world) {
		w.request(ip("203.0.113.1"), googlebot)
		w.slowness.Store(int64(40 * time.Millisecond))
		began := time.Now()
		w.flood(cases.MaxChecking+20_000, func(i int) netip.Addr { return ip(fmt.Sprintf("2001:db8:%x:%x::1", 0xe+i>>16, i&0xffff)) })
		w.dropsWithinASecond(impostor, began)
	})
}

func TestABanned64CostsFewLookups(t *testing.T) {
	inWorld(t, func(w *world) {
		in64 := func(i int) netip.Addr { return ip(fmt.Sprintf("2001:db8:f:f::%x", i+1)) }
		for i := range 300 {
			w.request(in64(i), googlebot)
		}
		lookups := 0
		for i := range 300 {
			lookups += w.zone.QueriesFor(in64(i))
		}
		if lookups > 50 || !w.dropped(in64(299)) {
			w.t.Errorf("%d lookups; the last address is dropped: %t", lookups, w.dropped(in64(299)))
		}

		genuine := in64(300)
		w.zone.Host(genuine, "crawl-1.googlebot.com")
		w.wait(time.Second)
		w.request(genuine, googlebot)
		if w.dropped(genuine) {
			w.t.Error("a crawler among them did not end the ban")
		}
	})
}

func TestASyncThatHangsHoldsUpNoBan(t *testing.T) {
	inWorld(t, func(w *world) {
		release := make(chan struct{})
		defer close(release)
		w.request(ip("203.0.113.1"), googlebot)
		w.disk.fault.Store(new(func() error { <-release; return os.ErrClosed }))
		go w.pipeline.Checkpoint(nil, false)
		w.wait(time.Second)
		if w.disk.calls.Load() != 1 {
			w.t.Fatal("no sync is under way")
		}
		w.dropsWithinASecond(impostor, time.Now())
		_, err := w.pipeline.Unban(control.UnbanRequest{All: true})
		w.must(err)
		w.expect(impostor, "ban:no-ptr unban:manual", false)
	})
}

func TestAFailedSyncIsShownAndTriedAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		w.request(impostor, googlebot)
		before, err := os.Stat(w.path("state"))
		w.must(err)
		w.disk.fault.Store(new(func() error { return syscall.EIO }))
		w.pipeline.Checkpoint(nil, false)
		if !w.warns("disk not synced") {
			w.t.Error("no warning")
		}
		w.disk.fault.Store(nil)
		w.pipeline.Checkpoint(nil, false)
		after, err := os.Stat(w.path("state"))
		w.must(err)
		if w.warns("disk not synced") || os.SameFile(before, after) {
			w.t.Error("the state should have been written again, and the warning be gone")
		}
		calls := w.disk.calls.Load()
		w.pipeline.Checkpoint(nil, false)
		if w.disk.calls.Load() != calls {
			w.t.Error("files with no new ban were synced")
		}
		w.skip(0)
		w.expect(impostor, "ban:no-ptr", true)
	})
}

func TestAKernelThatFailsOrHangsHoldsUpNoDecision(t *testing.T) {
	for _, hangs := range []bool{false, true} {
		t.Run(fmt.Sprint("hangs: ", hangs), func(t *testing.T) {
			inWorld(t, func(w *world) {
				release, later := make(chan struct{}), ip("203.0.113.8")
				w.kernel.fault.Store(new(func() error {
					if hangs {
						<-release
					}
					return syscall.ENOBUFS
				}))
				w.request(impostor, googlebot)
				w.request(later, googlebot)
				w.expect(later, "ban:no-ptr", false)
				w.wait(5 * time.Second)
				var status control.Status
				w.pipeline.Figures(&status)
				if status.Bans != 2 || !w.warns("firewall not working") {
					w.t.Errorf("%d bans; warned: %t", status.Bans, w.warns("firewall not working"))
				}
				if _, err := w.pipeline.Unban(control.UnbanRequest{Target: netip.PrefixFrom(later, 32)}); err == nil {
					w.t.Error("an unban that nftables lacks was called done")
				}

				w.kernel.fault.Store(nil)
				close(release)
				w.wait(time.Minute / 2)
				w.expect(impostor, "ban:no-ptr", true)
				w.expect(later, "ban:no-ptr unban:manual", false)
				if w.warns("firewall not working") {
					w.t.Error("the warning stays")
				}
			})
		})
	}
}

func TestAStepOfTheClockRewritesNoBan(t *testing.T) {
	inWorld(t, func(w *world) {
		w.flood(2000, func(i int) netip.Addr { return netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)}) })
		w.wait(5 * time.Second)
		size := func() int64 {
			info, err := os.Stat(w.path("state"))
			w.must(err)
			return info.Size()
		}
		before := size()
		w.skew.Store(int64(48 * time.Hour))
		w.dropsWithinASecond(impostor, time.Now())
		if grown := size() - before; grown > 2000 {
			w.t.Errorf("the state grew by %d bytes", grown)
		}
		var bans strings.Builder
		w.must(w.pipeline.Ledger.WriteBans(&bans))
		if n := strings.Count(bans.String(), `"until":"2027-01-04T12:15:`); n != 2001 {
			w.t.Errorf("%d bans are listed with their new end", n)
		}
	})
}
