package accesslog

import (
	"bytes"
	"slices"
)

// markUser marks the user name between the peer and the time. The engine takes
// any text for it, so this needs a peer that no other address can stand in for.
func (s *sketch) markUser() {
	seg := s.segments[s.peer]
	if s.stamp.from < s.peerMark.to || s.stamp.to > seg.to || s.marked(s.peerMark.to, s.stamp.from) {
		return
	}
	from, to := s.peerMark.to+len(" "), s.stamp.from-len(" [")
	if from >= to || s.line[from-1] != ' ' || !hasPrefix(s.line[to:], " [") {
		return
	}
	second := wordEnd(s.line[:to], from)
	switch {
	case !s.anchored && !s.markPrefix():
	case second == to, second+1 == to && s.escape != escapeNone: // There is no name.
	case s.common:
		s.add(from, to, "- $remote_user")
	case isSite(s.line[from:second]):
		s.add(from, to, "$_host $remote_user")
	}
}

// markPrefix marks a virtual host or X-Forwarded-For before a line in the
// common log format.
func (s *sketch) markPrefix() bool {
	first := wordEnd(s.line, 0)
	switch {
	case s.peerMark.from != first+1:
		return false
	case s.virtualHostFirst():
		s.add(0, first, "$_host")
	case (absent(s.line[:first]) || holdsAddress(s.line[:first])) && hasPrefix(s.line[s.peerMark.to:], " - - ["):
		s.add(0, first, "$_text")
	default:
		return false
	}
	s.assumes = true
	return true
}

// markWordsBeforeRequest leads the engine to a request that has no quotes.
func (s *sketch) markWordsBeforeRequest() bool {
	from := s.segments[s.request].from
	for _, m := range s.marks {
		if m.to < s.requestMark.from {
			from = max(from, m.to)
		}
	}
	from = wordEnd(s.line[:s.requestMark.from], from)
	return from < s.requestMark.from && s.markWords(from, s.requestMark.from-1)
}

// markWords marks the unmarked words in line[from:to], each after one space. It
// fails at a word that may be part of a longer field.
func (s *sketch) markWords(from, to int) bool {
	for from < to {
		end := wordEnd(s.line[:to], from+1)
		word := s.line[from+1 : end]
		switch {
		case s.line[from] != ' ' || len(word) == 0 || word[0] == '/' || len(s.marks) > maxSegments:
			return false
		case s.marked(from+1, end):
		case isSite(word):
			s.add(from+1, end, "$_host")
		case isURL(word), isServerWord(word):
			s.add(from+1, end, "$_word")
		default:
			return false
		}
		from = end
	}
	return true
}

// numberAfter finds a number that follows line[pos], with nothing between but
// fences, a separator and a label.
func (s *sketch) numberAfter(pos int) (m mark, ok bool) {
	from := pos
	for from < min(len(s.line), pos+4) && (s.line[from] == '"' || s.line[from] == '\t' || isDelimiter(s.line[from])) {
		from++
	}
	from += labelLength(s.line[from:])
	if hasPrefix(s.line[from:], `"`) {
		from++
	}
	to := from
	for to < len(s.line) && (isDigit(s.line[to]) || s.line[to] == '-') {
		to++
	}
	// A dash in quotes is more likely a header.
	ok = from > pos && to > from && to-from < 20 && !s.marked(from, to) && (s.line[from] != '-' || s.line[from-1] == ' ') &&
		(to == len(s.line) || s.line[to] == '"' || s.line[to] == '\t' || isDelimiter(s.line[to]))
	if seg := s.segmentAt(from); seg.whole && (seg.from != from || seg.to != to) {
		ok = false
	}
	return mark{from: from, to: to}, ok
}

func (s *sketch) segmentAt(pos int) segment {
	return s.segments[slices.IndexFunc(s.segments, func(seg segment) bool { return pos <= seg.to })]
}

