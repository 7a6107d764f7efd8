package e2e

import (
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"spoofwall/agent/record"
	"spoofwall/lab/rig"
)

func TestRentedMachineIsBannedAndItsListedNeighbourIsNot(t *testing.T) {
	s := newServer(t)
	s.online().good()
	rented, office := client{addr: ip("198.19.9.9"), agent: rig.Googlebot}, client{addr: ip("198.19.100.1"), agent: rig.Googlebot}
	s.zone.Host(rented.addr, "9.9.19.198.bc.googleusercontent.com")
	s.zone.Host(listedBot.addr, "1.1.19.198.bc.googleusercontent.com")
	s.start()
	for path, list := range s.lists() {
		if !list.Fresh {
			t.Fatalf("%s is not loaded: %+v", path, list)
		}
	}
	s.visit(rented, listedBot, office)
	if r := s.await(record.BanEvent, rented); r.Reason != record.ForeignPTR || len(r.Evidence.Lists) != 1 || r.Evidence.Lists[0].Contains {
		t.Errorf("the rented machine's record is %+v", r)
	}
	if r := s.await("allow", listedBot); r.Reason != record.Listed {
		t.Errorf("the crawler's record is %+v", r)
	}
	if r := s.await("spare", office); r.Reason != record.OperatorNetwork {
		t.Errorf("the record of Google's own address is %+v", r)
	}
	s.dropped(rented)
	s.served(listedBot, office)
}

func TestFirstStartHoldsBansForTheLists(t *testing.T) {
	s := newServer(t)
	l := s.online()
	l.good()
	// DNS alone would ban the listed crawler, which has no name.
	l.Slow("/common", time.Second)
	s.log(listedBot, nameless)
	s.start("--from-start")
	s.await("allow", listedBot)
	s.dropped(nameless)
	s.banCount(0, listedBot)
}

func TestFirstStartGoesOnWithoutAListAndALateOneLiftsTheBan(t *testing.T) {
	s := newServer(t)
	l := s.online()
	l.good()
	release := make(chan struct{})
	l.Handle("/common", func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-release:
			_, _ = w.Write([]byte(googleLists["/common"]))
		case <-r.Context().Done():
		}
	})
	s.start()
	s.ban(nameless, listedBot)
	close(release)
	if r := s.await(record.UnbanEvent, listedBot); r.Reason != record.Listed || r.Strike != 0 {
		t.Errorf("the record is %+v", r)
	}
	s.released(listedBot)
	s.dropped(nameless)
}

func TestListsUpdateKeepsTheLastGoodCopy(t *testing.T) {
	s := newServer(t)
	l := s.online()
	l.good()
	s.start()
	s.contains(s.do("lists"), "fresh", l.url+"/common", "absent")
	s.lists("update")
	if l.NotModified("/common") != 1 {
		t.Error("an unchanged list was downloaded whole")
	}

	for name, spoil := range map[string]func(string){"empty": l.Empty, "HTML": l.HTML, "/0": l.Everything} {
		spoil("/common")
		if list := s.lists("update")["/common"]; !list.Fresh || list.Entries != 1 || list.Error == "" {
			t.Errorf("after a download that is %s, the list is %+v", name, list)
		}
	}
	s.visit(listedBot)
	s.await("allow", listedBot)
	s.ban(nameless)

	l.Redirect("/common", "/moved")
	l.Prefixes("/moved", netip.MustParsePrefix(googleLists["/common"]), record.Single(nameless.addr))
	if list := s.lists("update")["/common"]; list.Entries != 2 || list.Error != "" {
		t.Errorf("after a redirect, the list is %+v", list)
	}
	s.served(nameless)

	s.stop()
	l.down()
	if list := s.lists()["/common"]; !list.Fresh || list.Entries != 2 {
		t.Errorf("with the daemon stopped, the list is %+v", list)
	}
}

func TestProxyVariablesAreHonoured(t *testing.T) {
	s := newServer(t)
	l := s.online()
	l.good()
	s.listsAt("http://lists.invalid") // Only the proxy knows this host.
	s.start()
	s.visit(listedBot)
	s.await("allow", listedBot)
	if _, asked := l.refused.Load("www.cloudflare.com:443"); !asked {
		t.Error("a shipped HTTPS list was not asked of the proxy")
	}
}

func TestOfflineDownloadsNothing(t *testing.T) {
	s := newServer(t)
	l := s.online()
	l.good()
	s.configure("offline: true")
	s.start()
	s.visit(everyone...)
	s.sortedOut()
	s.refuses(s.Command("lists", "update"), 1, "offline")
	l.each(func(path string) {
		if l.Requests(path) > 0 {
			t.Errorf("%s was requested", path)
		}
	})
	for host := range l.refused.Range {
		t.Errorf("the proxy was asked for %s", host)
	}
	if output := s.do("status"); strings.Contains(output, "list stale") {
		t.Errorf("lists that are not wanted raise a warning:\n%s", output)
	}
}
