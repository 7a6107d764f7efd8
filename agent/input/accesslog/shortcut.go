package accesslog

import (
	"bytes"
	"math/bits"
	"slices"
)

// Most logs are in the combined format, perhaps with a host before it or more
// fields after it. The shortcut reads their ordinary lines faster than the matcher
// does. It refuses nothing: a line that it cannot read goes the usual way.

// combinedSteps are those of the combined format, from the address to the Referer.
var combinedSteps = []step{
	{shape: shapeAddr, role: rolePeer, stop: ' ', after: newLiteral(` - `)},
	{shape: shapeUser, stop: ' ', after: newLiteral(` [`)},
	{shape: shapeCommonTime, role: roleTime, stop: ']', after: newLiteral(`] "`)},
	{shape: shapeFenced, role: roleTarget, stop: '"', after: newLiteral(`" `)},
	{shape: shapeNumber, role: roleStatus, stop: ' ', after: newLiteral(` `)},
	{shape: shapeNumber, role: roleBytes, stop: ' ', after: newLiteral(` "`)},
	{shape: shapeFenced, stop: '"', after: newLiteral(`" "`)},
}

// shortcut says where a layout has the combinedSteps.
type shortcut struct {
	hostFirst bool
	agentStep int // the one that follows them, or 0 if the layout has no shortcut
}

func shortcutFor(l *layout) shortcut {
	first := 0
	if s := l.steps[0]; s.shape == shapeWord && s.role == roleHost && s.after.text == " " {
		first = 1
	}
	agentStep := first + len(combinedSteps)
	if l.head.text != "" || l.refusal != noFault || l.bareAgent || agentStep >= len(l.steps) || !slices.Equal(l.steps[first:agentStep], combinedSteps) {
		return shortcut{}
	}
	if s := l.steps[agentStep]; s.shape != shapeFenced || s.role != roleAgent || s.stop != '"' || s.fenceAt != 0 {
		return shortcut{}
	}
	return shortcut{first == 1, agentStep}
}

// mayShortcut reports whether the layout that read the last line has a shortcut,
// and is the first that the next line would meet.
func (p *Parser) mayShortcut() bool {
	l, proved := p.leader.layout, p.proved()
	return len(proved) > 0 && proved[0] == p.leader && !p.leader.wrapped && l.agentStep > 0 && !p.torn.open() && p.spoiled == noFault
}

// readByShortcut reports whether it has read a line, as Parse would have.
func (p *Parser) readByShortcut(line []byte, r *Request) bool {
	if !p.mayShortcut() {
		return false
	}
	l := p.leader.layout
	r.begin(l, line)
	m := &p.matcher
	m.layout, m.work = l, 0
	pos := m.combinedStart(line, r)
	if pos < 0 {
		return false
	}
	pos = combinedMiddle(line, pos, &r.field)
	if pos < 0 || !m.combinedEnd(line, pos+len(`" "`), r) {
		return false
	}
	r.byShortcut = !l.sketched || hasPrefix(r.raw(roleAgent), browserStart) || !doubts(r)
	return r.byShortcut
}

// combinedStart reads a line with no user name up to its request, and returns where that begins, or -1.
func (m *matcher) combinedStart(line []byte, r *Request) int {
	pos := 0
	if m.layout.hostFirst {
		pos = plainLen(line, ' ') + 1
		if !hasPrefix(line[pos-1:], " ") || !isAlphanumeric(line[0]) {
			return -1
		}
		r.field[roleHost] = spanOf(0, pos-1)
	}
	peer, end := scanPeer(line, pos, &combinedSteps[0])
	const timeAt, requestAt = len(` - - [`), len(` - - [02/Jan/2006:15:04:05 -0700] "`)
	rest := line[end:]
	if !peer.IsValid() || len(rest) < requestAt || !hasPrefix(rest, ` - - [`) || rest[timeAt+11] != ':' || !hasPrefix(rest[timeAt+commonTimeLen:], `] "`) {
		return -1
	}
	unix, n := m.clock.common(rest[timeAt:])
	if n != commonTimeLen {
		return -1
	}
	r.Peer, r.Unix = peer, unix
	r.field[rolePeer], r.field[roleTime] = spanOf(pos, end), spanOf(end+timeAt, end+timeAt+n)
	return end + requestAt
}

// combinedMiddle reads the request, status, size and Referer, and returns where that ends, or -1.
func combinedMiddle(line []byte, pos int, field *[roleCount]span) int {
	end := pos + bytes.IndexByte(line[pos:], '"')
	rest := line[end:]
	const statusAt, sizeAt = len(`" `), len(`" 200 `)
	if !isBareQuote(line, pos, end) || len(rest) < sizeAt+8 || rest[1] != ' ' || rest[sizeAt-1] != ' ' || nonDigits(rest[statusAt:])&0b111 != 0 {
		return -1
	}
	digits := bits.TrailingZeros8(uint8(nonDigits(rest[sizeAt:])))
	if rest[sizeAt] == '-' { // Apache's empty body
		digits = 1
	}
	if !hasPrefix(rest[sizeAt+digits:], ` "`) {
		return -1
	}
	field[roleTarget], field[roleStatus], field[roleBytes] = spanOf(pos, end), spanOf(end+statusAt, end+statusAt+3), spanOf(end+sizeAt, end+sizeAt+digits)

	pos = end + sizeAt + digits + len(` "`)
	end = pos + bytes.IndexByte(line[pos:], '"')
	if !isBareQuote(line, pos, end) || !hasPrefix(line[end:], `" "`) {
		return -1
	}
	return end
}

// combinedEnd reads the User-Agent, and has the matcher read any fields after it.
func (m *matcher) combinedEnd(line []byte, pos int, r *Request) bool {
	end := pos + bytes.IndexByte(line[pos:], '"')
	if !isBareQuote(line, pos, end) {
		return false
	}
	r.field[roleAgent] = spanOf(pos, end)
	l := m.layout
	after := &l.steps[l.agentStep].after
	endsWithAgent := l.agentStep == len(l.steps)-1 && after.text == `"` && l.tail != tailRequired
	if endsWithAgent && end == len(line)-1 {
		return true
	}
	return after.at(line, end) && m.run(line, l.agentStep+1, end+len(after.text), r) == noFault
}

// isBareQuote reports whether a search from pos has found a quote, with no backslash before it.
func isBareQuote(line []byte, pos, found int) bool { return found >= pos && line[found-1] != '\\' }
