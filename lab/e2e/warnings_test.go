package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"spoofwall/agent/record"
	"spoofwall/lab/fakedns"
	"spoofwall/lab/rig"
)

func TestWarningResolverNotTrusted(t *testing.T) {
	s := newServer(t)
	s.zone.Fail(fakedns.DenyAll)
	s.start()
	s.contains(s.warns("resolver not trusted", 1), s.resolver.String(), "denies")
	s.zone.Fail(fakedns.None)
	s.visit(nameless, foreign)
	s.recovers("resolver not trusted")
	s.awaitOutput("no longer a problem: resolver not trusted")
}

func TestWarningListStale(t *testing.T) {
	s := newServer(t)
	l := s.online()
	s.staleLists(l)
	s.start()
	s.contains(s.warns("list stale", 1), l.url, "503")
	s.contains(s.do("lists"), "stale", "3d ago")
	l.good()
	s.lists("update")
	// The lists that the proxy refuses were never there, and no ban rests on them.
	s.warns("list stale", 0)
}

func TestWarningLogNotUnderstood(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, line, detail string }{
		"from the first line":   {"", "GET / took 3ms\n", "took 3ms"},
		"after a format change": {lines(time.Now(), visitor), `{"who":"198.51.100.20","what":"/"}` + "\n", `"who"`},
		"with no User-Agent":    {"", `198.51.100.20 - - [02/Jan/2027:12:00:00 +0000] "GET / HTTP/1.1" 200 512` + "\n", "User-Agent"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			s.start()
			if c.before != "" {
				s.must(s.Append(strings.Repeat(c.before, 5000)))
				s.digested(5000)
				s.do("status")
			}
			s.must(s.Append(strings.Repeat(c.line, 50)))
			s.contains(s.warns("log not understood", 1), s.Path("access.log"), c.detail)

			s.log(slices.Repeat(visitors, 50)...)
			s.ban(nameless)
			s.recovers("log not understood")
		})
	}
}

func TestWarningTrafficArrivesThroughACDN(t *testing.T) {
	s := newServer(t)
	s.start()
	edge := client{addr: ip("162.158.1.1"), agent: rig.Googlebot}
	s.log(edge)
	s.contains(s.warns("traffic arrives through a CDN", 1), "cloudflare")
	if r := s.await("spare", edge); r.Reason != record.CDN || len(s.kernelBans()) > 0 {
		t.Errorf("the record is %+v, and the kernel has %v", r, s.kernelBans())
	}
}

func TestWarningBannedAddressStillBeingServed(t *testing.T) {
	s := newServer(t)
	s.configure("ports: [443]") // The site is on port 80 too.
	s.start()
	s.until("the warning", func() bool {
		s.visit(nameless)
		_, up := s.warning("banned address still being served")
		return up
	})
	s.contains(s.warns("banned address still being served", 1), nameless.addr.String())
	s.banCount(1, nameless)
}

func TestFirstSpareOfAKindIsExplained(t *testing.T) {
	s := newServer(t)
	s.start()
	for i := range 3 {
		s.log(client{addr: ip(fmt.Sprint("192.168.1.", i+1)), agent: rig.Googlebot})
	}
	s.digested(3)
	s.stop()
	s.contains(s.Output(), "not banning 192.168.1.1", "test from a public address")
	if strings.Count(s.Output(), "not banning") != 1 {
		t.Error("want one line for the three")
	}
}
