package verify

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/miekg/dns"
)

// portTeller answers each query twice, with the port that it came from. It ignores the name "silent.".
func portTeller(t *testing.T) netip.AddrPort {
	conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	server := &dns.Server{PacketConn: conn, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		name := query.Question[0].Name
		reply := new(dns.Msg).SetReply(query)
		reply.Answer = []dns.RR{&dns.TXT{Hdr: dns.RR_Header{Name: name, Rrtype: dns.TypeTXT}, Txt: []string{w.RemoteAddr().String()}}}
		if name != "silent." {
			_, _ = w.WriteMsg(reply), w.WriteMsg(reply) // A loss fails the test.
		}
	})}
	go func() { _ = server.ActivateAndServe() }() // It ends when its socket closes.
	return conn.LocalAddr().(*net.UDPAddr).AddrPort()
}

func TestASocketServesOneBurstAndNeverAfterSilence(t *testing.T) {
	server, s, id := portTeller(t), newSockets(), uint16(0)
	ask := func(ctx context.Context, name string) (port string, err error) {
		query := new(dns.Msg).SetQuestion(name, dns.TypeTXT)
		id++
		query.Id = id
		reply, err := s.exchange(ctx, "udp", server, query)
		if err != nil {
			return "", err
		}
		if reply.Id != id {
			t.Errorf("query %d got the reply to %d", id, reply.Id)
		}
		return reply.Answer[0].(*dns.TXT).Txt[0], nil
	}
	ports := map[string]bool{}
	for range 100 {
		port, err := ask(t.Context(), "a.")
		if err != nil {
			t.Fatal(err)
		}
		ports[port] = true
	}
	if len(ports) > 50 {
		t.Errorf("100 queries in a row took %d sockets", len(ports))
	}
	kept := func() int {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.idle[server])
	}

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := ask(ctx, "silent."); !errors.Is(err, context.DeadlineExceeded) || kept() > 0 {
		t.Errorf("silence gave %v, and left %d sockets", err, kept())
	}

	old, err := s.open(t.Context(), "udp", server)
	if err != nil {
		t.Fatal(err)
	}
	old.opened = old.opened.Add(-reuseFor)
	s.keep(server, old)
	if _, ok := s.take(server); ok || old.Close() == nil {
		t.Error("an old socket was used again, or left open")
	}
}
