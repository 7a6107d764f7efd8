package accesslog

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"net/netip"
	"time"
)

// matcher runs layouts over lines.
type matcher struct {
	clock  clock
	layout *layout
	// work counts the bytes scanned, so that trying every end of a loose
	// field cannot take more than linear time.
	work int
}

func (m *matcher) match(l *layout, line []byte, r *Request) fault {
	if !l.head.at(line, 0) {
		return mismatch
	}
	if l.bareAgent {
		line = bytes.TrimRight(line, " ")
	}
	m.layout, m.work = l, 0
	f := m.run(line, 0, len(l.head.text), r)
	switch {
	case f != noFault:
		return f
	case l.bareAgent && !isWholeAgent(r.raw(roleAgent)):
		return mismatch
	case l.refusal != noFault:
		return l.refusal
	case l.fromHeader:
		r.Peer = lastHop(r.text(rolePeer))
		if !r.Peer.IsValid() {
			return emptyPeer
		}
	case !r.Peer.IsValid():
		return peerFault(r.raw(rolePeer))
	}
	return noFault
}

// run matches the steps from first on against the line from pos on.
func (m *matcher) run(line []byte, first, pos int, r *Request) fault {
	steps := m.layout.steps
	for i := first; i < len(steps); i++ {
		s := &steps[i]
		end := pos
		switch s.shape {
		case shapeFenced:
			// The usual fence is a quote with no backslash before it, which is worth sparing a call.
			end += bytes.IndexByte(line[pos:], s.stop)
			if end > pos && s.stop == '"' && line[end-1] != '\\' {
				m.work += end - pos
			} else {
				end = m.fence(line, pos, s.stop)
			}
			end -= s.fenceAt
			if end < pos {
				return m.failure(i)
			}
		case shapeNumber:
			if pos+8 <= len(line) { // A loop would branch on the length, which no CPU can predict.
				end += bits.TrailingZeros8(uint8(nonDigits(line[pos:])))
			}
			for limit := min(len(line), pos+32); end < limit && (isDigit(line[end]) || line[end] != s.stop && isNumberMark(line[end])); {
				end++
			}
		case shapeAddr:
			var addr netip.Addr
			// After a loose field only a real address may count as a reading.
			addr, end = scanPeer(line, pos, s)
			if !addr.IsValid() && first > 0 && s.role == rolePeer {
				return mismatch
			}
			if s.role == rolePeer {
				r.Peer = addr
			}
		case shapeUser:
			end = m.user(line, pos, s, &steps[i+1])
			if end < 0 {
				return mismatch
			}
		case shapeCommonTime, shapeISOTime, shapeEpoch:
			unix, n := m.time(s.shape, line[pos:])
			end += n
			if n == 0 {
				return m.failure(i)
			}
			if s.role == roleTime {
				r.Unix = unix
			}
		case shapeWord, shapeList:
			end = m.word(line, pos, s)
		case shapeRest:
			end = m.fence(line, pos, fences[m.layout.escape][0])
		case shapeRequest:
			var hasProtocol bool
			end, hasProtocol = requestAt(line, pos)
			if !hasProtocol {
				return m.search(line, i, pos, r)
			}
			m.work += end - pos
		case shapeLoose:
			return m.search(line, i, pos, r)
		}
		if !s.after.at(line, end) {
			return m.failure(i)
		}
		r.field[s.role] = spanOf(pos, end)
		pos = end + len(s.after.text)
	}
	if !m.tailFits(line, pos) {
		return m.failure(len(steps))
	}
	return noFault
}

func isNumberMark(c byte) bool { return c == '-' || c == '.' || c == '+' }

// failure names a mismatch at a step. Where quotes are not escaped, one that
// comes after a quoted field may be a client's doing, and then no other
// layout may read the line either.
func (m *matcher) failure(at int) fault {
	if m.layout.escape == escapeNone {
		for i, s := range m.layout.steps {
			if i <= at && s.shape == shapeFenced {
				return strayQuote
			}
		}
	}
	return mismatch
}

// fence finds the next bare c, or the end of the line. A HAProxy capture also
// ends at the other of its two fences, so that a layout never spans two captures.
func (m *matcher) fence(line []byte, pos int, c byte) int {
	end := pos + bytes.IndexByte(line[pos:], c)
	if end > pos && line[end-1] == '\\' && c == '"' && m.layout.escape.backslashes() {
		end = closingQuote(line, pos)
	}
	if end < pos {
		end = len(line)
	}
	m.work += end - pos
	if c == '|' || c == '}' {
		if i := bytes.IndexByte(line[pos:end], '|'^'}'^c); i >= 0 {
			return pos + i
		}
	}
	return end
}

