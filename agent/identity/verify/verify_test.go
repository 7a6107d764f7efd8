package verify_test

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"

	"spoofwall/agent/config"
	"spoofwall/agent/identity/verify"
	"spoofwall/lab/fakedns"
	"spoofwall/rules"
)

var (
	ip       = netip.MustParseAddr
	client   = ip("192.0.2.10")
	client6  = ip("2001:db8::7")
	first    = netip.MustParseAddrPort("198.51.100.1:53")
	second   = netip.MustParseAddrPort("198.51.100.2:53")
	crawlers = "crawl-1.googlebot.com"
)

func shippedRules(t testing.TB) *rules.Set {
	path := filepath.Join(t.TempDir(), "spoofwall.yaml")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(config.Flags{Path: path})
	if err != nil {
		t.Fatal(err)
	}
	return cfg.Rules
}

func newZone() *fakedns.Zone {
	z := fakedns.New()
	z.Canaries()
	return z
}

func identify(v *verify.Verifier, robot *rules.Robot, addr netip.Addr) string {
	answers := make(chan verify.Lookup, 1)
	v.Submit(addr, robot.Rule(), verify.NewClaim, func(l verify.Lookup) { answers <- l })
	identity, reason := verify.Identify(robot, verify.Facts{Addr: addr, Now: time.Now(), DNS: <-answers})
	return fmt.Sprint(identity, " ", reason)
}

func numbered(n int, format string) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf(format, i)
	}
	return names
}

