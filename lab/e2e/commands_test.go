package e2e

import (
	"testing"
	"time"

	"spoofwall/agent/record"
)

func TestBanAndUnbanByHand(t *testing.T) {
	s := newServer(t)
	s.start()
	s.contains(s.do("bans"), "No address is banned")
	s.contains(s.do("ban", visitor.addr.String(), neighbourhood.String(), "--for", "2h", "--note", "scraping"), "Banned 198.51.100.20 for 2h")
	s.dropped(visitor, neighbour(1))
	if r := s.await(record.BanEvent, visitor); r.Reason != record.Manual || r.Detail != "scraping" {
		t.Errorf("the record is %+v", r)
	}
	s.ban(forged)
	s.contains(s.do("bans"), visitor.addr.String(), neighbourhood.String(), forgedName, "forward-mismatch")
	s.contains(s.do("status"), "is healthy", "Bans: 3 ", s.Path("access.log"), "forward-mismatch", "trusted")

	s.contains(s.do("unban", visitor.addr.String(), neighbour(1).addr.String()), "Unbanned 198.51.100.20", "Unbanned "+neighbourhood.String())
	s.served(visitor, neighbour(1))
	s.dropped(forged)
	s.contains(s.do("unban", visitor.addr.String()), "was not banned")
	s.refuses(s.Command("unban", "example.net"), 2, "example.net")
}

func TestBanByHandPassesTheGuards(t *testing.T) {
	s := newServer(t)
	s.configure("allow: [198.51.100.0/24]")
	s.start()
	for addr, why := range map[string]string{
		googlebot.addr.String(): "googlebot.com", visitor.addr.String(): "allow list", s.Host.IPv4.String(): "own addresses",
		"10.1.2.3": "private", "66.249.66.1": "operator's own network", "162.158.1.1": "cloudflare", "203.0.113.0/24": "one address",
	} {
		s.refuses(s.Command("ban", addr), 1, why)
	}
	if bans, kernel := s.bans(), s.kernelBans(); len(bans)+len(kernel) > 0 {
		t.Errorf("the bans are %+v, and in the kernel %v", bans, kernel)
	}
}

func TestBanningAgainSetsANewEnd(t *testing.T) {
	s := newServer(t)
	s.start()
	for _, length := range []string{"1m", "3h", "10m"} {
		s.do("ban", visitor.addr.String(), "--for", length)
		s.enforced([]record.Record{s.await(record.BanEvent, visitor)})
	}
}

func TestUnbanAllEmptiesTheKernel(t *testing.T) {
	s := newServer(t)
	s.start()
	many := append(crowd(scaled(3000)), nameless6, neighbour(1), neighbour(2), neighbour(3))
	s.log(many...)
	s.until("all are banned", func() bool { return s.status().Bans == len(many) })
	s.do("unban", "--all")
	for range 2 {
		if bans, kernel := s.bans(), s.kernelBans(); len(bans)+len(kernel) > 0 {
			t.Fatalf("%d bans are left, and %d in the kernel", len(bans), len(kernel))
		}
		s.served(numbered(0), nameless6, neighbour(100))
		s.kill()
		s.start()
	}
}

func TestCommandsWithTheDaemonStopped(t *testing.T) {
	s := newServer(t)
	s.contains(s.do("bans"), "No address is banned")
	s.start()
	s.ban(nameless, foreign, forged)
	s.kill()
	for _, args := range [][]string{{"status"}, {"reload"}, {"ban", visitor.addr.String()}} {
		s.refuses(s.Command(args...), 3, "not running")
	}
	s.contains(s.do("bans"), nameless.addr.String(), foreign.addr.String())

	s.do("unban", nameless.addr.String())
	s.served(nameless)
	s.dropped(foreign)
	s.start()
	s.ban(nameless6) // Any line that is read again comes before this one.
	s.served(nameless)
	s.banCount(1, nameless, foreign)

	s.stop()
	s.do("unban", "--all")
	s.served(everyone...)
	s.do("cleanup")
	if s.hasTable() {
		t.Error("cleanup left the table")
	}
}

func TestUnbannedAddressIsBannedOnlyForNewLines(t *testing.T) {
	s := newServer(t)
	s.start()
	s.ban(nameless)
	before := time.Now()
	s.do("unban", nameless.addr.String())
	unban := s.await(record.UnbanEvent, nameless)
	s.must(s.Append(lines(before, nameless) + lines(before.Add(-time.Minute), nameless)))
	s.digested(3)
	s.served(nameless)

	time.Sleep(time.Until(unban.Time.Add(time.Second))) // Logs count in seconds.
	s.visit(nameless)
	if r := s.await(record.BanEvent, nameless); r.Strike != 1 {
		t.Errorf("the lifted ban counts as a strike: %+v", r)
	}
}