func (m *matcher) word(line []byte, pos int, s *step) int {
	end := pos
	for {
		end += plainLen(line[end:], s.stop)
		switch rest := line[end:]; {
		case hasPrefix(rest, `\`) && s.stop != '\\':
			end++
			if m.layout.escape.backslashes() && end < len(line) {
				end++
			}
		case s.shape == shapeList && end > pos && line[end-1] == ',' && bytes.HasPrefix(rest, []byte(" ")):
			end++
		case s.shape == shapeList && bytes.HasPrefix(rest, []byte(" : ")):
			end += 3
		default:
			m.work += end - pos
			return end
		}
	}
}

// plainLen counts the bytes before the first that may end a word or escape another.
func plainLen(b []byte, stop byte) (n int) {
	for ; n+8 <= len(b); n += 8 {
		eight := binary.LittleEndian.Uint64(b[n:])
		if marks := bytesOf(eight, ' ') | bytesOf(eight, '"') | bytesOf(eight, '\\') | bytesOf(eight, stop); marks != 0 {
			return n + bits.TrailingZeros64(marks)/8
		}
	}
	for n < len(b) && b[n] != ' ' && b[n] != '"' && b[n] != '\\' && b[n] != stop {
		n++
	}
	return n
}

// bytesOf sets the top bit of the first of eight bytes that is c, and perhaps of later ones.
func bytesOf(eight uint64, c byte) uint64 {
	const ones = 0x0101010101010101
	others := eight ^ uint64(c)*ones
	return (others - ones) &^ others & (0x80 * ones)
}

// scanPeer reads the client field. If that is no address, it still finds the
// field's end, so that a line which otherwise fits can be refused with a cause.
func scanPeer(line []byte, pos int, s *step) (addr netip.Addr, end int) {
	if ip, n := scanIPv4(line[pos:]); n > 0 && (pos+n == len(line) || line[pos+n] == s.stop) {
		return addrFromIPv4(ip), pos + n
	}
	const longestName = 255
	limit := min(len(line), pos+longestName)
	end = pos
	for end < limit && line[end] > ' ' && line[end] != '"' && (line[end] != s.stop || s.stop == ':') {
		end++
	}
	if s.stop == ':' { // a port follows, and IPv6 may have no brackets
		end = pos + max(bytes.LastIndexByte(line[pos:end], ':'), 0)
	}
	return parseIPv6(line[pos:end]), end
}

// user finds the end of a user name, which may hold spaces and brackets. The
// first timestamp is the server's, because a Basic user name has no colon.
func (m *matcher) user(line []byte, pos int, s, stamp *step) int {
	if pos < len(line) && line[pos] == '-' && s.after.at(line, pos+1) {
		// Nearly every line has no name. The next step checks the timestamp in full.
		if at := pos + 1 + len(s.after.text); at+commonTimeLen < len(line) && line[at+11] == ':' && stamp.after.at(line, at+commonTimeLen) {
			return pos + 1
		}
	}
	from, limit := pos, len(line)
	if m.layout.escape != escapeNone {
		if bytes.HasPrefix(line[pos:], []byte(`""`)) { // Apache's empty name
			from += 2
		}
		limit = m.fence(line, from, '"')
	}
	if m.layout.escape == escapeBackslash {
		from = max(from, pos+1) // an absent name is a dash; nothing at all means other escaping
	}
	for end := from; end <= limit; end++ {
		if s.after.at(line, end) {
			at := end + len(s.after.text)
			if _, n := m.time(stamp.shape, line[at:]); n > 0 && stamp.after.at(line, at+n) {
				return end
			}
		}
		m.work++
	}
	return -1
}

func (m *matcher) time(of shape, b []byte) (unix int64, n int) {
	switch {
	case of == shapeCommonTime:
		return m.clock.common(b)
	case of == shapeEpoch:
		return epochTime(b)
	case m.layout.zone != nil:
		return isoTime(b, m.layout.zone)
	}
	return isoTime(b, time.Local)
}

// search tries every end of the loose field at step i, and accepts the line
// only if all readings agree on who asked, when and as whom.
func (m *matcher) search(line []byte, i, pos int, r *Request) fault {
	s := &m.layout.steps[i]
	limit := m.fence(line, pos, fences[m.layout.escape][0])
	result, before := mismatch, *r
	var try Request
	for end := pos; end < limit; end++ {
		skip := bytes.IndexByte(line[end:limit], s.stop)
		if skip < 0 {
			break
		}
		end += skip
		if !s.after.at(line, end) {
			continue
		}
		if m.work > 16*len(line)+1<<14 {
			return ambiguous
		}
		try = before
		try.field[s.role] = spanOf(pos, end)
		switch f := m.run(line, i+1, end+len(s.after.text), &try); {
		case f == ambiguous:
			return ambiguous
		case f != noFault:
		case result != noFault:
			result, *r = noFault, try
			if !s.contested {
				return noFault
			}
		case !r.agrees(&try) || r.Unix != try.Unix || r.field[rolePeer] != try.field[rolePeer] || r.field[roleForwarded] != try.field[roleForwarded]:
			return ambiguous
		}
	}
	return result
}

// agrees reports whether two readings name the same peer and User-Agent.
func (r *Request) agrees(other *Request) bool {
	return r.Peer == other.Peer && bytes.Equal(r.raw(roleAgent), other.raw(roleAgent))
}

// tailFits checks what is left of the line. Unknown fields must close their
// quotes: if they do not, the line was cut, or another was written into it.
func (m *matcher) tailFits(line []byte, pos int) bool {
	for pos < len(line) && line[pos] == ' ' {
		pos++
		m.work++
	}
	if pos == len(line) {
		return m.layout.tail != tailRequired
	}
	if m.layout.tail == tailNone {
		return false
	}
	closed := true
	for pos = m.fence(line, pos, '"'); pos < len(line); pos = m.fence(line, pos+1, '"') {
		closed = !closed
	}
	return closed || m.layout.escape == escapeHash // HAProxy cuts long URLs as a matter of course
}
