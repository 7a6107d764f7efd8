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
	// nginx writes an absent user as nothing only when told how to escape.
	if hasPrefix(line[wordEnd(line, 0):], " -  [") {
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
			if s.stamps++; s.stamps == 1 {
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

// findPeer marks the one address in the head of the line.
func (s *sketch) findPeer() fault {
	var inHead, inTail, versions int
	for n, seg := range s.segments {
		for i := seg.from; i < seg.to && (!seg.quoted || i == seg.from); i++ {
			end, portEnd := addressAt(s.line[:seg.to], i)
			switch {
			case end == i:
				continue
			case i == 0 && s.firstFieldIsNoPeer(), s.marked(i, end):
			case i < s.headEnd:
				inHead++
				if i > 0 && s.line[i-1] == '/' {
					versions++
				}
				s.peer, s.peerMark = n, mark{i, portEnd, "$remote_addr"}
				if portEnd > end {
					s.peerMark.variable = "$remote_addr:$remote_port"
				}
			// With a port it is an upstream, after a slash a version, and in quotes a header.
			case !seg.quoted && s.line[i-1] != '/' && (portEnd == end || !s.segments[s.request].whole):
				inTail++
			}
			i = portEnd
		}
	}
	switch {
	case bytes.Contains(s.line[:s.headEnd], []byte("unix:")) && inHead <= 1:
		return badPeer
	case inHead == 0:
		return s.missingPeer(inTail)
	}
	seg := s.segments[s.peer]
	before := s.line[seg.from:s.peerMark.from]
	s.common = hasPrefix(s.line[s.peerMark.to:seg.to], " - ")
	s.anchored = len(before) == 0 || string(before) == "[" || seg.from > 0 && isSeparator(before)
	switch {
	case s.common && hasSuffix(bytes.TrimRight(before, " "), ","):
		return peerList
	case versions > 0: // as in Chrome/131.0.0.0
		return unclearFields
	case inHead > 1, inTail > 0 && !s.common:
		return twoAddresses
	case s.common && hasPrefix(before[wordEnd(before, 0):], " - "): // The address may be part of a user name.
		return peerFault(before[:wordEnd(before, 0)])
	case isProse(before), s.stamps > 1 && s.headEnd > s.requestMark.from: // the latter is two lines in one
		return ambiguous
	}
	s.marks = append(s.marks, s.peerMark)
	// A client that writes a timestamp could move what is found by it.
	s.assumes = s.stamps > 1 && !s.anchored
	return noFault
}

// firstFieldIsNoPeer reports whether an address at the start of the line is a
// host or a header, and the peer the field after it.
func (s *sketch) firstFieldIsNoPeer() bool {
	second := wordEnd(s.line, 0) + 1
	if second >= len(s.line) {
		return false
	}
	end, _ := addressAt(s.line, second)
	return s.prefixed && end > second || s.virtualHostFirst()
}

// virtualHostFirst reports whether the line starts as Apache's vhost_combined does.
func (s *sketch) virtualHostFirst() bool {
	first := wordEnd(s.line, 0)
	if !defaultPortFirst(s.line) || first == len(s.line) {
		return false
	}
	_, end := addressAt(s.line, first+1)
	return end > first+1 && hasPrefix(s.line[end:], " - ")
}

// missingPeer says what stands where the peer should.
func (s *sketch) missingPeer(laterAddresses int) fault {
	head := s.line[:s.headEnd]
	first := wordEnd(head, 0)
	switch {
	case s.stamps == 0:
		return mismatch
	case laterAddresses > 0 && !hasPrefix(head[first:], " - "):
		return unclearFields
	case bytes.Contains(head, []byte(" - - - [")):
		return emptyPeer
	}
	return peerFault(head[:first])
}

// isProse reports whether the text before an address could be an error message
// that quotes a client.
func isProse(b []byte) bool {
	const mostWords = 10
	words := 0
	for word := range bytes.FieldsSeq(b) {
		if words++; words > mostWords || word[0] == '/' {
			return true
		}
	}
	return bytes.Contains(bytes.TrimRight(b, " "), []byte(": "))
}