// markStatus marks the status and the size, which stand next to the request.
func (s *sketch) markStatus() {
	first, hasFirst := s.numberAfter(s.requestMark.to)
	if !hasFirst {
		return
	}
	second, hasSecond := s.numberAfter(first.to)
	before := s.requestMark.from - len(`200 "`)
	statusBefore := before > 0 && s.line[before-1] == ' ' && isStatus(s.line[before:before+3]) && hasPrefix(s.line[before+3:], ` "`)
	switch {
	case statusBefore && !hasSecond:
		if s.anchored && !s.marked(before, before+3) {
			s.add(before, before+3, "$status")
		}
		s.add(first.from, first.to, "$body_bytes_sent")
	case isStatus(s.line[first.from:first.to]):
		s.add(first.from, first.to, "$status")
		if hasSecond {
			s.add(second.from, second.to, "$body_bytes_sent")
		}
	}
}

// findAgent marks the field that looks most like a User-Agent, and the rest of
// the whole fields.
func (s *sketch) findAgent() fault {
	var room [maxSegments]segment
	free := room[:0]
	for _, seg := range s.segments {
		if seg.whole && !s.marked(seg.from, seg.to) {
			free = append(free, seg)
		}
	}
	chosen, usual := s.chooseAgent(free)
	switch {
	case s.agent >= likeProgram:
	case s.markBareAgent():
		chosen = -1
	case s.hasBareAgent():
		return unclearFields
	case len(free) == 0, free[chosen].from < s.requestMark.to, s.agent == unlikeAgent && (chosen == 0 || free[chosen-1].from < s.requestMark.to):
		return noUserAgent
	}
	for i, seg := range free {
		variable := "$_text"
		switch {
		case i == chosen:
			variable = "$http_user_agent"
		// This is nginx's "main". In other places a header could be any.
		case chosen == usual && i == 2 && chosen == 1 && s.common && s.peerMark.from == 0 && seg.to == len(s.line)-1 && s.adjacent(free[1], seg):
			variable = "$http_x_forwarded_for"
		case i != usual-1 && isSite(s.text(seg)):
			variable = "$host"
		}
		s.add(seg.from, seg.to, variable)
	}
	return noFault
}

func (s *sketch) adjacent(a, b segment) bool { return b.from-a.to <= len(`" "`) }

// chooseAgent returns the index of the best field, and of the one where most
// formats have it: the second of the first two in a row after the request.
func (s *sketch) chooseAgent(fields []segment) (chosen, usual int) {
	if len(fields) == 0 {
		return -1, -1
	}
	usual = len(fields) - 1
	for i := len(fields) - 1; i > 0; i-- {
		if fields[i-1].from > s.requestMark.to && s.adjacent(fields[i-1], fields[i]) {
			usual = i
		}
	}
	chosen, s.agent = usual, agentLikeness(s.text(fields[usual]))
	// Any text will do only beside what a browser sends as its Referer.
	referer := absent(s.text(fields[usual])) || isURL(s.text(fields[usual]))
	for i, seg := range fields {
		likeness := agentLikeness(s.text(seg))
		if likeness > s.agent && (likeness > someText || i == usual-1 && referer && s.adjacent(seg, fields[usual])) {
			chosen, s.agent = i, likeness
		}
	}
	return chosen, usual
}

// markBareAgent marks a User-Agent without quotes in the last segment, if all
// else there is a single word, such as a number or a Referer.
func (s *sketch) markBareAgent() bool {
	last := s.segments[len(s.segments)-1]
	if last.whole || s.requestMark.variable == methodAndPath {
		return false
	}
	from := max(last.from, s.requestMark.to)
	for space := from; space < last.to; space = wordEnd(s.line, space+1) {
		end := agentAt(s.line, space+1)
		if end == space+1 {
			continue
		}
		before := len(s.marks)
		if s.marked(space, end) || !s.markWords(from, space) || !s.markWords(end, last.to) {
			s.marks = s.marks[:before]
			return false
		}
		s.add(space+1, end, "$http_user_agent")
		s.agent, s.bareAgent, s.assumes = agentLikeness(s.line[space+1:end]), true, true
		return true
	}
	return false
}

// hasBareAgent reports whether a User-Agent stands where its ends are not clear.
func (s *sketch) hasBareAgent() bool {
	for _, seg := range s.segments {
		for i := seg.from; i < seg.to; i++ {
			if s.line[i] != '/' || s.marked(i, i+1) {
				continue
			}
			name := max(seg.from, i-32)
			name += bytes.LastIndexAny(s.line[name:i], " |;=:") + 1
			if hasPrefix(s.line[name:], browserStart) || !seg.whole && isProduct(s.line[name:seg.to]) {
				return true
			}
		}
	}
	return false
}
