package accesslog

import (
	"bytes"
	"slices"
)

// maxSegments allows a line some 60 quoted fields, or 128 between tabs.
const maxSegments = 128

// segment is the text between two fences: quotes or tabs. Servers escape those
// in values, so no client can change how a line falls into segments.
type segment struct {
	from, to int
	quoted   bool
	whole    bool // it is one field, between quotes or tabs
}

// mark is a field that has been recognised, and the variable that reads it.
type mark struct {
	from, to int
	variable string
}

// sketch works out a format from one line, by the shapes of its fields. It
// knows next to nothing of other lines, and keeps its buffers for the next.
//
// A log has the peer in every line. So if a line has only one address before
// its request, that is the peer, whatever else a client has written there.
type sketch struct {
	line     []byte
	segments []segment
	marks    []mark
	template []byte
	// prefixed is set once a line has shown that some field comes before the peer.
	prefixed bool
	findings
}

// findings are what a sketch has learnt about its line.
type findings struct {
	escape escape
	// request and peer are indexes of segments.
	request, peer                int
	requestMark, peerMark, stamp mark
	headEnd                      int // the peer comes before this
	stamps                       int
	agent                        likeness
	bareAgent                    bool // the User-Agent has no fences
	anchored                     bool // no field comes between the last fence and the peer
	common                       bool // " - " follows the peer, as in the common log format
	// assumes is set if the template takes some text for the server's own,
	// which one client could have written all the same.
	assumes bool
}

func (s *sketch) text(seg segment) []byte { return s.line[seg.from:seg.to] }

func (s *sketch) add(from, to int, variable string) {
	s.marks = append(s.marks, mark{from, to, variable})
}

func (s *sketch) marked(from, to int) bool {
	return slices.ContainsFunc(s.marks, func(m mark) bool { return m.from < to && from < m.to })
}

// draw sets s.template, or says why the line gives none.
func (s *sketch) draw(line []byte) fault {
	s.line, s.marks, s.findings = bytes.TrimRight(line, " "), s.marks[:0], findings{}
	if !s.split() {
		return mismatch
	}
	s.findStamp()
	if !s.findRequest() {
		return mismatch
	}
	if f := s.findPeer(); f != noFault {
		return f
	}
	if s.stamps == 0 || s.marked(s.stamp.from, s.stamp.to) {
		return unclearFields
	}
	s.marks = append(s.marks, s.stamp)
	if !s.segments[s.request].whole && (!s.anchored || !s.markWordsBeforeRequest()) {
		return unclearFields
	}
	s.markUser()
	s.markStatus()
	if f := s.findAgent(); f != noFault {
		return f
	}
	s.write()
	return noFault
}

// split cuts the line at its fences, and reports whether its quotes are closed.
func (s *sketch) split() bool {
	line := s.line
	// nginx writes an absent user as nothing only when told how to escape. A user name can begin with " [", but not with a time.
	if after, ok := bytes.CutPrefix(line[wordEnd(line, 0):], []byte(" -  [")); ok && startsWithStamp(after) {
		s.escape = escapeNone
	}
	s.segments = s.segments[:0]
	from, quoted, tabs := 0, false, false
	for i := 0; i < len(line) && len(s.segments) < maxSegments; i++ {
		switch c := line[i]; {
		case c == '\\' && s.escape != escapeNone:
			i++
		case c == '"' && !quoted && hasSuffix(line[:i], " - ") && hasPrefix(line[i:], `"" [`): // Apache's empty user name
			i++
		case c == '"', c == '\t' && !quoted && s.escape != escapeNone:
			s.segments = append(s.segments, segment{from, i, quoted, quoted})
			from, quoted, tabs = i+1, c == '"' && !quoted, tabs || c == '\t'
		}
	}
	s.segments = append(s.segments, segment{from: from, to: len(line)})
	if tabs {
		s.findCells()
	}
	return !quoted && len(s.segments) <= maxSegments
}

// findCells takes the text between tabs for fields, less the labels of LTSV.
func (s *sketch) findCells() {
	labelled := !slices.ContainsFunc(s.segments, func(seg segment) bool { return labelLength(s.text(seg)) == 0 })
	for i := range s.segments {
		seg := &s.segments[i]
		seg.whole = seg.quoted || (seg.from == 0 || s.line[seg.from-1] == '\t') && (seg.to == len(s.line) || s.line[seg.to] == '\t')
		if labelled {
			seg.from += labelLength(s.text(*seg))
		}
	}
}

// labelLength measures a label such as "status=" or "ua:" at the start of b.
func labelLength(b []byte) int {
	i := 0
	for i < min(len(b), 32) && (isLetter(b[i]) || b[i] == '_') {
		i++
	}
	if i == 0 || i == len(b) || b[i] != '=' && b[i] != ':' || isURL(b) {
		return 0
	}
	return i + 1
}

// findStamp finds the first timestamp, and counts them. One in quotes must
// fill them.
func (s *sketch) findStamp() {
	for _, seg := range s.segments {
		for i := seg.from; i < seg.to && (!seg.quoted || i <= seg.from+1); i++ {
			end, variable := stampAt(s.line[:seg.to], i)
			if end == i || seg.quoted && end < seg.to-1 {
				continue
			}
			s.stamps++
			if s.stamps == 1 {
				s.stamp = mark{i, end, variable}
			}
		}
	}
}

// findRequest marks the request, by the surest sign that the line has.
func (s *sketch) findRequest() bool {
	found := s.findWholeRequest("$request", func(i int) bool {
		end, _ := requestAt(s.text(s.segments[i]), 0)
		return end > 0
	}) || s.findBareRequest() || s.findWholeRequest("$request_uri", func(i int) bool {
		return hasPrefix(s.text(s.segments[i]), "/")
	}) || s.findWholeRequest("$request", func(i int) bool { // what is not HTTP is logged too
		next := s.segments[min(i+1, len(s.segments)-1)]
		text := bytes.TrimLeft(s.text(next), " ")
		return s.stamps > 0 && s.segments[i].from > s.stamp.to && isStatus(text[:wordEnd(text, 0)])
	})
	if found {
		s.marks = append(s.marks, s.requestMark)
	}
	return found
}

// findWholeRequest takes the first field that fits. The head runs to the last,
// or a header that imitates a request could hide the peer.
func (s *sketch) findWholeRequest(variable string, fits func(segment int) bool) (found bool) {
	for i, seg := range s.segments {
		if !seg.whole || !fits(i) {
			continue
		}
		if !found {
			s.request, s.requestMark = i, mark{seg.from, seg.to, variable}
		}
		found, s.headEnd = true, seg.from
	}
	return found
}

func (s *sketch) findBareRequest() bool {
	for n, seg := range s.segments {
		for i := seg.from; i < seg.to && !seg.whole; i++ {
			end, hasProtocol := requestAt(s.line[:seg.to], i)
			if end == i {
				continue
			}
			s.request, s.requestMark, s.headEnd = n, mark{i, end, "$request"}, i
			if !hasProtocol {
				s.requestMark.variable = methodAndPath
			}
			return true
		}
	}
	return false
}

const methodAndPath = "$request_method $_path"
