package accesslog

import (
	"bytes"
	"cmp"
	"net/netip"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"
)

const (
	// peersToSettle is how many clients must bear a shape out before lines are
	// read by it without a second look. Lines alone would not do: one client
	// can write them all.
	peersToSettle = 8
	// peersToBelieve is how many it takes for a shape that assumes something to
	// read the lines that are not clear by themselves.
	peersToBelieve = 3
	// maxShapes bounds what a parser remembers. A log has one shape, or a few.
	maxShapes = 32
	// maxKeptTemplate is the longest template that outlives its parser.
	maxKeptTemplate = 4 << 10
)

// witnesses are the clients whose lines bear something out.
type witnesses struct {
	networks [peersToSettle]netip.Addr
	count    int
}

// network stands for a client, since one commands a whole IPv6 network.
func network(peer netip.Addr) netip.Addr {
	prefix, _ := peer.Prefix(min(peer.BitLen(), 48))
	return prefix.Addr()
}

func (w *witnesses) has(peer netip.Addr) bool {
	return slices.Contains(w.networks[:w.count], network(peer))
}

func (w *witnesses) wants(peer netip.Addr) bool { return w.count < len(w.networks) && !w.has(peer) }

func (w *witnesses) add(peer netip.Addr) {
	w.networks[w.count] = network(peer)
	w.count++
}

// lineShape is a format that was sketched from a line of this file.
type lineShape struct {
	candidate
	template string
	assumes  bool // see findings
	// witnesses sent something like a User-Agent in the field that it takes for one.
	witnesses witnesses
}

// witness returns the client that a line speaks for. Behind a load balancer
// that is the address which the balancer has added to X-Forwarded-For.
func (s *lineShape) witness(r *Request) netip.Addr {
	if s.assumes || !isInside(r.Peer) {
		return r.Peer
	}
	return cmp.Or(lastHop(r.raw(roleForwarded)), r.Peer)
}

func isInside(peer netip.Addr) bool { return peer.IsPrivate() || peer.IsLoopback() }

// readFamiliar spares the sketch for a browser whose line fits the leading shape, if its client has
// borne that out already, or can do so without one. Some logs never have enough clients to settle one.
func (p *Parser) readFamiliar(line, inner []byte, r *Request) bool {
	if len(p.shapes) == 0 {
		return false
	}
	s := slices.MaxFunc(p.shapes, byWitnesses)
	if p.readAs(s.candidate, line, inner, r) != noFault || !hasPrefix(r.raw(roleAgent), browserStart) {
		return false
	}
	switch {
	// Under a wrong assumption one witness could pass for another, who could then be banned.
	case s.assumes && !isInside(r.Peer):
		return false
	case s.witnesses.has(s.witness(r)):
	case s.isCombinedOrMain() && !s.assumes && !s.wrapped: // A line that fits has nothing else to show.
		p.bearOut(s, r)
	default:
		return false
	}
	p.leader = s.candidate
	return true
}

func (l *layout) isCombinedOrMain() bool {
	later := l.steps[l.agentStep+1:]
	return l.agentStep == len(combinedSteps) && l.escape == escapeBackslash && (len(later) == 0 || len(later) == 1 && later[0].role == roleForwarded)
}

// bearOut counts a line's client as a witness of a shape.
func (p *Parser) bearOut(s *lineShape, r *Request) {
	if !s.witnesses.wants(s.witness(r)) {
		return
	}
	s.witnesses.add(s.witness(r))
	if s.witnesses.count == peersToSettle {
		p.guessed = append(p.guessed, s.candidate)
	}
}

func byWitnesses(a, b *lineShape) int { return a.witnesses.count - b.witnesses.count }

// recognise reads a line by its own shape, unless more clients have borne out
// another that fits it. So no one client decides how another's line is read.
func (p *Parser) recognise(line, inner []byte, r *Request) fault {
	own, f := p.shapeOf(line, inner, r)
	if f == noFault && p.sketch.agent >= likeProgram {
		p.bearOut(own, r)
	}
	best, most := own, 0
	if f == noFault {
		p.noteListFirst()
		most = own.weight(r)
	}
	for _, s := range p.shapes {
		// A client that writes the start of a line can imitate a syslog prefix.
		doubtful := (s.assumes || s.wrapped) && s.witnesses.count < peersToBelieve
		if s == own || doubtful {
			continue
		}
		switch read := p.readAs(s.candidate, line, inner, r); {
		case read == strayQuote && s.hasMoreQuotes(line):
			return strayQuote
		case read == noFault && s.weight(r) > most:
			best, most = s, s.weight(r)
		}
	}
	if best == nil {
		return f
	}
	p.leader = best.candidate
	f = p.readAs(best.candidate, line, inner, r)
	switch agent := r.raw(roleAgent); {
	case isLocation(agent):
		r.field[roleAgent] = span{}
	case best.witnesses.count == 0 && !absent(agent) && agentLikeness(agent) == unlikeAgent:
		return unclearFields
	}
	return f
}

