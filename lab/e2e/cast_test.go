package e2e

import (
	"net/netip"
	"slices"

	"spoofwall/agent/record"
	"spoofwall/lab/fakedns"
	"spoofwall/lab/rig"
)

// client is an address with a User-Agent, and what a working resolver shows it to be.
type client struct {
	addr   netip.Addr
	agent  string
	reason record.Reason
}

var ip = netip.MustParseAddr

// No two of the cast share a /64.
var (
	visitor  = client{addr: ip("198.51.100.20"), agent: rig.Browser}
	visitor6 = client{addr: ip("2001:db8:20::1"), agent: rig.Browser}

	// Only DNS can prove these: they are in no list and no rule's networks.
	googlebot  = client{ip("192.0.2.1"), rig.Googlebot, record.Confirmed}
	googlebot6 = client{ip("2001:db8:1::1"), rig.Googlebot, record.Confirmed}
	yandexbot  = client{ip("192.0.2.2"), rig.YandexBot, record.Confirmed}
	yandexbot6 = client{ip("2001:db8:2::1"), rig.YandexBot, record.Confirmed}

	nameless  = client{ip("203.0.113.1"), rig.Googlebot, record.NoPTR}
	nameless6 = client{ip("2001:db8:a::1"), rig.YandexBot, record.NoPTR}
	foreign   = client{ip("203.0.113.2"), rig.YandexBot, record.ForeignPTR}
	foreign6  = client{ip("2001:db8:b::1"), rig.Googlebot, record.ForeignPTR}
	// One forged name does not exist, and the other is a genuine crawler's.
	forged  = client{ip("203.0.113.3"), rig.Googlebot, record.ForwardMismatch}
	forged6 = client{ip("2001:db8:c::1"), rig.Googlebot, record.ForwardMismatch}

	visitors  = []client{visitor, visitor6}
	crawlers  = []client{googlebot, googlebot6, yandexbot, yandexbot6}
	impostors = []client{nameless, nameless6, foreign, foreign6, forged, forged6}
	innocent  = slices.Concat(visitors, crawlers)
	everyone  = slices.Concat(innocent, impostors)
)

const forgedName = "crawl-203-0-113-3.googlebot.com"

func castZone() *fakedns.Zone {
	zone := fakedns.New()
	zone.Canaries()
	zone.Host(googlebot.addr, "crawl-192-0-2-1.googlebot.com")
	zone.Host(googlebot6.addr, "crawl-2001-db8-1--1.googlebot.com")
	zone.Host(yandexbot.addr, "192-0-2-2.spider.yandex.com")
	zone.Host(yandexbot6.addr, "fetcher.yandex.net")
	zone.Host(foreign.addr, "vps.example.net")
	zone.Host(foreign6.addr, "googlebot.com.example.net")
	zone.PTR(forged.addr, forgedName)
	zone.PTR(forged6.addr, "crawl-2001-db8-1--1.googlebot.com")
	return zone
}

// numbered is one of up to 65,536 Googlebot impostors that DNS does not know.
func numbered(i int) client {
	return client{netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)}), rig.Googlebot, record.NoPTR}
}

func crowd(n int) []client {
	clients := make([]client, n)
	for i := range clients {
		clients[i] = numbered(i)
	}
	return clients
}

// sortedOut waits until the cast's crawlers are allowed and its impostors are
// dropped, each for the right reason.
func (s *server) sortedOut() {
	s.t.Helper()
	for event, clients := range map[record.Event][]client{"allow": crawlers, record.BanEvent: impostors} {
		for _, c := range clients {
			if r := s.await(event, c); r.Reason != c.reason || r.Evidence.Resolver == "" || event == record.BanEvent && r.Strike != 1 {
				s.t.Errorf("want %s with its evidence, got %+v", c.reason, r)
			}
		}
	}
	s.dropped(impostors...)
	s.served(innocent...)
}
