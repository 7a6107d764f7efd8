package policy_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"spoofwall/agent/policy"
	"spoofwall/agent/record"
)

func TestDecide(t *testing.T) {
	all := policy.Situation{RuleBans: true, Reached: true}
	but := func(change func(*policy.Situation)) policy.Situation {
		s := all
		change(&s)
		return s
	}
	guarded := but(func(s *policy.Situation) { s.Guard.Reason = record.CDN })
	for _, c := range []struct {
		identity record.Identity
		policy.Situation
		want string
	}{
		{record.Impostor, all, "ban "},
		{record.Genuine, all, "allow "},
		{record.Genuine, guarded, "allow "},
		{record.Unknown, all, "wait "},
		{record.Unknown, guarded, "spare "},
		{record.Impostor, guarded, "spare "},
		{record.Impostor, policy.Situation{}, "observe rule-observes"},
		{record.Impostor, but(func(s *policy.Situation) { s.FromHeader = true }), "observe address-from-header"},
		{record.Impostor, but(func(s *policy.Situation) { s.Reached = false }), "observe below-threshold"},
		{record.Impostor, but(func(s *policy.Situation) { s.DryRun = true }), "observe dry-run"},
	} {
		if decision, held := policy.Decide(c.identity, c.Situation); fmt.Sprint(decision, " ", held) != c.want {
			t.Errorf("%s in %+v: got %s %s, want %s", c.identity, c.Situation, decision, held, c.want)
		}
	}
}

func TestSharedAddresses(t *testing.T) {
	const hour = 499_700
	site := new(record.SiteNamed("example.com"))
	office := netip.MustParseAddr("192.0.2.1")
	for name, c := range map[string]struct {
		agents, repeats, hoursApart, flood int
		want                               bool
	}{
		"three browsers":                  {3, 1, 0, 0, true},
		"three over most of a day":        {3, 1, 10, 0, true},
		"three among a million strangers": {3, 10, 0, 33_000, true},
		"two, however often":              {2, 50, 0, 0, false},
		"twelve over a week":              {12, 1, 14, 0, false},
	} {
		t.Run(name, func(t *testing.T) {
			crowds, random := policy.NewTraffic(), rand.New(rand.NewPCG(1, 1))
			now := record.Hour(hour)
			for i := range c.agents * c.repeats {
				now += record.Hour(c.hoursApart)
				batch := []record.Sighting{{Addr: office, Agent: uint32(i%c.agents+1) << 16, Hour: now, Site: site, Requests: 1}}
				for range c.flood {
					n := random.Uint32()
					stranger := netip.AddrFrom16([16]byte{0x20, 1, 0xd, 0xb8, 12: byte(n), byte(n >> 8), byte(n >> 16), byte(n >> 24)})
					batch = append(batch, record.Sighting{Addr: stranger, Agent: n, Hour: now, Site: site, Requests: 1})
				}
				crowds.Learn(batch)
			}
			if got := crowds.Guard(record.Single(office), time.Unix(int64(now)*3600, 0)).Reason == record.SharedAddress; got != c.want {
				t.Errorf("shared is %t", got)
			}
		})
	}
}

func TestMadeUpHostsPushOutNoRealSite(t *testing.T) {
	const hour = 499_700
	traffic, proxy := policy.NewTraffic(), netip.MustParseAddr("192.0.2.1")
	traffic.Learn([]record.Sighting{{Addr: proxy, Site: &record.Site{Group: "shop.example", Known: true}, Hour: hour, Requests: 20}})
	heap := func(hosts int) uint64 {
		for i := range hosts {
			site := record.SiteNamed(fmt.Sprint(hosts, "-", i, ".example"))
			traffic.Learn([]record.Sighting{{Addr: proxy.Next(), Site: &site, Hour: hour, Requests: 1}})
		}
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	if full, later := heap(2*policy.MaxSites), heap(20*policy.MaxSites); later > full*5/4 {
		t.Errorf("the heap grew from %d to %d bytes", full, later)
	}
	if guard := traffic.Leads(proxy, time.Unix(hour*3600, 0)); guard.Reason != record.UnlistedProxy {
		t.Errorf("the proxy's guard is %+v", guard)
	}
}

func TestASiteThatWasPushedOutIsLearntAgain(t *testing.T) {
	traffic, now := policy.NewTraffic(), time.Now()
	proxy, other := netip.MustParseAddr("198.51.100.1"), netip.MustParseAddr("198.51.100.2")
	seen := record.Sighting{Addr: proxy, Site: new(record.SiteNamed("a.example")), Hour: record.HourOf(now.Unix()), Requests: 1}
	traffic.Learn([]record.Sighting{seen})
	for i := range 5 * policy.MaxSites {
		one := record.Sighting{Addr: other, Site: new(record.SiteNamed(fmt.Sprint(i))), SiteHash: 1, Hour: seen.Hour, Requests: 1}
		two := one
		two.Addr = other.Next()
		traffic.Learn([]record.Sighting{one, two})
	}
	known := func() bool { return traffic.Reach(seen.Site, policy.NewRanges(nil), now).Direct }
	if known() {
		t.Fatal("the site has not been pushed out")
	}
	second := seen
	second.Addr = other
	traffic.Learn([]record.Sighting{seen, second, seen}) // Three runs are worth more than the others' two.
	if !known() {
		t.Error("the site's visitors are lost")
	}
}
