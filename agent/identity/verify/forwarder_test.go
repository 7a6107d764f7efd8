package verify_test

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/miekg/dns"

	"spoofwall/agent/identity/verify"
	"spoofwall/lab/fakedns"
	"spoofwall/rules"
)

// Some routers and firewalls refuse or drop questions of a type that they do not know.
func TestACacheThatIsBadAtUnusedTypesStillBans(t *testing.T) {
	const silence = -1
	for _, rcode := range []int{silence, dns.RcodeNotImplemented, dns.RcodeRefused, dns.RcodeServerFailure, dns.RcodeFormatError} {
		for _, onceGood := range []bool{false, true} {
			t.Run(fmt.Sprint("code ", rcode, " once good ", onceGood), func(t *testing.T) {
				inBubble(t, []netip.AddrPort{first}, func(t *testing.T, b *bubble, set *rules.Set) {
					z, robot := b.zones[first], set.Robot("Googlebot")
					z.Witnesses()
					z.Cache(time.Hour)
					for addr := ip("66.249.64.0"); addr != ip("66.249.76.0"); addr = addr.Next() {
						z.Host(addr, fmt.Sprintf("crawl-%x.googlebot.com", addr.As4()))
					}
					exchange := func(ctx context.Context, network string, _ netip.AddrPort, query *dns.Msg) (*dns.Msg, error) {
						switch _, known := dns.TypeToString[query.Question[0].Qtype]; {
						case known:
							return z.Exchange(ctx, network, query, 20*time.Millisecond)
						case rcode == silence:
							<-ctx.Done()
							return nil, ctx.Err()
						default:
							return new(dns.Msg).SetRcode(query, rcode), nil
						}
					}
					settings := verify.Settings{Rules: set, Resolvers: []netip.AddrPort{first}, Timeout: 2 * time.Second}
					b.Verifier = verify.New(t.Context(), settings, verify.Options{Exchange: exchange})
					b.Restore(map[netip.AddrPort]verify.Memory{first: {PassesUnusedTypes: onceGood}})
					b.expect(t, robot, nameless, "impostor no-ptr")
					b.expect(t, robot, client6, "impostor no-ptr")
					if fault := b.Checks()[0].Fault(); fault != "" {
						t.Errorf("the resolver %s", fault)
					}

					z.Fail(fakedns.DenyAll)
					time.Sleep(11 * time.Second)
					b.expect(t, robot, client, untrusted)
				})
			})
		}
	}
}
