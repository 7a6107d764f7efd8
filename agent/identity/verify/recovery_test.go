package verify_test

import (
	"net/netip"
	"testing"
	"time"

	"github.com/miekg/dns"

	"spoofwall/lab/fakedns"
	"spoofwall/rules"
)

func TestALieIsNotBelievedBecauseTheResolverThenRecovers(t *testing.T) {
	inBubble(t, []netip.AddrPort{first}, func(t *testing.T, b *bubble, set *rules.Set) {
		zone, robot := b.zones[first], set.Robot("Googlebot")
		zone.Host(client, crawlers)
		zone.Fail(fakedns.DenyAll)
		b.Test(robot.Rule())
		// The resolver mends between its answer and the check that would vouch for it.
		b.tamper = func(_, _ *dns.Msg) {
			zone.Fail(fakedns.None)
			time.Sleep(time.Second)
		}
		for _, want := range []string{"unknown resolver-untrusted", "genuine dns-confirmed"} {
			if got := identify(b.Verifier, robot, client); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	})
}
