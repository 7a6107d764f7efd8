package accesslog

import (
	"bytes"
	"slices"
)

// candidate is one way to read a line: a layout, applied to the whole line or
// to what follows a syslog or CRI prefix.
type candidate struct {
	*layout
	wrapped bool
}

// choose reads a line with each of the layouts, and requires all that read it
// to agree. The first of them is then proved.
func (p *Parser) choose(layouts []*layout, line, inner []byte, r *Request) fault {
	var (
		winner, refuser candidate
		refusal         = mismatch
		try             Request
	)
	for _, wrapped := range [...]bool{true, false} {
		for _, l := range layouts {
			c := candidate{l, wrapped}
			f := p.readAs(c, line, inner, &try)
			switch {
			case f == mismatch, !l.given && l.sign != nil && !l.sign(try.line):
			case f == ambiguous, f == noFault && winner.layout != nil && !r.agrees(&try):
				return ambiguous
			case f == noFault && winner.layout == nil:
				winner, *r = c, try
			case f != noFault && refusal == mismatch:
				refuser, refusal = c, f
			}
		}
	}
	switch {
	case winner.layout != nil:
		return p.adopt(winner, r)
	case refusal == mismatch:
		return mismatch
	case refuser.keys != nil && p.leader.layout != nil && p.leader.keys == nil:
		return refusal // Another program's JSON says nothing about the server's lines.
	}
	return p.note(refusal, line, !refuser.given)
}

// adopt records that winner read r.
func (p *Parser) adopt(winner candidate, r *Request) fault {
	proved := &p.given
	if !winner.given {
		proved = &p.guessed
		// A client that writes the start of a line can imitate all of another
		// format there, but the server's own timestamp then follows.
		if head, _, _ := bytes.Cut(r.line, []byte(`"`)); countStamps(head) > 1 {
			return ambiguous
		}
	}
	p.leader = winner
	// These must go on being checked against the other ways to read a line.
	contested := winner.given && p.format.several || winner.wrapped && winner.startsLoose()
	if !contested && !slices.Contains(*proved, winner) {
		*proved = append(*proved, winner)
	}
	if winner.captures {
		return p.checkCaptures(r)
	}
	return noFault
}

// checkCaptures refuses a line that speaks against the assumed order of
// HAProxy's captures, until a few clients have borne that order out.
func (p *Parser) checkCaptures(r *Request) fault {
	if p.captures.count >= peersToBelieve {
		return noFault
	}
	agent := r.raw(roleAgent)
	switch {
	case agentLikeness(agent) >= likeProgram:
		if !p.captures.wants(r.Peer) {
			return noFault
		}
		if p.forked {
			return needsParent
		}
		p.captures.add(r.Peer)
	case isURL(agent), bytes.Contains(r.line, []byte("{"+browserStart)), bytes.Contains(r.line, []byte("|"+browserStart)):
		return haproxyOrder
	}
	return noFault
}

func holdsAddress(b []byte) bool {
	for i := range b {
		if end, _ := addressAt(b, i); end > i {
			return true
		}
	}
	return false
}
