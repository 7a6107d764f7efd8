package e2e

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"spoofwall/agent/identity/ranges"
	"spoofwall/agent/record"
	"spoofwall/lab"
	"spoofwall/lab/rig"
)

// scatteredAddr returns distinct addresses that are neither adjacent nor in order.
func scatteredAddr(i int) netip.Addr {
	n := uint32(i) * 2654435761
	return netip.AddrFrom16([16]byte{0x20, 0x01, 0x0d, 0xb8, 0xf0 | byte(n>>28), byte(n >> 20), byte(n >> 12), byte(n >> 4), 15: 1 + byte(n&15)*2})
}

// bansGoOnDuringReload reloads, and logs one impostor after another until that is done.
func (s *server) bansGoOnDuringReload() {
	s.t.Helper()
	began := time.Now()
	s.must(s.Process().Signal(syscall.SIGHUP))
	var waits []time.Duration
	for i := 0; i == 0 || !strings.Contains(s.Output(), "reloaded"); i++ {
		if time.Since(began) > 2*time.Minute {
			s.t.Fatal("the reload does not end")
		}
		impostor := client{addr: netip.AddrFrom4([4]byte{198, 18, byte(i / 250), byte(1 + i%250)}), agent: rig.Googlebot}
		logged := time.Now()
		s.log(impostor)
		s.dropped(impostor)
		waits = append(waits, time.Since(logged))
		time.Sleep(100 * time.Millisecond)
	}
	slices.Sort(waits)
	usual, worst := waits[len(waits)/2], waits[len(waits)-1]
	s.t.Logf("the reload took %s; %d impostors waited %s as a rule and %s at worst", time.Since(began), len(waits), usual, worst)
	// The worst has some slack, because other tests share the machine.
	if usual > time.Second || worst > 4*time.Second {
		s.t.Error("the reload held up a ban")
	}
}

func TestLongAllowListHoldsUpNoBan(t *testing.T) {
	s := newServer(t)
	s.start()
	s.ban(nameless)
	var allow strings.Builder
	for i := range scaled(100_000) {
		fmt.Fprintf(&allow, "  - %s\n", scatteredAddr(i))
	}
	// The last entry finds no room in the kernel, and counts all the same.
	s.configure(fmt.Sprintf("allow:\n%s  - %s", &allow, nameless.addr))
	s.bansGoOnDuringReload()
	s.served(nameless)
	s.ban(forged)
	s.do("status")
}

func TestLongestListHoldsUpNeitherABanNorTheStart(t *testing.T) {
	s := newServer(t)
	s.start()
	var list strings.Builder
	fmt.Fprintln(&list, nameless.addr)
	for i := 0; list.Len() < scaled(ranges.MaxSize)-100; i++ {
		fmt.Fprintln(&list, scatteredAddr(i))
	}
	s.must(s.Write("edges.txt", list.String()))
	s.configure("cdns: [{name: big, lists: [edges.txt]}]")
	s.bansGoOnDuringReload()

	s.stop()
	began := time.Now()
	s.start()
	t.Logf("ready after %s", time.Since(began))
	s.log(nameless)
	s.ban(forged)
	s.until("the listed address is judged", func() bool { return len(s.records()[nameless.addr]) > 0 })
	if r := s.records()[nameless.addr][0]; r.Reason != record.CDN {
		t.Errorf("the record is %+v", r)
	}
	s.served(nameless)
}

func TestSecondDaemonLeavesTheTableAlone(t *testing.T) {
	s := newServer(t)
	second := &server{Server: rig.Install(t, s.Host, t.TempDir(), s.zone), t: t, site: s.site}
	second.configure("")
	second.start()
	second.ban(forged)
	second.stop()

	s.start()
	s.ban(nameless)
	s.nft("flush ruleset\n" + s.nft("list ruleset"))
	for _, args := range [][]string{{"run"}, {"cleanup"}, {"unban", forged.addr.String()}} {
		second.refuses(second.Command(args...), 1, "another spoofwall is running")
	}
	if s.answers(lab.TCP, nameless, 80) {
		t.Error("the first daemon's ban is gone")
	}

	s.kill()
	second.start()
	second.dropped(forged)
	second.served(nameless)
}
