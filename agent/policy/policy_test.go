package policy_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"testing"
	"time"

	"spoofwall/agent/policy"
	"spoofwall/agent/verify"
)

func TestDecide(t *testing.T) {
	all := policy.Situation{RuleBans: true, Reached: true}
	but := func(change func(*policy.Situation)) policy.Situation {
		s := all
		change(&s)
		return s
	}
	guarded := but(func(s *policy.Situation) { s.Guard.Reason = policy.CDN })
	for _, c := range []struct {
		identity verify.Identity
		policy.Situation
		want string
	}{
		{verify.Impostor, all, "ban "},
		{verify.Genuine, all, "allow "},
		{verify.Genuine, guarded, "allow "},
		{verify.Unknown, all, "wait "},
		{verify.Unknown, guarded, "spare "},
		{verify.Impostor, guarded, "spare "},
		{verify.Impostor, policy.Situation{}, "observe rule-observes"},
		{verify.Impostor, but(func(s *policy.Situation) { s.FromHeader = true }), "observe address-from-header"},
		{verify.Impostor, but(func(s *policy.Situation) { s.Reached = false }), "observe below-threshold"},
		{verify.Impostor, but(func(s *policy.Situation) { s.DryRun = true }), "observe dry-run"},
	} {
		if decision, held := policy.Decide(c.identity, c.Situation); fmt.Sprint(decision, " ", held) != c.want {
			t.Errorf("%s in %+v: got %s %s, want %s", c.identity, c.Situation, decision, held, c.want)
		}
	}
}

func TestSharedAddresses(t *testing.T) {
	const hour = 499_700
	site := new(policy.SiteNamed("example.com"))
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
			now := policy.Hour(hour)
			for i := range c.agents * c.repeats {
				now += policy.Hour(c.hoursApart)
				batch := []policy.Sighting{{Addr: office, Agent: uint32(i%c.agents+1) << 16, Hour: now, Site: site, Requests: 1}}
				for range c.flood {
					n := random.Uint32()
					stranger := netip.AddrFrom16([16]byte{0x20, 1, 0xd, 0xb8, 12: byte(n), byte(n >> 8), byte(n >> 16), byte(n >> 24)})
					batch = append(batch, policy.Sighting{Addr: stranger, Agent: n, Hour: now, Site: site, Requests: 1})
				}
				crowds.Learn(batch)
			}
			if got := crowds.Guard(policy.Single(office), time.Unix(int64(now)*3600, 0)).Reason == policy.SharedAddress; got != c.want {
				t.Errorf("shared is %t", got)
			}
		})
	}
}

func TestWhatIsABrowser(t *testing.T) {
	for agent, want := range map[string]bool{
		"Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0":                      true,
		"Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148":   true,
		"Opera/9.80 (Android; Opera Mini/36.2.2254/119.132; U; en) Presto/2.12.423 Version/12.16":     true,
		"Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; Probe; +https://example.com)": false,
		"Mozilla/5.0": false, "Mozilla/5.0 7": false, "0": false, "a": false, "curl/8": false, "Firefox/1": false,
	} {
		if policy.IsBrowser([]byte(agent)) != want {
			t.Errorf("%q: want %t", agent, want)
		}
	}
}

func TestMadeUpHostsPushOutNoRealSite(t *testing.T) {
	const hour = 499_700
	traffic, proxy := policy.NewTraffic(), netip.MustParseAddr("192.0.2.1")
	traffic.Learn([]policy.Sighting{{Addr: proxy, Site: &policy.Site{Group: "shop.example", Known: true}, Hour: hour, Requests: 20}})
	heap := func(hosts int) uint64 {
		for i := range hosts {
			site := policy.SiteNamed(fmt.Sprint(hosts, "-", i, ".example"))
			traffic.Learn([]policy.Sighting{{Addr: proxy.Next(), Site: &site, Hour: hour, Requests: 1}})
		}
		runtime.GC()
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	if full, later := heap(2*policy.MaxSites), heap(20*policy.MaxSites); later > full*5/4 {
		t.Errorf("the heap grew from %d to %d bytes", full, later)
	}
	if guard := traffic.Leads(proxy, time.Unix(hour*3600, 0)); guard.Reason != policy.UnlistedProxy {
		t.Errorf("the proxy's guard is %+v", guard)
	}
}
