package verify

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/miekg/dns"
)

// reuseFor is how long a socket takes new queries. A forger has to guess its
// port, and so gets no more time for that than one slow answer would give.
const reuseFor = 500 * time.Millisecond

// sockets send queries. A UDP socket that has had its reply serves the next
// query of a burst, since making one costs as much as the query does.
type sockets struct {
	mu   sync.Mutex
	idle map[netip.AddrPort][]socket
}

type socket struct {
	net.Conn
	opened time.Time
}

func newSockets() *sockets { return &sockets{idle: map[netip.AddrPort][]socket{}} }

func (s *sockets) exchange(ctx context.Context, network string, server netip.AddrPort, query *dns.Msg) (*dns.Msg, error) {
	conn, err := s.open(ctx, network, server)
	if err != nil {
		return nil, err
	}
	// The library's read ignores the context, and has its own short time-out.
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	client := dns.Client{Timeout: maxTimeout}
	reply, _, err := client.ExchangeWithConn(query, &dns.Conn{Conn: conn.Conn})
	if stop() && err == nil && network == "udp" {
		s.keep(server, conn)
	} else {
		conn.Close()
	}
	if ctx.Err() != nil && err != nil {
		return nil, ctx.Err()
	}
	return reply, err
}

func (s *sockets) open(ctx context.Context, network string, server netip.AddrPort) (socket, error) {
	if network != "udp" {
		conn, err := new(net.Dialer).DialContext(ctx, network, server.String())
		return socket{Conn: conn}, err
	}
	if kept, ok := s.take(server); ok {
		return kept, nil
	}
	conn, err := net.DialUDP(network, nil, net.UDPAddrFromAddrPort(server))
	return socket{conn, time.Now()}, err
}

// take returns a kept socket that is still young, and closes the old ones that it meets.
func (s *sockets) take(server netip.AddrPort) (socket, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for idle := s.idle[server]; len(idle) > 0; idle = s.idle[server] {
		last := idle[len(idle)-1]
		s.idle[server] = idle[:len(idle)-1]
		if time.Since(last.opened) < reuseFor {
			return last, true
		}
		last.Close()
	}
	return socket{}, false
}

func (s *sockets) keep(server netip.AddrPort, conn socket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.idle) == 0 {
		time.AfterFunc(reuseFor, s.closeIdle)
	}
	s.idle[server] = append(s.idle[server], conn)
}

func (s *sockets) closeIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, idle := range s.idle {
		for _, conn := range idle {
			conn.Close()
		}
	}
	clear(s.idle)
}
