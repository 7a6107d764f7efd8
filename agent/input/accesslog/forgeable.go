package accesslog

import (
	"bytes"
	"slices"

	"spoofwall/agent/record"
)

// Lines can show that a client chooses their address. That stops all bans, so
// no one client must be able to get a sign of it into a sound log. The plainest,
// an empty address, is left to Parser.note.

// Flaw returns what the lines alone have shown. There is none if a format was
// given, since lines that do not fit it are of the past.
func (p *Parser) Flaw() record.Flaw {
	if !p.format.guess {
		return record.NoFlaw
	}
	return p.flaw
}

// flawedIf keeps the first flaw that is shown.
func (p *Parser) flawedIf(shown bool, flaw record.Flaw) {
	if shown && p.flaw == record.NoFlaw {
		p.flaw = flaw
	}
}

// noteHeader takes a line that nothing proved has read, and looks for what only a header can hold
// where the last request had its address.
func (p *Parser) noteHeader(f fault, line, inner []byte) {
	l := p.leader
	if l.layout == nil {
		p.listFirst = p.listFirst || startsWithList(line)
		return
	}
	if l.wrapped {
		line = inner
	}
	if p.flaw != record.NoFlaw || l.given {
		return
	}
	var r Request
	if l.keys != nil {
		// Another program's JSON may have any word under such a key.
		if f == badPeer && p.read(l.layout, line, &r) == badPeer && p.json.writer == nil {
			p.flawedIf(lastHop(r.raw(rolePeer)).IsValid() || string(r.raw(rolePeer)) == "unknown", record.HeaderAsPeer)
		}
		return
	}
	from, peer := p.matcher.fixedPeer(l.layout, line)
	if peer == nil || p.sketch.prefixed {
		return
	}
	if to := listEnd(line, from, peer.stop); to < len(line) && isHeaderValue(line[from:to]) {
		// With an address in its place, the line must be one like the others.
		mended := slices.Concat(line[:from], []byte("192.0.2.1"), line[to:])
		head, _, _ := bytes.Cut(line[to:], []byte(` "`))
		p.flawedIf(!holdsAddress(head) && p.read(l.layout, mended, &r) == noFault, record.HeaderAsPeer)
	}
}

// fixedPeer returns where the peer begins, and its step, if nothing that a client writes comes before it.
func (m *matcher) fixedPeer(l *layout, line []byte) (pos int, peer *step) {
	if !l.head.at(line, 0) {
		return 0, nil
	}
	m.layout, pos = l, len(l.head.text)
	for i := range l.steps {
		s := &l.steps[i]
		if s.role == rolePeer {
			return pos, s
		}
		if s.shape != shapeCommonTime && s.shape != shapeISOTime {
			break
		}
		_, n := m.time(s.shape, line[pos:])
		if n == 0 || !s.after.at(line, pos+n) {
			break
		}
		pos += n + len(s.after.text)
	}
	return 0, nil
}

// listEnd returns where a field ends that may have a space after each comma.
func listEnd(line []byte, pos int, stop byte) int {
	for from := pos; pos < len(line) && (line[pos] != stop || stop == ' ' && pos > from && line[pos-1] == ','); {
		pos++
	}
	return pos
}

func startsWithList(line []byte) bool {
	end := listEnd(line, 0, ' ')
	return hasPrefix(line[end:], " - ") && bytes.IndexByte(line[:end], ',') > 0 && lastHop(line[:end]).IsValid()
}

// isHeaderValue reports whether b is a list, or a word such as "unknown". The end
// of an address is neither, nor is what servers write for a Unix socket.
func isHeaderValue(b []byte) bool {
	if bytes.IndexByte(b, ',') > 0 {
		return true
	}
	return string(b) != "None" && string(b) != "localhost" && len(bytes.Trim(b, "0123456789abcdef.:")) > 0 &&
		!slices.ContainsFunc(b, func(c byte) bool { return !isAlphanumeric(c) && c != '_' })
}

// noteListFirst takes a line that has just been read by its own sketch.
// Until now, a list could have been a header before the peer.
func (p *Parser) noteListFirst() {
	p.flawedIf(p.listFirst && p.sketch.peerMark.from == 0 && !p.sketch.prefixed, record.HeaderAsPeer)
}