// These go over real sockets, so the library's own habits are covered.
func TestAnswers(t *testing.T) {
	set := shippedRules(t)
	host := func(name string) func(*fakedns.Zone) { return func(z *fakedns.Zone) { z.Host(client, name) } }
	failing := func(zone string, fault fakedns.Fault) func(*fakedns.Zone) {
		return func(z *fakedns.Zone) {
			z.Host(client, crawlers)
			z.FailZone(zone, fault)
		}
	}
	reverse := fakedns.ReverseName(client)
	const genuine = "genuine dns-confirmed"
	for _, c := range []struct {
		name, robot string
		addr        netip.Addr
		arrange     func(*fakedns.Zone)
		want        string
	}{
		{"a crawler", "Googlebot", client, host(crawlers), genuine},
		{"a name in mixed case, two labels deep", "Googlebot", client, host("Geo-Crawl-1.GEO.GoogleBot.com"), genuine},
		{"AdSense from a common crawler", "Mediapartners-Google", client, host(crawlers), genuine},
		{"a special crawler", "AdsBot-Google", client, host("rate-limited-proxy-192-0-2-10.google.com"), genuine},
		{"yandex.ru", "YandexBot", client, host("a.yandex.ru"), genuine},
		{"yandex.com", "YandexBot", client, host("1.spider.yandex.com"), genuine},
		{"yandex.net over IPv6, with an unrelated A record", "YandexImageResizer", client6, func(z *fakedns.Zone) {
			z.PTR(client6, "proxy.avatars.yandex.net")
			z.Forward("proxy.avatars.yandex.net", client, client6)
		}, genuine},
		{"the second of two names", "bingbot", client, func(z *fakedns.Zone) {
			z.Forward("msnbot-1.search.msn.com", client)
			z.PTR(client, "router.example.net", "msnbot-1.search.msn.com")
		}, genuine},
		{"the last of more names than UDP holds", "Googlebot", client, func(z *fakedns.Zone) {
			z.Forward(crawlers, client)
			z.PTR(client, append(numbered(80, "site-%d.example.net"), crawlers)...)
		}, genuine},
		{"aliases both ways", "Googlebot", client, func(z *fakedns.Zone) {
			z.CNAME(reverse, "10.0/25.2.0.192.in-addr.arpa")
			z.PTRAt("10.0/25.2.0.192.in-addr.arpa", crawlers)
			z.CNAME(crawlers, "real.example.net")
			z.Forward("real.example.net", client)
		}, genuine},
		{"cut over UDP only", "Googlebot", client, failing(reverse, fakedns.TruncatedUDP), genuine},

		{"no name", "Googlebot", client, func(*fakedns.Zone) {}, "impostor no-ptr"},
		{"no name over IPv6", "YandexBot", client6, func(*fakedns.Zone) {}, "impostor no-ptr"},
		{"a rented machine", "Googlebot", client, host("10.2.0.192.bc.googleusercontent.com"), "impostor foreign-ptr"},
		{"a longer domain", "Googlebot", client, host("a.fakegooglebot.com"), "impostor foreign-ptr"},
		{"the domain in the middle", "Googlebot", client, host("a.googlebot.com.example.net"), "impostor foreign-ptr"},
		{"a dot inside a label", "Googlebot", client, host(`evil\.googlebot.com`), "impostor foreign-ptr"},
		{"Yandex Cloud", "YandexBot", client, host("vm.yandexcloud.net"), "impostor foreign-ptr"},
		{"a forged name", "Googlebot", client, func(z *fakedns.Zone) { z.PTR(client, crawlers) }, "impostor forward-mismatch"},
		{"many forged names", "Googlebot", client, func(z *fakedns.Zone) { z.PTR(client, numbered(40, "c%d.googlebot.com")...) }, "impostor forward-mismatch"},
		{"a forged name under a wildcard", "YandexBot", client, func(z *fakedns.Zone) {
			z.PTR(client, "x.yandex.ru")
			z.Forward("x.yandex.ru", ip("203.0.113.242"))
		}, "impostor forward-mismatch"},

		{"a relay", "Googlebot", client, host("google-proxy-1.google.com"), "unknown other-class"},
		{"an operator with no canary", "PetalBot", client, host("a.example.net"), "unknown no-canary"},
		{"silence", "Googlebot", client, failing(reverse, fakedns.Timeout), "unknown dns-timeout"},
		{"SERVFAIL", "Googlebot", client, failing(reverse, fakedns.ServFail), "unknown dns-servfail"},
		{"REFUSED", "Googlebot", client, failing(reverse, fakedns.Refused), "unknown dns-refused"},
		{"a referral", "Googlebot", client, failing(reverse, fakedns.Referral), "unknown dns-bad-reply"},
		{"cut over TCP too", "Googlebot", client, failing(reverse, fakedns.Truncated), "unknown dns-bad-reply"},
		{"another question", "Googlebot", client, failing(reverse, fakedns.WrongQuestion), "unknown dns-bad-reply"},
		{"an alias loop", "Googlebot", client, func(z *fakedns.Zone) { z.CNAME(reverse, reverse) }, "unknown"},
		{"forward SERVFAIL", "Googlebot", client, failing(crawlers, fakedns.ServFail), "unknown dns-servfail"},
		{"a forward denial with no SOA", "Googlebot", client, failing(crawlers, fakedns.Blocked), "unknown dns-bad-reply"},
		{"a sinkhole", "Googlebot", client, failing(crawlers, fakedns.Sinkhole), "unknown dns-bad-reply"},
		{"a blocked domain, with an SOA", "Googlebot", client, failing("googlebot.com", fakedns.DenyAll), "unknown resolver-untrusted"},
		{"all reverse zones denied", "Googlebot", client, failing("arpa", fakedns.DenyAll), "unknown resolver-untrusted"},
		{"another operator's blocked domain", "Googlebot", client, func(z *fakedns.Zone) {
			z.Host(client, "1.spider.yandex.com")
			z.FailZone("yandex.com", fakedns.DenyAll)
		}, "unknown resolver-untrusted"},
		{"SERVFAIL for the operator's reverse zone", "Googlebot", client, func(z *fakedns.Zone) {
			z.FailZone("249.66.in-addr.arpa", fakedns.ServFail)
		}, "unknown"},
		{"SERVFAIL for another operator's reverse zone", "YandexBot", client, func(z *fakedns.Zone) {
			z.FailZone("249.66.in-addr.arpa", fakedns.ServFail)
		}, "impostor no-ptr"},
		{"one canary's name retired", "Googlebot", client, func(z *fakedns.Zone) { z.PTR(ip("66.249.66.1"), "gone.googlebot.com") }, "impostor no-ptr"},
		{"one canary retired", "Googlebot", client, func(z *fakedns.Zone) { z.Forget(ip("66.249.66.1")) }, "impostor no-ptr"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			z := newZone()
			c.arrange(z)
			server, stop, err := fakedns.Listen(z)
			if err != nil {
				t.Fatal(err)
			}
			defer stop()
			v := verify.New(t.Context(), verify.Settings{Rules: set, Resolvers: []netip.AddrPort{server}, Timeout: 2 * time.Second}, verify.Options{})
			if got := identify(v, set.Robot(c.robot), c.addr); !strings.HasPrefix(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

// bubble is a verifier on a fake clock, with a zone for each resolver.
type bubble struct {
	*verify.Verifier
	zones          map[netip.AddrPort]*fakedns.Zone
	tamper         func(query, reply *dns.Msg)
	inFlight, peak atomic.Int32
}

func inBubble(t *testing.T, resolvers []netip.AddrPort, test func(t *testing.T, b *bubble, set *rules.Set)) {
	set := shippedRules(t)
	synctest.Test(t, func(t *testing.T) {
		b := &bubble{zones: map[netip.AddrPort]*fakedns.Zone{first: newZone(), second: newZone()}}
		b.Verifier = verify.New(t.Context(), verify.Settings{Rules: set, Resolvers: resolvers, Timeout: 2 * time.Second}, verify.Options{
			Exchange: func(ctx context.Context, network string, server netip.AddrPort, query *dns.Msg) (*dns.Msg, error) {
				for n, peak := b.inFlight.Add(1), b.peak.Load(); n > peak && !b.peak.CompareAndSwap(peak, n); peak = b.peak.Load() {
				}
				defer b.inFlight.Add(-1)
				reply, err := b.zones[server].Exchange(ctx, network, query, 20*time.Millisecond)
				if err == nil && query.Question[0].Name == fakedns.ReverseName(client) && b.tamper != nil {
					b.tamper(query, reply)
				}
				return reply, err
			}})
		test(t, b, set)
	})
}

func TestADenialMustBeAWholeReply(t *testing.T) {
	for name, tamper := range map[string]func(query, reply *dns.Msg){
		"the query echoed": func(query, reply *dns.Msg) { *reply = *query },
		"no question":      func(_, reply *dns.Msg) { reply.Question = nil },
		"another type": func(_, reply *dns.Msg) {
			reply.Question = []dns.Question{{Name: reply.Question[0].Name, Qtype: dns.TypeA, Qclass: 1}}
		},
		"no recursion":      func(_, reply *dns.Msg) { reply.RecursionAvailable, reply.Authoritative = false, false },
		"empty with no SOA": func(_, reply *dns.Msg) { reply.Rcode, reply.Ns = dns.RcodeSuccess, nil },
		"FORMERR":           func(_, reply *dns.Msg) { reply.Rcode = dns.RcodeFormatError },
		"another owner": func(_, reply *dns.Msg) {
			rr, _ := dns.NewRR("other.example. PTR a.example.net.")
			reply.Rcode, reply.Answer = dns.RcodeSuccess, []dns.RR{rr}
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, []netip.AddrPort{first}, func(t *testing.T, b *bubble, set *rules.Set) {
				b.tamper = tamper
				if got := identify(b.Verifier, set.Robot("Googlebot"), client); got != "unknown dns-bad-reply" {
					t.Errorf("got %q", got)
				}
			})
		})
	}
}

func TestTrustLastsTenSeconds(t *testing.T) {
	inBubble(t, []netip.AddrPort{first}, func(t *testing.T, b *bubble, set *rules.Set) {
		identify(b.Verifier, set.Robot("Googlebot"), client)
		b.zones[first].Fail(fakedns.DenyAll)
		time.Sleep(10 * time.Second)
		if got := identify(b.Verifier, set.Robot("Googlebot"), client); got != "unknown resolver-untrusted" {
			t.Errorf("got %q", got)
		}
	})
}

func TestAVerifiedAddressServesAsACanary(t *testing.T) {
	inBubble(t, []netip.AddrPort{first}, func(t *testing.T, b *bubble, set *rules.Set) {
		b.zones[first].Host(client6, "a.petalsearch.com")
		identify(b.Verifier, set.Robot("PetalBot"), client6)
		time.Sleep(time.Second)
		if got := identify(b.Verifier, set.Robot("PetalBot"), client); got != "impostor no-ptr" {
			t.Errorf("got %q", got)
		}
	})
}

func TestABlockedDomainIsDistrustedByItself(t *testing.T) {
	inBubble(t, []netip.AddrPort{first}, func(t *testing.T, b *bubble, set *rules.Set) {
		z, robot, unseen := b.zones[first], set.Robot("YandexBot"), ip("192.0.2.11")
		z.Host(client6, "a.yandex.net")
		z.Host(unseen, "b.yandex.net")
		identify(b.Verifier, robot, client6)
		z.FailZone("yandex.net", fakedns.DenyAll)
		time.Sleep(time.Minute)
		for range 3 {
			if got := identify(b.Verifier, robot, unseen); got != "unknown resolver-untrusted" {
				t.Errorf("a name in it is %q", got)
			}
			time.Sleep(time.Second)
		}
		if got := identify(b.Verifier, robot, client); got != "impostor no-ptr" {
			t.Errorf("an address with no name is %q", got)
		}
	})
}

func TestOneFamilyDoesNotVouchForTheOther(t *testing.T) {
	for zone, unseen := range map[string]netip.Addr{"in-addr.arpa": client, "ip6.arpa": ip("2001:db8::8")} {
		inBubble(t, []netip.AddrPort{first}, func(t *testing.T, b *bubble, set *rules.Set) {
			z, robot := b.zones[first], set.Robot("Googlebot")
			z.Host(client6, crawlers)
			z.Host(unseen, "crawl-2.googlebot.com")
			identify(b.Verifier, robot, client6)
			z.FailZone(zone, fakedns.DenyAll)
			for range 3 {
				time.Sleep(time.Minute)
				if identify(b.Verifier, robot, unseen) != "unknown resolver-untrusted" {
					t.Errorf("with %s denied, the resolver is believed", zone)
				}
			}
		})
	}
}

func TestFailOver(t *testing.T) {
	for _, fault := range []fakedns.Fault{fakedns.Timeout, fakedns.ServFail, fakedns.DenyAll} {
		t.Run(fault.String(), func(t *testing.T) {
			inBubble(t, []netip.AddrPort{first, second}, func(t *testing.T, b *bubble, set *rules.Set) {
				b.zones[first].Fail(fault)
				b.zones[second].Host(client6, crawlers)
				genuine, start := identify(b.Verifier, set.Robot("Googlebot"), client6), time.Now()
				impostor := identify(b.Verifier, set.Robot("Googlebot"), client)
				if genuine != "genuine dns-confirmed" || impostor != "impostor no-ptr" || time.Since(start) > 100*time.Millisecond {
					t.Errorf("got %q, then %q after %s of the fake clock", genuine, impostor, time.Since(start))
				}
			})
		})
	}
}

func TestSlowLookupsStarveNobody(t *testing.T) {
	for name, slow := range map[string]func(i int) netip.Addr{
		"in one network":      func(i int) netip.Addr { return netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)}) },
		"in the same network": func(i int) netip.Addr { return ip(fmt.Sprintf("2001:db8::1:%x", i)) },
		"beside the claim":    func(i int) netip.Addr { return ip(fmt.Sprintf("2001:db8:ffff:%x::1", i)) },
		"in many networks":    func(i int) netip.Addr { return ip(fmt.Sprintf("3fff:%x::%x", i%500, i)) },
		"in a network each":   func(i int) netip.Addr { return ip(fmt.Sprintf("3fff:%x::1", i)) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, []netip.AddrPort{first}, func(t *testing.T, b *bubble, set *rules.Set) {
				robot := set.Robot("Googlebot")
				var all sync.WaitGroup
				for i := range 3000 {
					b.zones[first].FailAddr(slow(i), fakedns.Timeout)
					all.Add(1)
					b.Submit(slow(i), robot.Rule(), verify.NewClaim, func(verify.Lookup) { all.Done() })
				}
				for range 40 {
					time.Sleep(370 * time.Millisecond)
					start := time.Now()
					// The flood goes on, so the claim is not simply the newest.
					if name != "in the same network" {
						time.AfterFunc(time.Millisecond, func() { b.Submit(slow(1), robot.Rule(), verify.NewClaim, func(verify.Lookup) {}) })
					}
					if got := identify(b.Verifier, robot, client6); got != "impostor no-ptr" || time.Since(start) > 500*time.Millisecond {
						t.Fatalf("got %q after %s of the fake clock", got, time.Since(start))
					}
				}
				all.Wait()
				if b.peak.Load() >= 150 {
					t.Errorf("%d queries at once", b.peak.Load())
				}
			})
		})
	}
}

func TestADeadResolverIsNotWaitedForAgainAndAgain(t *testing.T) {
	inBubble(t, []netip.AddrPort{first}, func(t *testing.T, b *bubble, set *rules.Set) {
		b.zones[first].Fail(fakedns.Timeout)
		var all sync.WaitGroup
		start := time.Now()
		for i := range 10_000 {
			all.Add(1)
			b.Submit(ip(fmt.Sprintf("2001:db8::%x", i)), set.Robot("Googlebot").Rule(), verify.NewClaim, func(verify.Lookup) { all.Done() })
		}
		all.Wait()
		if time.Since(start) > 10*time.Second {
			t.Errorf("it took %s of the fake clock", time.Since(start))
		}
	})
}
