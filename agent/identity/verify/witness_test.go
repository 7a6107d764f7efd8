package verify_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"spoofwall/agent/identity/verify"
	"spoofwall/lab/fakedns"
	"spoofwall/rules"
)

const untrusted = "unknown resolver-untrusted"

var nameless = ip("203.0.113.1")

func (b *bubble) expect(t *testing.T, robot *rules.Robot, addr netip.Addr, want string) {
	t.Helper()
	if got := identify(b.Verifier, robot, addr); !strings.HasPrefix(got, want) {
		t.Errorf("%s: got %q, want %q", addr, got, want)
	}
}

// warmCache fills the resolver's cache as another program would, unknown to the verifier.
func warmCache(t *testing.T, z *fakedns.Zone, set *rules.Set) {
	z.Cache(time.Hour)
	other := verify.New(t.Context(), verify.Settings{Rules: set, Resolvers: []netip.AddrPort{first}, Timeout: time.Second}, exchangeWith(z))
	other.Test(set.Robot("Googlebot").Rule())
	other.Test(set.Robot("YandexBot").Rule())
	time.Sleep(3 * time.Second)
}

func TestAFilterOnOneZoneFromTheFirstStart(t *testing.T) {
	for _, c := range []struct {
		zone, robot, name string
		addr              netip.Addr
	}{
		{"ip6.arpa", "Googlebot", crawlers, client6},
		{"google.com", "AdsBot-Google", "rate-limited-proxy-1.google.com", client},
		{"googleusercontent.com", "Googlebot", "1.gae.googleusercontent.com", client},
		{"yandex.net", "YandexBot", "a.yandex.net", client},
		{"yandex.ru", "Googlebot", "a.yandex.ru", client},
	} {
		for _, fault := range []fakedns.Fault{fakedns.DenyAll, fakedns.DenyAsZone, fakedns.DenyEmpty, fakedns.Blocked} {
			for _, cached := range []bool{false, true} {
				if cached && fault == fakedns.DenyEmpty {
					continue // From one zone, that reply cannot be told from a "yes".
				}
				t.Run(fmt.Sprint(c.zone, " ", fault, " cached ", cached), func(t *testing.T) {
					inBubble(t, []netip.AddrPort{first}, func(t *testing.T, b *bubble, set *rules.Set) {
						z := b.zones[first]
						z.Witnesses()
						z.Host(c.addr, c.name)
						if cached {
							warmCache(t, z, set)
						}
						z.FailZone(c.zone, fault)
						b.expect(t, set.Robot(c.robot), c.addr, "unknown")
						b.expect(t, set.Robot(c.robot), nameless, "impostor no-ptr")
						if !strings.Contains(fmt.Sprint(b.Checks()), "("+c.zone+")") {
							t.Errorf("the checks do not name the zone: %v", b.Checks())
						}
					})
				})
			}
		}
	}
}

func TestAWarmCacheDoesNotVouchForItsUpstream(t *testing.T) {
	for _, fault := range []fakedns.Fault{fakedns.None, fakedns.DenyAll, fakedns.DenyEmpty, fakedns.Blocked} {
		for _, onInternet := range []bool{false, true} {
			t.Run(fmt.Sprint(fault, " on the internet ", onInternet), func(t *testing.T) {
				inBubble(t, []netip.AddrPort{first}, func(t *testing.T, b *bubble, set *rules.Set) {
					z, want := b.zones[first], untrusted
					if onInternet {
						z.Witnesses()
					}
					warmCache(t, z, set)
					z.Fail(fault)
					if fault == fakedns.None {
						want = "impostor no-ptr"
					}
					for _, addr := range []netip.Addr{client, client6} {
						if got := identify(b.Verifier, set.Robot("Googlebot"), addr); got != want && (fault != fakedns.Blocked || got != "unknown dns-bad-reply") {
							t.Errorf("%s: got %q, want %q", addr, got, want)
						}
					}
				})
			})
		}
	}
}

func TestALieLeftInTheCacheIsNotBelieved(t *testing.T) {
	inBubble(t, []netip.AddrPort{first}, func(t *testing.T, b *bubble, set *rules.Set) {
		z, robot := b.zones[first], set.Robot("Googlebot")
		z.Host(client, crawlers)
		warmCache(t, z, set)
		z.Fail(fakedns.DenyAll)
		b.expect(t, robot, client, untrusted)
		z.Fail(fakedns.None)
		time.Sleep(time.Second)
		b.Test(robot.Rule())
		b.expect(t, robot, client, untrusted)
		b.expect(t, robot, nameless, "impostor no-ptr")

		// A new verifier, as that of a scan, has seen no lie.
		b.Verifier = verify.New(t.Context(), verify.Settings{Rules: set, Resolvers: []netip.AddrPort{first}, Timeout: time.Second}, exchangeWith(z))
		b.expect(t, robot, client, untrusted)
		time.Sleep(5 * time.Minute)
		b.expect(t, robot, client, "genuine")
	})
}