// weight ranks a shape's reading of a line: by its witnesses, of which the line
// itself is one, and then by how much its User-Agent looks like one.
func (s *lineShape) weight(r *Request) int {
	return max(s.witnesses.count, 1)*int(likeBrowser+1) + int(agentLikeness(r.raw(roleAgent)))
}

// shapeOf sketches a line and reads it into r by that sketch.
func (p *Parser) shapeOf(line, inner []byte, r *Request) (*lineShape, fault) {
	text, wrapped := line, inner != nil && !mayHoldPeer(line, inner)
	if wrapped {
		text = inner
	}
	if f := p.sketch.draw(text); f != noFault {
		return nil, f
	}
	known := slices.IndexFunc(p.shapes, func(s *lineShape) bool {
		return s.wrapped == wrapped && s.template == string(p.sketch.template) && s.escape == p.sketch.escape
	})
	var s *lineShape
	if known >= 0 {
		s = p.shapes[known]
		s.assumes = s.assumes && p.sketch.assumes // One line that needs no assumption is proof enough.
	} else {
		s = &lineShape{template: string(p.sketch.template), assumes: p.sketch.assumes}
		l, err := compileSketch(sketchKey{s.template, p.sketch.escape, p.sketch.bareAgent})
		if err != nil {
			return nil, unclearFields
		}
		s.candidate = candidate{l, wrapped}
	}
	if p.read(s.layout, text, r) != noFault {
		return nil, unclearFields
	}
	if known < 0 {
		s.name = p.nameFor(s.layout, text, r)
		p.remember(s)
		p.sketch.prefixed = p.sketch.prefixed || !wrapped && p.sketch.peerMark.from == wordEnd(text, 0)+1
	}
	return s, noFault
}

type sketchKey struct {
	template  string
	escape    escape
	bareAgent bool
}

// sketched keeps recent layouts, since the many logs of one server have few shapes.
var sketched, _ = lru.New[sketchKey, layout](maxShapes)

// compileSketch returns a layout that the caller may name.
func compileSketch(key sketchKey) (*layout, error) {
	if l, known := sketched.Get(key); known {
		return &l, nil
	}
	l, err := compileTemplate(key.template, traits{escape: key.escape, hint: textHint, sketched: true, bareAgent: key.bareAgent})
	if err == nil && len(key.template) <= maxKeptTemplate {
		sketched.Add(key, *l)
	}
	return l, err
}

// remember adds a shape, in place of the least attested if there is no room.
func (p *Parser) remember(s *lineShape) {
	if len(p.shapes) == maxShapes {
		least := slices.MinFunc(p.shapes, byWitnesses)
		p.shapes = slices.DeleteFunc(p.shapes, func(s *lineShape) bool { return s == least })
	}
	p.shapes = append(p.shapes, s)
}

// nameFor returns the name of a built-in format that reads the line as l did.
func (p *Parser) nameFor(l *layout, line []byte, read *Request) string {
	var r Request
	for _, named := range namedLayouts() {
		if named.escape == l.escape && (named.sign == nil || named.sign(line)) && p.read(named, line, &r) == noFault && r.agrees(read) {
			return named.name
		}
	}
	return customName
}

// doubts reports whether a line speaks against the settled shape that read it:
// it has a browser's name, but not in that shape's field.
func doubts(r *Request) bool {
	agent := r.raw(roleAgent)
	// Should many clients have misled us, a Referer must still be no User-Agent.
	if isURL(agent) {
		r.field[roleAgent] = span{}
	}
	return absent(r.raw(roleAgent)) && bytes.Contains(r.line, []byte(`"`+browserStart))
}

// hasMoreQuotes tells a client's quotes from a change to a shorter format.
func (l *layout) hasMoreQuotes(line []byte) bool { return bytes.Count(line, []byte(`"`)) > l.quotes }
