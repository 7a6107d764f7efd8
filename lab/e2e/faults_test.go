package e2e

import (
	"slices"
	"testing"

	"spoofwall/agent/record"
	"spoofwall/lab/fakedns"
)

var listStates = []struct {
	name string
	set  func(*server, *listServer)
}{
	{"fresh", func(_ *server, l *listServer) { l.good() }},
	{"stale", (*server).staleLists},
	{"absent", func(_ *server, l *listServer) { l.down() }},
	{"empty", func(_ *server, l *listServer) { l.each(l.Empty) }},
	{"HTML", func(_ *server, l *listServer) { l.each(l.HTML) }},
	{"everything", func(_ *server, l *listServer) { l.each(l.Everything) }},
}

type dnsFault struct {
	name  string
	fault fakedns.Fault
	zones []string
	// midRun starts the fault only once the resolver is trusted.
	midRun bool
}

var (
	allZones  = []string{"."}
	dnsFaults = []dnsFault{
		{name: "timeout", fault: fakedns.Timeout, zones: allZones},
		{name: "SERVFAIL", fault: fakedns.ServFail, zones: allZones},
		{name: "REFUSED", fault: fakedns.Refused, zones: allZones},
		{name: "referral", fault: fakedns.Referral, zones: allZones},
		{name: "truncation", fault: fakedns.Truncated, zones: allZones},
		{name: "wrong question", fault: fakedns.WrongQuestion, zones: allZones},
		{name: "NXDOMAIN for everything", fault: fakedns.DenyAll, zones: allZones},
		{name: "blocked forward zones", fault: fakedns.Blocked, zones: []string{"googlebot.com", "yandex.com", "yandex.net"}},
		{name: "lying mid-run", fault: fakedns.DenyAll, zones: allZones, midRun: true},
	}
)

func TestNoFaultLeavesACrawlerBannedOrAnImpostorFree(t *testing.T) {
	t.Parallel()
	for i, fault := range dnsFaults {
		for j, lists := range listStates {
			if testing.Short() && i%len(listStates) != j {
				continue
			}
			t.Run(fault.name+" with lists "+lists.name, func(t *testing.T) {
				s := newServer(t)
				lists.set(s, s.online())
				s.goThrough(fault, lists.name)
			})
		}
	}
}

func (s *server) goThrough(f dnsFault, lists string) {
	fail := func(fault fakedns.Fault) {
		for _, zone := range f.zones {
			s.zone.FailZone(zone, fault)
		}
	}
	s.zone.Host(listedBot.addr, "crawl-198-19-1-1.googlebot.com")
	genuine := slices.Concat(crawlers, []client{listedBot})
	if f.fault == fakedns.Timeout {
		s.configure("dns_timeout: 300ms")
	}
	if !f.midRun {
		fail(f.fault)
	}
	s.start()
	if f.midRun {
		s.ban(numbered(1), client{addr: numbered(2).addr, agent: yandexbot.agent})
		fail(f.fault)
	}

	s.log(slices.Concat(everyone, []client{listedBot})...)
	s.await("wait", slices.Concat(crawlers, impostors)...)
	// A fresh list proves its addresses, and a stale one still protects them.
	want, ok := map[string]record.Event{"fresh": "allow", "stale": "spare"}[lists]
	if !ok {
		want = "wait"
	}
	s.await(want, listedBot)
	if f.midRun {
		s.released(genuine...)
	}
	s.served(slices.Concat(everyone, genuine)...)
	s.until("the resolver is distrusted", func() bool { w, up := s.warning("resolver not trusted"); return up && !w.Minor })

	fail(fakedns.None)
	s.sortedOut()
	s.served(listedBot)
	if f.midRun {
		s.dropped(numbered(1), numbered(2))
	} else {
		s.banCount(0, genuine...)
	}
}