// Asking again cannot expose this lie, so its age has to.
func TestAnEmptyAnswerLeftInTheCacheIsNotBelieved(t *testing.T) {
	inBubble(t, []netip.AddrPort{first}, func(t *testing.T, b *bubble, set *rules.Set) {
		z, robot := b.zones[first], set.Robot("Googlebot")
		z.Host(client, crawlers)
		warmCache(t, z, set)
		z.Fail(fakedns.DenyEmpty)
		b.expect(t, robot, client, untrusted)
		z.Fail(fakedns.None)
		time.Sleep(5 * time.Second)
		b.Test(robot.Rule())
		b.expect(t, robot, client, untrusted)
		b.expect(t, robot, nameless, "impostor no-ptr")
	})
}

func TestASmallFilteredZoneGivesItselfAway(t *testing.T) {
	for _, fault := range []fakedns.Fault{fakedns.DenyAsZone, fakedns.Blocked} {
		inBubble(t, []netip.AddrPort{first}, func(t *testing.T, b *bubble, set *rules.Set) {
			b.zones[first].Witnesses()
			b.zones[first].FailZone("2.0.192.in-addr.arpa", fault)
			b.expect(t, set.Robot("Googlebot"), client, "unknown dns-bad-reply")
		})
	}
}

func TestAResolverThatKnowsOnlyTheCanariesBansAtOnce(t *testing.T) {
	inBubble(t, []netip.AddrPort{first}, func(t *testing.T, b *bubble, set *rules.Set) {
		z, robot := b.zones[first], set.Robot("Googlebot")
		z.PTR(client, "rate-limited-proxy-1.google.com")
		b.Test(robot.Rule())
		start := time.Now()
		b.expect(t, robot, client6, "impostor no-ptr")
		b.expect(t, robot, client, "impostor forward-mismatch")
		if took := time.Since(start); took != 3*20*time.Millisecond {
			t.Errorf("three questions took %s of the fake clock", took)
		}
	})
}

func TestAResolverThatDeniesUnusedTypesIsBelievedWithoutACache(t *testing.T) {
	inBubble(t, []netip.AddrPort{first}, func(t *testing.T, b *bubble, set *rules.Set) {
		options := exchangeWith(b.zones[first], func(reply *dns.Msg) {
			if len(reply.Answer) == 0 {
				reply.Rcode = dns.RcodeNameError
			}
		})
		b.Verifier = verify.New(t.Context(), verify.Settings{Rules: set, Resolvers: []netip.AddrPort{first}, Timeout: time.Second}, options)
		b.expect(t, set.Robot("Googlebot"), client6, "impostor no-ptr")
	})
}

func TestTheGeneralWitnessesServeAnOperatorWithNoCanary(t *testing.T) {
	inBubble(t, []netip.AddrPort{first}, func(t *testing.T, b *bubble, set *rules.Set) {
		b.zones[first].Witnesses()
		b.expect(t, set.Robot("PetalBot"), client, "impostor no-ptr")
		saved, err := json.Marshal(b.Memories())
		var memories map[netip.AddrPort]verify.Memory
		if err != nil || json.Unmarshal(saved, &memories) != nil {
			t.Fatalf("%s: %v", saved, err)
		}

		// After a restart, losing every witness does not pass for a closed network.
		b.Verifier = verify.New(t.Context(), verify.Settings{Rules: set, Resolvers: []netip.AddrPort{first}, Timeout: time.Second}, exchangeWith(newZone()))
		b.Restore(memories)
		b.expect(t, set.Robot("PetalBot"), client, untrusted)
		b.expect(t, set.Robot("Googlebot"), client6, untrusted)
	})
}

func exchangeWith(z *fakedns.Zone, changes ...func(reply *dns.Msg)) verify.Options {
	return verify.Options{Exchange: func(ctx context.Context, network string, _ netip.AddrPort, query *dns.Msg) (*dns.Msg, error) {
		reply, err := z.Exchange(ctx, network, query, 20*time.Millisecond)
		for _, change := range changes {
			if err == nil {
				change(reply)
			}
		}
		return reply, err
	}}
}
