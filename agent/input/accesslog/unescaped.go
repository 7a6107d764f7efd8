package accesslog

import (
	"bytes"
	"cmp"

	"spoofwall/agent/record"
)

// nginx writes a dash for an absent value, but nothing under escape=none or escape=json.
// With no escaping, a client can write whole lines into $uri, and no line tells "$request"
// from "GET $uri HTTP/1.1". So the empty values of ordinary visitors are the only sign of it.

// absences are the clients whose lines have shown how an absent value is written.
type absences struct{ empty, dash witnesses }

// noteAbsences takes a request that a recognised shape has read.
func (p *Parser) noteAbsences(r *Request) fault {
	var seen *witnesses
	switch {
	case hasEmptyUser(r):
		seen = &p.absences.empty
	// A client can send an empty Referer, so that counts only with no user name to go by, until dashes have been seen.
	case p.absences.dash.count >= peersToBelieve, hasPrefix(r.line[r.field[rolePeer].to:], " - "):
		return noFault
	case isBesideAgent(r, "-"):
		seen = &p.absences.dash
	case isBesideAgent(r, "") && !hasDashOrURL(r.line):
		seen = &p.absences.empty
	default:
		return noFault
	}
	client := r.Peer
	if isInside(client) || p.Proxies != nil && p.Proxies.Contains(client) {
		client = cmp.Or(lastHop(r.raw(roleForwarded)), client)
	}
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

// hasEmptyUser looks for " -  " after the peer. A user name can begin with a
// space, so a quote or the only time before one must follow, which it cannot hold.
func hasEmptyUser(r *Request) bool {
	end := int(r.field[rolePeer].to)
	if hasPrefix(r.line[end:], ":") {
		end = skipDigits(r.line, end+1)
	}
	rest, found := bytes.CutPrefix(r.line[end:], []byte(" -  "))
	if !found {
		return false
	}
	unquoted, _, _ := bytes.Cut(rest, []byte(`"`))
	return hasPrefix(rest, `"`) || startsWithStamp(bytes.TrimPrefix(rest, []byte("["))) && countStamps(unquoted) == 1
}

func startsWithStamp(b []byte) bool {
	end, _ := stampAt(b, 0)
	return end > 0
}

// isBesideAgent reports whether a field next to the User-Agent, where the Referer stands, has a value.
func isBesideAgent(r *Request, value string) bool {
	agent := r.field[roleAgent]
	before, after := r.line[:agent.from], r.line[agent.to:]
	if hasSuffix(before, "\t") {
		return hasSuffix(before, "\t"+value+"\t") || hasPrefix(after, "\t"+value+"\t")
	}
	return hasSuffix(before, `"`+value+`" "`) || hasPrefix(after, `" "`+value+`"`)
}

// hasDashOrURL is true of a line whose empty field is no absent Referer.
func hasDashOrURL(line []byte) bool {
	for word := range bytes.FieldsFuncSeq(line, func(r rune) bool { return r == ' ' || r == '"' || r == '\t' }) {
		if string(word) == "-" || isURL(word) {
			return true
		}
	}
	return false
}
