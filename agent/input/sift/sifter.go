// Package sift is the per-line path. It finds each request's client and site,
// and sorts a block of lines into claims and the sightings of browsers.
package sift

import (
	"bytes"
	"cmp"
	"net/netip"
	"slices"

	"spoofwall/agent/input/accesslog"
	"spoofwall/agent/record"
	"spoofwall/rules"
)

const maxSample = 300

// Settings are the parts of the configuration that a Sifter uses.
type Settings struct {
	Rules   *rules.Set
	Proxies Proxies
}

// Sifter sorts a block's requests into claims and the
// sightings of browsers, and allocates nothing once it is warm. It is not
// safe for concurrent use.
type Sifter struct {
	record.Batch
	// Routine is true if the block can have taught its parser nothing. Only such
	// blocks may be read by forks of a parser, side by side.
	Routine bool
	// Request is the last line that was read.
	Request accesslog.Request

	text []byte // holds what Hits point to
	// sighted and hit are where in Sightings and Hits a recent client may already be.
	sighted, hit [1024]uint16
	// recent are lines of this block that were no claims, by a hash of how they start.
	recent [1024]recentLine
}

// recentLine is a line that later ones may repeat, as when a browser fetches a page's files.
type recentLine struct {
	from, to int32 // in the block
	middle   accesslog.Middle
	sighting int32 // or noSighting
}

const noSighting = -1

// startLength takes in a line's address, and none of its path.
const startLength = len(`1.1.1.1 - - [02/Jan/2006:15:04:05 -0700] "GET /`)

// repeatPatience is how many lines in a row may be no repeat before the rest of a block is not searched for any.
const repeatPatience = 128

// Sift reads a block of whole lines. Lines with no time of their own get now.
func (s *Sifter) Sift(block []byte, parser *accesslog.Parser, src *Source, with *Settings, now int64) Tally {
	memo := memoFor(with.Rules)
	defer memos.Put(memo)
	s.Hits, s.FirstHits, s.Sightings, s.text = s.Hits[:0], s.FirstHits[:0], s.Sightings[:0], s.text[:0]
	clear(s.sighted[:]) // Places in the last block would make the test of each one unpredictable.
	clear(s.recent[:])
	parser.Proxies = with.Proxies.Trusted
	var t Tally
	var lastRepeat int64
	format, r := parser.Name(), &s.Request
	for next := 0; next < len(block); t.Lines++ {
		from, to := next, next+bytes.IndexByte(block[next:], '\n')
		line := block[from:to]
		next = to + 1
		var recent *recentLine
		if t.Lines-lastRepeat < repeatPatience {
			recent = &s.recent[hashOf(line[:min(len(line), startLength)])%uint64(len(s.recent))]
		}
		if recent != nil && recent.to > 0 && parser.Repeats(line, block[recent.from:recent.to], recent.middle) {
			t.Requests++
			t.Agents++
			if recent.sighting != noSighting {
				s.Sightings[recent.sighting].Requests++
			}
			lastRepeat = t.Lines
			continue
		}
		if err := parser.Parse(line, r); err != nil {
			t.addUnread(line, err)
			parser.LookAhead(line, err, block[next:])
			continue
		}
		t.addRequest(r)
		if len(r.UserAgent) == 0 {
			continue
		}
		hash := hashOf(r.UserAgent)
		kind, sighting := memo.agent(r.UserAgent, hash), noSighting
		if kind != program {
			sighting = s.take(r, kind, uint32(hash>>32), memo, src, &with.Proxies, now)
		}
		if recent != nil && kind < firstRobot {
			*recent = recentLine{int32(from), int32(to), r.Middle(), int32(sighting)}
		}
	}
	s.Routine = t.Unparsed == 0 && parser.Name() == format
	return t
}

// take adds a claim, or a browser's request, and then returns the place of its sighting.
// It sets fields in place, since copying these structs whole costs as much as the rest of it.
func (s *Sifter) take(r *accesslog.Request, kind kind, name uint32, memo *memo, src *Source, proxies *Proxies, now int64) int {
	forwardedFor, site, unix := r.ForwardedFor(), src.site, cmp.Or(r.Unix, now)
	var siteHash uint64
	if host := r.Host(); len(host) > 0 {
		siteHash = hashOf(host)
		site = memo.site(host, siteHash, src)
	}
	client, proxy, route := r.Peer, netip.Addr{}, record.Direct
	var passesOn netip.Addr
	switch {
	case proxies.Trusts(client):
		client, proxy = proxies.Client(client, forwardedFor)
		route = record.Nameless
		if proxy.IsValid() {
			route = record.Resolved
		}
	case len(forwardedFor) > 0:
		route, passesOn = src.Restoring.routeOf(client, forwardedFor)
	case src.Restoring.Consumes && r.HasForwardedFor():
		route = record.Restored
	}
	slot := (name + uint32(lastByte(client))) % uint32(len(s.sighted))
	if kind == browser {
		// A visitor fetches many files in a row, and one sighting does for all.
		hour := record.HourOf(min(unix, now))
		if i := int(s.sighted[slot]); i < len(s.Sightings) {
			if last := &s.Sightings[i]; last.Agent == name && last.Hour == hour && last.Addr == client && last.Site == site && last.Route == route {
				last.Requests++
				return i
			}
		}
		s.sighted[slot] = uint16(len(s.Sightings))
		sighting := extend(&s.Sightings)
		sighting.Addr, sighting.Site, sighting.Agent, sighting.Hour = client, site, name, hour
		sighting.Requests, sighting.Route, sighting.SiteHash = 1, route, uint16(siteHash)
		return len(s.Sightings) - 1
	}
	if i := int(s.hit[slot]); i >= len(s.Hits) || s.Hits[i].Addr != client || s.Hits[i].Site != site || unix-s.Hits[i].Unix >= 3600 {
		s.hit[slot] = uint16(len(s.Hits))
		s.FirstHits = append(s.FirstHits, len(s.Hits))
	}
	hit := extend(&s.Hits)
	hit.Addr, hit.Proxy, hit.Robot, hit.Unix, hit.FromHeader = client, proxy, memo.robot(kind), unix, r.FromHeader
	hit.UserAgent, hit.Path, hit.Status, hit.Bytes = s.keep(r.UserAgent), s.keep(r.Path()), r.Status(), r.Bytes()
	hit.Site, hit.Log, hit.Route, hit.LogsForwardedFor = site, src.Name, route, r.HasForwardedFor()
	hit.ForwardedFor = passesOn
	return noSighting
}

// lastByte spares most addresses the cost of As16.
func lastByte(addr netip.Addr) byte {
	if addr.Is4() {
		return addr.As4()[3]
	}
	return addr.As16()[15]
}

// extend adds an item, whose fields the caller must all set.
func extend[T any](items *[]T) *T {
	n := len(*items)
	if n == cap(*items) {
		*items = slices.Grow(*items, 1)
	}
	*items = (*items)[:n+1]
	return &(*items)[n]
}

// keep copies text out of the parser's buffer, which the next line reuses.
func (s *Sifter) keep(text []byte) []byte {
	start := len(s.text)
	s.text = append(s.text, text[:min(len(text), record.MaxText)]...)
	return s.text[start:]
}
