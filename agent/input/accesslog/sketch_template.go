package accesslog

import (
	"bytes"
	"slices"
)

// write turns the marks into a format string. All that is not marked becomes a
// field that may hold anything, since a client may have written it.
func (s *sketch) write() {
	slices.SortFunc(s.marks, func(a, b mark) int { return a.from - b.from })
	s.template = s.template[:0]
	pos, marks := 0, s.marks
	for _, seg := range s.segments {
		s.template = append(s.template, s.line[pos:seg.from]...)
		pos = seg.from
		for ; len(marks) > 0 && marks[0].to <= seg.to; marks = marks[1:] {
			s.writeGap(pos, marks[0].from)
			s.template = append(s.template, marks[0].variable...)
			pos = marks[0].to
		}
		s.writeGap(pos, seg.to)
		pos = seg.to
	}
}

// writeGap writes the text between two marks or fences. Only the delimiters
// that touch those are sure to be the server's.
func (s *sketch) writeGap(from, to int) {
	gap := s.line[from:max(from, to)]
	if len(gap) == 0 || isSeparator(gap) && (from > 0 || string(gap) == "[") {
		s.template = append(s.template, gap...)
		return
	}
	left, right := 0, len(gap)
	if from > 0 && isDelimiter(gap[0]) {
		left++
		if gap[0] == ']' && len(gap) > 2 && gap[1] == ' ' {
			left++
		}
	}
	if to < len(s.line) && isDelimiter(gap[right-1]) {
		right--
		if gap[right] == '[' && right > left && gap[right-1] == ' ' || s.anchored && hasSuffix(gap[left:], "] ") {
			right--
		}
	}
	variable := "${_text}"
	switch text := gap[left:right]; {
	case isSite(text):
		variable = "${host}"
	case firstSite(text) != nil:
		variable = "${_names}"
	}
	s.template = append(append(append(s.template, gap[:left]...), variable...), gap[right:]...)
}

func isDelimiter(c byte) bool {
	switch c {
	case ' ', '|', ';', ',', '=', ':', '[', ']', '(', ')':
		return true
	}
	return false
}

// isSeparator reports whether b has no room for a field: it is one delimiter,
// or brackets, or both.
func isSeparator(b []byte) bool {
	b = bytes.TrimSuffix(bytes.TrimPrefix(b, []byte("]")), []byte("["))
	return len(b) == 0 || len(b) == 1 && isDelimiter(b[0])
}
