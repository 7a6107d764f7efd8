package sift

import (
	"spoofwall/agent/input/accesslog"
	"spoofwall/agent/record"
	"spoofwall/rules"
)

// asked is the source of the gate's questions.
var asked = NewSource("gate", nil)

// Claim reads a web server's question as a line of its log would be read. The
// robot is nil if it claims none, and the address is not valid if it names no client.
func (s *Settings) Claim(q record.Question) (record.Claim, *rules.Robot) {
	peer, hops := q.Peer.Unmap().WithZone(""), []byte(q.ForwardedFor)
	if !peer.IsValid() {
		hops, peer = accesslog.CutLastHop(hops)
	}
	var c record.Claim
	c.Addr, c.Proxy = s.Proxies.Client(peer, hops)
	robot := s.Rules.Match([]byte(q.UserAgent))
	if robot == nil {
		return c, nil
	}
	if !s.Proxies.Trusts(peer) {
		_, c.ForwardedFor = asked.Restoring.routeOf(peer, hops)
	}
	c.Robot, c.UserAgent, c.Site = robot.Name, q.UserAgent[:min(len(q.UserAgent), record.MaxText)], *asked.Site([]byte(q.Host))
	return c, robot
}
