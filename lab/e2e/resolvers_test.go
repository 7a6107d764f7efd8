package e2e

import (
	"fmt"
	"net/netip"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"spoofwall/agent/record"
	"spoofwall/lab/fakedns"
	"spoofwall/lab/rig"
)

func TestOrdinaryCasesThroughRealResolvers(t *testing.T) {
	t.Parallel()
	for name, start := range realResolvers {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			start(s)
			delegated, manyNames, broken := numbered(1), numbered(2), numbered(3)
			s.zone.CNAME(fakedns.ReverseName(delegated.addr), "1.0-25.0.18.198.in-addr.arpa")
			s.zone.PTRAt("1.0-25.0.18.198.in-addr.arpa", "crawl-delegated.googlebot.com")
			s.zone.Forward("crawl-delegated.googlebot.com", delegated.addr)
			var names []string
			for i := range 60 { // More than a UDP reply holds.
				names = append(names, fmt.Sprintf("one-of-the-many-names-of-this-router-%d.example.net", i))
			}
			s.zone.PTR(manyNames.addr, append(names, "crawl-many.googlebot.com")...)
			s.zone.Forward("crawl-many.googlebot.com", manyNames.addr)
			s.zone.FailAddr(broken.addr, fakedns.ServFail)
			s.start()

			s.visit(everyone...)
			s.sortedOut()
			s.visit(delegated, manyNames, broken)
			s.await("allow", delegated, manyNames)
			s.await("wait", broken)
			s.served(delegated, manyNames, broken)
		})
	}
}

// prime puts an answer in the caching resolver, as any other program may.
func (s *server) prime(name string, qtype uint16) {
	s.t.Helper()
	s.must(s.Host.Do(func() error {
		client := dns.Client{Timeout: rig.Patience}
		_, _, err := client.Exchange(new(dns.Msg).SetQuestion(dns.Fqdn(name), qtype), cacheAddr.String())
		return err
	}))
}

var realResolvers = map[string]func(*server){"unbound": (*server).unbound, "dnsmasq": func(s *server) { s.dnsmasq() }}

// With dnsmasq, this needs version 2.90 or later.
func TestDenialsFromACacheStillBan(t *testing.T) {
	t.Parallel()
	for name, start := range realResolvers {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			start(s)
			s.zone.PTR(forged6.addr, "crawl-192-0-2-1.googlebot.com") // It has no IPv6 address.
			s.zone.PTR(foreign.addr)
			accomplices := crowd(5)
			for _, c := range accomplices {
				s.zone.PTR(c.addr, forgedName)
			}
			s.prime(forgedName, dns.TypeA)
			s.prime("crawl-192-0-2-1.googlebot.com", dns.TypeAAAA)
			s.prime(fakedns.ReverseName(nameless.addr), dns.TypePTR)
			s.prime(fakedns.ReverseName(foreign.addr), dns.TypePTR)
			s.start()
			s.ban(append(accomplices, nameless, foreign, forged, forged6)...)
		})
	}
}

// forgetfulCache answers as dnsmasq does before version 2.90: until it expires,
// a denial that was asked for before comes without its SOA.
func (s *server) forgetfulCache() (expire func()) {
	s.t.Helper()
	conn, err := s.Host.ListenPacket(cacheAddr.String())
	s.must(err)
	var cached sync.Map
	cache := dns.Server{PacketConn: conn, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply := s.zone.Answer(query, false)
		if _, hit := cached.LoadOrStore(query.Question[0], true); hit {
			reply.Ns = nil
		}
		_ = w.WriteMsg(reply) // The client may have given up.
	})}
	go func() { _ = cache.ActivateAndServe() }() // It ends when the site closes.
	s.useResolvers(cacheAddr)
	return cached.Clear
}

func TestForgedNameIsBannedOnceItsDenialHasAnSOA(t *testing.T) {
	s := newServer(t)
	expire := s.forgetfulCache()
	s.prime(forgedName, dns.TypeA)
	s.prime(fakedns.ReverseName(nameless.addr), dns.TypePTR)
	s.start()
	s.ban(nameless)
	s.visit(forged)
	if r := s.await("wait", forged); r.Reason != record.BadReply {
		t.Errorf("the record is %+v", r)
	}
	expire()
	s.dropped(forged)
}

func TestBlocklistInDnsmasqBansNoCrawler(t *testing.T) {
	t.Parallel()
	for name, block := range map[string]string{"denial": "--address=/googlebot.com/", "sinkhole": "--address=/googlebot.com/#"} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			s.dnsmasq(block)
			s.start()
			s.visit(everyone...)
			s.await("wait", googlebot, googlebot6)
			s.contains(s.warns("resolver not trusted", 1), "google")
			s.dropped(foreign) // Yandex's names are not blocked.
			s.served(innocent...)
			s.banCount(0, innocent...)
		})
	}
}

func TestSecondResolverTakesOver(t *testing.T) {
	t.Parallel()
	for _, fault := range []fakedns.Fault{fakedns.Timeout, fakedns.ServFail, fakedns.DenyAll} {
		t.Run(fault.String(), func(t *testing.T) {
			s := newServer(t)
			first := castZone()
			first.Fail(fault)
			addr, err := s.Host.ServeDNS(first)
			s.must(err)
			s.useResolvers(addr, s.resolver)
			s.configure("dns_timeout: 1s")
			s.start()
			s.visit(everyone...)
			s.sortedOut()
			s.banCount(0, innocent...)
			if r := s.await(record.BanEvent, nameless); r.Evidence.Resolver != s.resolver.String() {
				t.Errorf("the ban rests on %s", r.Evidence.Resolver)
			}
			s.contains(s.warns("resolver not trusted", 0), addr.String())

			first.Fail(fakedns.None)
			s.zone.Fail(fakedns.Refused)
			if r := s.ban(numbered(1)); r.Evidence.Resolver != addr.String() {
				t.Errorf("after the tables turned, the ban rests on %s", r.Evidence.Resolver)
			}
		})
	}
}

func TestClosedPortFailsOver(t *testing.T) {
	s := newServer(t)
	s.useResolvers(netip.MustParseAddrPort("127.0.0.1:1"), s.resolver)
	s.start()
	s.visit(everyone...)
	s.sortedOut()
}

func TestSlowLookupsStarveNobody(t *testing.T) {
	s := newServer(t)
	// Each lookup of the crowd takes three seconds, so all would take two minutes.
	slow := crowd(5000)
	s.zone.FailZone("18.198.in-addr.arpa", fakedns.Timeout)
	s.configure("dns_timeout: 3s")
	s.start()
	s.log(slow...)
	s.until("the crowd is queued", func() bool { return s.status().Checking > len(slow)/2 })
	s.visit(everyone...)
	s.sortedOut()
	if status := s.status(); status.Checking < len(slow)/2 || status.Bans != len(impostors) {
		t.Errorf("%d bans came only when %d slow lookups were left", status.Bans, status.Checking)
	}
	if r := s.await("wait", slow[len(slow)-1]); r.Reason != record.Timeout {
		t.Errorf("a slow address has the record %+v", r)
	}
}

func TestResolverNeverHas150QueriesAtOnce(t *testing.T) {
	s := newServer(t)
	s.configure("dns_timeout: 30s") // No query is given up while the resolver holds it.
	s.zone.Delay(200 * time.Millisecond)
	s.start()
	many := crowd(max(scaled(2000), 400))
	s.log(many...)
	s.until("all are banned", func() bool { return s.status().Bans == len(many) })
	if peak := s.zone.PeakConcurrent(); peak >= 150 || peak < 10 {
		t.Errorf("the resolver held %d queries at once", peak)
	}
}
