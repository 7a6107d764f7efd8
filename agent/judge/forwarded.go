package judge

import (
	"bytes"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"spoofwall/agent/accesslog"
	"spoofwall/agent/config"
	"spoofwall/agent/ranges"
)

// Proxies finds the client behind trusted proxies. The zero value trusts none.
type Proxies struct {
	trusted *netipx.IPSet
	// habits are those of the CDNs that do more to the header than add their peer.
	habits []habit
}

type habit struct {
	config.ForwardedFor
	edges *netipx.IPSet
}

func newProxies(cfg *config.Config, lists ranges.Snapshot, trusted *netipx.IPSet) Proxies {
	p := Proxies{trusted: trusted}
	for _, cdn := range cfg.CDNs {
		if how := cdn.ForwardedFor; trusted != nil && (how.OwnEntries > 0 || len(how.Customers) > 0) {
			p.habits = append(p.habits, habit{how, lists.Union(cdn.Networks, cdn.Lists...)})
		}
	}
	return p
}

// Trusts reports whether a peer's X-Forwarded-For is believed.
func (p *Proxies) Trusts(peer netip.Addr) bool { return p.trusted != nil && p.trusted.Contains(peer) }

// Client returns who made a request. That is the peer, unless the peer is
// trusted: then it is the first address from the right of X-Forwarded-For that
// is not, and proxy is the peer. If the header ends, or holds something else or
// a CDN's customer, before such an address, the client is the last trusted hop and proxy is
// invalid, so that nobody is framed.
func (p *Proxies) Client(peer netip.Addr, forwardedFor []byte) (client, proxy netip.Addr) {
	if !p.Trusts(peer) {
		return peer, netip.Addr{}
	}
	for client = peer; ; {
		how := p.habitOf(client)
		if slices.ContainsFunc(how.Customers, func(p netip.Prefix) bool { return p.Contains(client) }) {
			return client, netip.Addr{}
		}
		for range how.OwnEntries {
			forwardedFor, _ = cutLastHop(forwardedFor)
		}
		var hop netip.Addr
		forwardedFor, hop = cutLastHop(forwardedFor)
		switch {
		case !hop.IsValid():
			return client, netip.Addr{}
		case !p.trusted.Contains(hop):
			return hop, peer
		}
		client = hop
	}
}

func (p *Proxies) habitOf(hop netip.Addr) habit {
	for _, h := range p.habits {
		if h.edges.Contains(hop) {
			return h
		}
	}
	return habit{}
}

// cutLastHop takes the last entry off a comma-separated list of addresses.
func cutLastHop(list []byte) (rest []byte, hop netip.Addr) {
	comma := bytes.LastIndexByte(list, ',')
	return list[:max(comma, 0)], accesslog.ParseEndpoint(bytes.Trim(list[comma+1:], " \t"))
}
