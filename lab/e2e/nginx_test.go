package e2e

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"spoofwall/agent/record"
	"spoofwall/lab"
	"spoofwall/lab/rig"
)

func request(agent string) string {
	return fmt.Sprintf("GET /pricing?key=secret HTTP/1.1\r\nHost: shop.example\r\nUser-Agent: %s\r\n\r\n", agent)
}

func (s *server) connect(c client, port uint16) net.Conn {
	s.t.Helper()
	conn, err := s.site.Client.Dial(s.t.Context(), lab.TCP, c.addr, netip.AddrPortFrom(s.Host.AddrFor(c.addr), port))
	s.must(err)
	s.t.Cleanup(func() { conn.Close() })
	return conn
}

func (s *server) replies(conn net.Conn, text string) bool {
	s.t.Helper()
	replied, err := s.site.Replies(conn, text)
	s.must(err)
	return replied
}

// keepServing makes requests from the clients until the test ends, and fails it
// if one of their packets is dropped.
func (s *server) keepServing(clients []client) {
	done := make(chan struct{})
	s.t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for i := 0; s.t.Context().Err() == nil; i++ {
			c := clients[i%len(clients)]
			if answers, err := s.Host.Answers(lab.TCP, c.addr, 80); !answers {
				s.t.Errorf("%s was dropped (%v)", c.addr, err)
				return
			}
			if err := rig.Visit(s.site, c.addr, c.agent); err != nil {
				s.t.Error(err)
				return
			}
			time.Sleep(10 * time.Millisecond)
		}
	}()
}

func TestImpostorsLoseTheWebPortsAndNothingElse(t *testing.T) {
	s := install(t)
	s.nginx()
	s.unbound()
	container, err := s.Host.AddBackend()
	s.must(err)
	s.must(container.Echo(lab.TCP, 3000))
	s.must(s.Host.DNAT(8080, container, 3000))
	s.must(s.Host.Echo(lab.UDP, 443))
	s.must(s.Host.Echo(lab.TCP, 22))
	s.configure("ports: [80, 443, 8080]")
	s.start()
	s.contains(s.Output(), s.Path("access.log"), "[80 443 8080]")
	s.keepServing(innocent)

	web, ssh := map[client]net.Conn{}, map[client]net.Conn{}
	for _, c := range everyone {
		web[c], ssh[c] = s.connect(c, 80), s.connect(c, 22)
		if !s.replies(web[c], request(c.agent)) {
			t.Fatalf("%s got no first reply", c.addr)
		}
	}
	s.sortedOut()

	for _, c := range everyone {
		want := slices.Contains(innocent, c)
		for way, got := range map[string]bool{
			"TCP 80": s.answers(lab.TCP, c, 80), "TCP 443": s.answers(lab.TCP, c, 443), "UDP 443": s.answers(lab.UDP, c, 443),
			"the container's port": s.answers(lab.TCP, c, 8080), "its open connection": s.replies(web[c], request(c.agent)),
		} {
			if got != want {
				t.Errorf("%s gets through on %s: %t", c.addr, way, got)
			}
		}
		if !s.answers(lab.TCP, c, 22) || !s.replies(ssh[c], "ls\n") {
			t.Errorf("%s lost SSH", c.addr)
		}
	}
	s.banCount(0, innocent...)
	if r := s.await(record.BanEvent, forged); r.Path != "/pricing" || r.UserAgent != rig.Googlebot || r.Until.Sub(r.Time) != 15*time.Minute ||
		!slices.Equal(r.Evidence.PTR, []string{forgedName}) {
		t.Errorf("the record is %+v", r)
	}
	if status := s.status(); !status.Healthy || status.Bans != len(impostors) || status.Dropped == 0 {
		t.Errorf("the status is %+v", status)
	}
}

// endsOnTime wants a ban to hold until its end, and no longer. Each probe is
// judged by when it was made, so a slow machine cannot fail the test.
func (s *server) endsOnTime(c client, ban record.Record) {
	s.t.Helper()
	const early, late = 100 * time.Millisecond, 2 * time.Second
	s.dropped(c)
	s.until("the ban ends", func() bool {
		sent := time.Now()
		answers := s.answers(lab.TCP, c, 80)
		if left := time.Until(ban.Until); answers && left > early {
			s.t.Fatalf("the ban ended %s early", left)
		} else if over := sent.Sub(ban.Until); !answers && over > late {
			s.t.Fatalf("the ban holds %s after its end", over)
		}
		return answers
	})
	time.Sleep(time.Until(ban.Until))
}

func TestBansEndOnTimeAndGrowOnRepeats(t *testing.T) {
	s := install(t)
	s.nginx()
	s.unbound()
	s.rule("google", "ban_times: [3s, 4s, 1h]")
	s.start()
	for i, length := range []time.Duration{3 * time.Second, 4 * time.Second, time.Hour} {
		s.visit(forged)
		s.until("the next ban", func() bool { return len(onlyBans(s.records()[forged.addr])) > i })
		ban := s.await(record.BanEvent, forged)
		if ban.Strike != i+1 || ban.Until.Sub(ban.Time) != length {
			t.Fatalf("want strike %d for %s, got %+v", i+1, length, ban)
		}
		switch i {
		case 0:
			s.endsOnTime(forged, ban)
		case 1: // The kernel needs no daemon for it, and the strikes outlive a kill.
			s.dropped(forged)
			s.kill()
			s.endsOnTime(forged, ban)
			s.start()
		}
	}
	s.dropped(forged)
	s.banCount(3, forged)
}
