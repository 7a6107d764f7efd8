package sift

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"spoofwall/agent/input/accesslog"
	"spoofwall/agent/record"
)

// Proxies finds the client behind trusted proxies. The zero value trusts none.
type Proxies struct {
	Trusted *netipx.IPSet
	Habits  []Habit
}

// Habit is what a CDN does to X-Forwarded-For besides adding its peer.
type Habit struct {
	Edges *netipx.IPSet
	// OwnEntries come after its peer's address.
	OwnEntries int
	// Customers stand for anyone's program, which may have written what is before them.
	Customers []netip.Prefix
}

// Trusts reports whether a peer's X-Forwarded-For is believed.
func (p *Proxies) Trusts(peer netip.Addr) bool { return p.Trusted != nil && p.Trusted.Contains(peer) }

// Client returns who made a request. That is the peer, unless the peer is
// trusted: then it is the first address from the right of X-Forwarded-For that
// is not, and proxy is the peer. If the header ends, or holds something else or
// a CDN's customer, before such an address, the client is the last trusted hop and proxy is
// invalid, so that nobody is framed.
func (p *Proxies) Client(peer netip.Addr, forwardedFor []byte) (client, proxy netip.Addr) {
	if !p.Trusts(peer) {
		return peer, netip.Addr{}
	}
	client = peer
	for {
		how := p.habitOf(client)
		if slices.ContainsFunc(how.Customers, func(p netip.Prefix) bool { return p.Contains(client) }) {
			return client, netip.Addr{}
		}
		for range how.OwnEntries {
			forwardedFor, _ = accesslog.CutLastHop(forwardedFor)
		}
		var hop netip.Addr
		forwardedFor, hop = accesslog.CutLastHop(forwardedFor)
		switch {
		case !hop.IsValid():
			return client, netip.Addr{}
		case !p.Trusted.Contains(hop):
			return hop, peer
		}
		client = hop
	}
}

func (p *Proxies) habitOf(hop netip.Addr) Habit {
	for _, h := range p.Habits {
		if h.Edges.Contains(hop) {
			return h
		}
	}
	return Habit{}
}

// Restoring is how a web server puts a proxy's client in the peer's place, as far
// as its configuration says.
type Restoring struct {
	// Consumes is true if it then takes the client out of X-Forwarded-For, as Apache
	// does. A line with no such header may have come through a proxy.
	Consumes bool
	// Past are the proxies that it may look past in that header, or nil.
	Past *netipx.IPSet
}

// routeOf is for a peer that is not trusted and comes with the header. A client
// can write the peer's address there too, but only before its own.
func (r *Restoring) routeOf(peer netip.Addr, forwardedFor []byte) (route record.Route, passesOn netip.Addr) {
	rest, last := accesslog.CutLastHop(forwardedFor)
	hop := last
	for hop != peer && r.Past != nil && r.Past.Contains(hop) {
		rest, hop = accesslog.CutLastHop(rest)
	}
	if hop == peer {
		return record.Restored, netip.Addr{}
	}
	return record.Forwarded, last
}
