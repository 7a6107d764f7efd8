package accesslog

import (
	"bytes"
	"net/netip"
	"slices"

	"spoofwall/agent/record"
)

// nginx writes a dash for an absent value, but nothing under escape=none or escape=json.
// With no escaping, a client can write whole lines into $uri, and no line tells "$request"
// from "GET $uri HTTP/1.1". So the empty values of ordinary visitors are the only sign of it.

// absences are the clients whose lines have shown how an absent value is written.
type absences struct{ empty, dash witnesses }

// noteAbsences takes a request that a recognised shape has read.
func (p *Parser) noteAbsences(r *Request) fault {
	seen := p.absences.shownBy(r)
	if seen == nil {
		return noFault
	}
	client := p.clientOf(r)
	switch {
	case !seen.wants(client):
		return noFault
	case p.forked:
		return needsParent
	}
	seen.add(client)
	p.flawedIf(p.absences.empty.count >= peersToBelieve, record.MaybeUnescaped)
	return noFault
}

// deniesFormat takes a line that the user's format does not fit, and reports whether it would but
// for an empty user name. Once several clients have shown that, a line that does fit may be forged.
func (p *Parser) deniesFormat(line []byte) bool {
	if p.format.guess || p.format.fallback || p.forked || !bytes.Contains(line, []byte(emptyUser)) {
		return false
	}
	var r Request
	denies := slices.ContainsFunc(p.format.given, func(l *layout) bool {
		lenient := *l
		lenient.escape = escapeJSON
		return l.escape == escapeBackslash && p.read(&lenient, line, &r) == noFault && hasEmptyUser(&r)
	})
	if empty := &p.absences.empty; denies && empty.wants(p.clientOf(&r)) {
		empty.add(p.clientOf(&r))
		if empty.count >= peersToBelieve {
			p.spoiled = otherEscaping
		}
	}
	return denies
}

// shownBy returns the witnesses of what a line shows, or nil if it shows nothing.
func (a *absences) shownBy(r *Request) *witnesses {
	if hasEmptyUser(r) {
		return &a.empty
	}
	// A client can send an empty Referer, so that counts only with no user name to go by, until dashes have been seen.
	if a.dash.count >= peersToBelieve || hasPrefix(r.line[r.field[rolePeer].to:], " - ") {
		return nil
	}
	before, after := besideAgent(r)
	isEmpty := func(field []byte) bool { return field != nil && len(field) == 0 }
	switch {
	case string(before) == "-", string(after) == "-":
		return &a.dash
	case isEmpty(before) && !isURL(after) && !hasDash(r.line), isEmpty(after) && !isURL(before) && !hasDash(r.line):
		return &a.empty
	}
	return nil
}

// clientOf looks past the proxies that are private or trusted.
func (p *Parser) clientOf(r *Request) netip.Addr {
	client, hops := r.Peer, r.raw(roleForwarded)
	for isInside(client) || p.Proxies != nil && p.Proxies.Contains(client) {
		rest, hop := CutLastHop(hops)
		if !hop.IsValid() {
			break
		}
		client, hops = hop, rest
	}
	return client
}

const emptyUser = " -  "

// hasEmptyUser looks for emptyUser after the peer. A user name can begin with a
// space, so a quote or the only time before one must follow, which it cannot hold.
func hasEmptyUser(r *Request) bool {
	end := int(r.field[rolePeer].to)
	if hasPrefix(r.line[end:], ":") {
		end = skipDigits(r.line, end+1)
	}
	rest, found := bytes.CutPrefix(r.line[end:], []byte(emptyUser))
	if !found {
		return false
	}
	unquoted := rest
	if quote := closingQuote(rest, 0); quote >= 0 {
		unquoted = rest[:quote]
	}
	return hasPrefix(rest, `"`) || startsWithStamp(bytes.TrimPrefix(rest, []byte("["))) && countStamps(unquoted) == 1
}

func startsWithStamp(b []byte) bool {
	end, _ := stampAt(b, 0)
	return end > 0
}

// besideAgent returns the fields on either side of the User-Agent, one of which is
// the Referer in most formats. Each is nil if there is none between tabs or quotes.
func besideAgent(r *Request) (before, after []byte) {
	agent := r.field[roleAgent]
	head, tail := r.line[:agent.from], r.line[agent.to:]
	if agent.from == 0 {
		return nil, nil
	}
	if !hasSuffix(head, `"`) {
		return besideCell(head, tail)
	}
	head, tail = head[:len(head)-1], bytes.TrimPrefix(tail, []byte(`"`))
	if rest, gap, found := bytes.CutLast(head, []byte(`"`)); found && isBetweenFields(gap) {
		_, before, _ = bytes.CutLast(rest, []byte(`"`))
	}
	if gap, rest, found := bytes.Cut(tail, []byte(`"`)); found && isBetweenFields(gap) {
		after, _, _ = bytes.Cut(rest, []byte(`"`))
	}
	return before, after
}

// isBetweenFields is true of a delimiter, with or without a label after it.
func isBetweenFields(gap []byte) bool {
	gap = bytes.TrimLeft(gap, " \t|;,")
	return labelLength(gap) == len(gap)
}

// besideCell is besideAgent for a line with tabs.
func besideCell(head, tail []byte) (before, after []byte) {
	if rest, _, found := bytes.CutLast(head, []byte("\t")); found {
		before = rest[bytes.LastIndexByte(rest, '\t')+1:]
	}
	if rest, found := bytes.CutPrefix(tail, []byte("\t")); found {
		after, _, _ = bytes.Cut(rest, []byte("\t"))
	}
	return before[labelLength(before):], after[labelLength(after):]
}

func hasDash(line []byte) bool {
	for word := range bytes.FieldsFuncSeq(line, func(r rune) bool { return r == ' ' || r == '"' || r == '\t' }) {
		if string(word) == "-" {
			return true
		}
	}
	return false
}
