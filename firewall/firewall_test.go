package firewall_test

import (
	"errors"
	"math"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"spoofwall/firewall"
	"spoofwall/lab"
)

func TestBansCoverOnlyTheirAddressesAndPorts(t *testing.T) {
	run(t, func(r *rig) {
		r.expectUsual(80)
		r.expectUsual(443)
		r.expect(served, 22, bad4, bad6, inBadNet)
		r.expect(served, 80, ip("2001:db8:2:1::99"))
	})
}

func TestBanCutsAnOpenConnectionThatAnotherTableAccepts(t *testing.T) {
	run(t, func(r *rig) {
		r.nft(`table inet other {
			chain early { type filter hook prerouting priority -400; accept; }
			chain input { type filter hook input priority 0; ct state established accept; }
		}`)
		for _, from := range []netip.Addr{good4, good6} {
			web, ssh := r.dial(lab.TCP, from, 443), r.dial(lab.TCP, from, 22)
			replies := func(conn net.Conn) bool {
				ok, err := r.site.Replies(conn, "ping")
				r.must(err)
				return ok
			}
			if !replies(web) {
				t.Errorf("%s is cut off before its ban", from)
			}
			r.must(r.Apply([]firewall.Ban{ban(from)}, nil))
			if web, ssh := replies(web), replies(ssh); web || !ssh {
				t.Errorf("banned %s: web replies %t, SSH replies %t", from, web, ssh)
			}
		}
	})
}

func TestPublishedPortsAreCoveredAndRoutedTrafficIsNot(t *testing.T) {
	run(t, func(r *rig) {
		backend, err := r.site.Server.AddBackend()
		r.must(err)
		r.must(backend.Echo(lab.TCP, 80, 8443))
		r.must(backend.Echo(lab.UDP, 8443))
		r.must(r.site.Server.DNAT(4443, backend, 8443))
		r.expect(served, 4443, bad4, bad6)
		r.must(r.Configure(firewall.Spec{Ports: []uint16{80, 4443}, Protected: spec.Protected}))
		r.expectUsual(4443)
		for _, from := range []netip.Addr{bad4, bad6} {
			if ok, err := backend.Answers(lab.TCP, from, 80); !ok {
				t.Errorf("traffic from %s is not routed: %v", from, err)
			}
		}
	})
}

func TestApplyIsIdempotent(t *testing.T) {
	run(t, func(r *rig) {
		mapped := netip.AddrFrom16(good4.As16())
		for range 2 {
			r.must(r.Apply([]firewall.Ban{ban(mapped), ban(good6), ban(good6)}, []netip.Prefix{single(bad4), single(bad4), single(bad6), badNet}))
			r.expect(dropped, 80, good4, good6)
			r.expect(served, 80, bad4, bad6, inBadNet)
		}
		r.must(r.Check())
	})
}

func TestTimeouts(t *testing.T) {
	run(t, func(r *rig) {
		r.must(r.Apply([]firewall.Ban{{Prefix: single(good4), For: time.Second}}, nil))
		r.must(r.Apply([]firewall.Ban{
			{Prefix: single(good4), For: math.MaxInt64},
			{Prefix: single(bad4), For: 2 * time.Second},
			{Prefix: single(bad6)},
			{Prefix: badNet, For: -time.Hour},
		}, nil))
		r.must(r.Close())
		for _, from := range []netip.Addr{bad4, bad6, inBadNet} {
			r.eventually("the ban of "+from.String()+" ends", func() bool { return r.answers(lab.TCP, from, 80) })
		}
		r.expect(dropped, 80, good4)
	})
}

func TestSameTimeoutRestartsTheClock(t *testing.T) {
	run(t, func(r *rig) {
		short := []firewall.Ban{{Prefix: single(good4), For: time.Second}}
		r.must(r.Apply(short, nil))
		time.Sleep(time.Second / 2)
		restarted := time.Now()
		r.must(r.Apply(short, nil))
		r.eventually("the ban ends", func() bool { return r.answers(lab.TCP, good4, 80) })
		if lasted := time.Since(restarted); lasted < 900*time.Millisecond {
			t.Errorf("the second ban lasted %s", lasted)
		}
	})
}

func TestBadPrefixIsRefusedAndRebuildRecovers(t *testing.T) {
	run(t, func(r *rig) {
		for _, prefix := range []netip.Prefix{{}, netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("2001:db8::/48")} {
			bans := []firewall.Ban{{Prefix: prefix, For: time.Hour}}
			if r.Apply(bans, nil) == nil || r.Rebuild(spec, slices.Values(bans)) == nil || r.Check() == nil {
				t.Errorf("%s was accepted", prefix)
			}
			r.expect(dropped, 80, bad4)
			r.rebuild()
		}
	})
}

func TestEveryOneOfThousandsArrives(t *testing.T) {
	run(t, func(r *rig) {
		const n = 5000
		bans := slices.Collect(many(n))
		expectListed := func(want int) {
			t.Helper()
			if got := strings.Count(r.nft("list table inet spoofwall"), "timeout 1h"); got != want {
				t.Errorf("the kernel holds %d bans, want %d", got, want)
			}
		}
		r.must(r.Apply(bans, nil))
		expectListed(len(bans))
		r.must(r.Rebuild(spec, many(n)))
		expectListed(len(bans))
		var lift []netip.Prefix
		for _, b := range bans {
			lift = append(lift, b.Prefix)
		}
		r.must(r.Apply(nil, lift))
		expectListed(0)
		r.must(r.Check())
	})
}

