package e2e

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"spoofwall/agent/record"
	"spoofwall/lab/rig"
)

// neighbour is an address in the /64 of googlebot6.
func neighbour(i int) client {
	return client{addr: ip(fmt.Sprintf("2001:db8:1::a:%x", i)), agent: rig.Googlebot}
}

var neighbourhood = netip.MustParsePrefix("2001:db8:1::/64")

func TestThirdImpostorWidensTheBanToItsNetwork(t *testing.T) {
	s := newServer(t)
	s.start()
	nextDoor := client{addr: ip("2001:db8:1:1::1")}
	for i := range 3 {
		s.served(neighbour(100))
		s.visit(neighbour(i))
		if r := s.await(record.BanEvent, neighbour(i)); (r.Prefix == neighbourhood) != (i == 2) {
			t.Fatalf("impostor %d has the record %+v", i+1, r)
		}
		s.dropped(neighbour(i))
	}
	s.dropped(neighbour(100))
	s.served(nextDoor)
	s.contains(s.do("bans"), neighbourhood.String())

	s.kill()
	s.reboot()
	s.start()
	s.dropped(neighbour(100))

	// A crawler's request that was under way is enough to end the wide ban.
	s.log(googlebot6)
	s.await("allow", googlebot6)
	s.released(googlebot6, neighbour(100))
	s.dropped(neighbour(0), neighbour(1), neighbour(2))
}

func TestNetworkWithAnythingGuardedIsNotBanned(t *testing.T) {
	t.Parallel()
	for name, guard := range map[string]func(*server){
		"a crawler": func(s *server) {
			s.visit(googlebot6)
			s.await("allow", googlebot6)
		},
		"an allowed address": func(s *server) {
			s.configure(fmt.Sprintf("allow: [%q]", googlebot6.addr))
			s.do("reload")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			s.start()
			guard(s)
			for i := range 5 {
				s.ban(neighbour(i))
			}
			s.refuses(s.Command("ban", neighbourhood.String()), 1, "is not banned")
			s.served(googlebot6, neighbour(100))
		})
	}
}

func TestMappedAddressIsBannedAsIPv4(t *testing.T) {
	s := newServer(t)
	s.start()
	s.must(s.Append(rig.Line(netip.AddrFrom16(nameless.addr.As16()), nameless.agent, time.Now())))
	s.await(record.BanEvent, nameless)
	s.dropped(nameless)
}