func TestConfigureKeepsTheBans(t *testing.T) {
	run(t, func(r *rig) {
		const n = 8000
		r.must(r.Apply(slices.Collect(many(n+2)), nil))
		r.must(r.Configure(manyRanges(n)))
		r.must(r.Check())
		r.expect(served, 80, nth(0), nth(1), nth(n-4), nth(n-1))
		r.expect(dropped, 80, nth(n), nth(n+1))

		everything := ranges(netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0"))
		r.must(r.Configure(firewall.Spec{Ports: spec.Ports, Protected: everything}))
		r.must(r.Check())
		r.expect(served, 80, bad4, bad6)

		r.must(r.Configure(firewall.Spec{Ports: []uint16{443, 443}}))
		r.must(r.Check())
		r.expect(dropped, 443, bad4, safe4, safe6)
		r.expect(served, 80, bad4)
	})
}

func TestNoGapWhileAHundredThousandBansAreReplaced(t *testing.T) {
	run(t, func(r *rig) {
		const n, port = 100_000, 8080
		spec := manyRanges(2000)
		spec.Ports = []uint16{80, port}
		r.must(r.Rebuild(spec, many(n)))
		sink, err := r.site.Server.ListenPacket(":8080")
		r.must(err)

		// The banned send all the time, and the protected are probed all the time.
		var done atomic.Bool
		var senders sync.WaitGroup
		defer senders.Wait()
		defer done.Store(true)
		conns := []net.Conn{r.dial(lab.UDP, bad4, port), r.dial(lab.UDP, bad6, port), r.dial(lab.UDP, inBadNet, port)}
		senders.Go(func() {
			for i := 0; !done.Load() && i < 10_000_000; i++ {
				if _, err := conns[i%len(conns)].Write([]byte("x")); err != nil {
					t.Error(err)
					return
				}
			}
		})
		senders.Go(func() {
			for i := 0; !done.Load() && i < 1_000_000; i++ {
				if ok, err := r.site.Server.Answers(lab.UDP, safe4, 80); !ok {
					t.Errorf("a protected address was dropped: %v", err)
					return
				}
			}
		})
		r.must(r.Rebuild(spec, many(n)))
		r.must(r.Configure(spec))
		r.must(r.Close())
		r.open()
		r.must(r.Rebuild(spec, many(n)))
		r.eventually("a packet is dropped", func() bool { return r.dropped() > 0 })
		done.Store(true)
		senders.Wait()

		_, err = r.dial(lab.UDP, good4, port).Write([]byte("x"))
		r.must(err)
		r.must(sink.SetReadDeadline(time.Now().Add(30 * time.Second)))
		_, first, err := sink.ReadFrom(make([]byte, 1))
		r.must(err)
		if first.(*net.UDPAddr).AddrPort().Addr().Unmap() != good4 {
			t.Errorf("a packet from %s got through", first)
		}
		r.expect(dropped, 80, nth(2000), nth(n/2+1), nth(n-4), nth(n-1))
		r.expect(served, 80, nth(n), nth(n+1))
	})
}

func (r *rig) dropped() uint64 {
	r.Helper()
	n, err := r.Dropped()
	r.must(err)
	return n
}

func TestDroppedAddsUpOverRebuilds(t *testing.T) {
	run(t, func(r *rig) {
		var want uint64
		dropOne := func() {
			t.Helper()
			r.answers(lab.UDP, bad4, 80)
			want++
			if r.dropped() != want {
				t.Errorf("%d packets were counted, want %d", r.dropped(), want)
			}
		}
		dropOne()
		r.rebuild()
		dropOne()
		saved := r.nft("list ruleset")
		for _, script := range []string{"flush ruleset", "flush ruleset\n" + saved, "reset counters"} {
			r.nft(script)
			r.dropped()
			r.rebuild()
			dropOne()
		}
		r.must(r.Close())
		r.open()
		r.rebuild()
		want = 0
		dropOne()
	})
}

func TestOpenChangesNothingAndRemoveLeavesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.inServer(func() {
		r.nft("add table ip spoofwall")
		before := r.nft("list ruleset")
		if strings.Contains(before, "inet") {
			t.Errorf("Open made\n%s", before)
		}
		r.rebuild()
		r.must(r.Remove())
		r.must(r.Remove())
		if after := r.nft("list ruleset"); after != before {
			t.Errorf("Remove left\n%s", after)
		}
	})
}

func TestOpenWithoutPrivilegeNamesTheFix(t *testing.T) {
	lab.Require(t)
	result := make(chan error)
	go func() {
		// The thread stays locked, so it ends with the goroutine.
		runtime.LockOSThread()
		var none [2]unix.CapUserData
		err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
		if err == nil {
			_, err = firewall.Open()
		}
		result <- err
	}()
	if err := <-result; !errors.Is(err, os.ErrPermission) || !strings.Contains(err.Error(), "--dry-run") || strings.Contains(err.Error(), "\n") {
		t.Errorf("got %v", err)
	}
}
