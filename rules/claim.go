package rules

// This file decides whether a name in a User-Agent is the sender's own.

import (
	"bytes"
	"slices"
	"strings"
)

// isAt reports whether the word at start makes the entry's claim.
func (e *entry) isAt(text []byte, start int) bool {
	if !hasAt(text, start, e.text) {
		return false
	}
	end := start + len(e.text)
	switch e.kind {
	case page:
		return wordEnd(text, end) == end && beginsHost(text[:start]) && !compares(text[:start])
	case nameStart:
		last := wordEnd(text, end)
		return !disowns(text[end:last]) && standsAlone(text, start, last)
	default:
		end = skipVersion(text, end)
		return wordEnd(text, end) == end && standsAlone(text, start, end) && (!e.robot.App || !isApp(text, start))
	}
}

// skipVersion passes over a number that is joined to a name, as in "Googlebot2.1"
// and "Googlebot_2.1". It must have a dot: "Yeti2" is a name of its own.
func skipVersion(text []byte, end int) int {
	isDigit := func(i int) bool { return i < len(text) && '0' <= text[i] && text[i] <= '9' }
	i := end
	if i < len(text) && (text[i] == '_' || text[i] == '-') {
		i++
	}
	first := i
	for isDigit(i) {
		i++
	}
	if i > first && isDigit(i+1) && text[i] == '.' {
		return i
	}
	return end
}

// standsAlone reports whether a name is the sender's own: not inside a URL or
// mail address, and not in a comparison.
func standsAlone(text []byte, start, end int) bool {
	if start > 0 && strings.IndexByte("/.@=#?", text[start-1]) >= 0 {
		return false
	}
	if rest := text[end:]; len(rest) > 1 && (rest[0] == '@' || rest[0] == '.' && isLetter(rest[1])) {
		return false
	}
	return !endsInComparison(text[:start])
}

// isLetter relies on digits, '-' and '_' all coming before 'a'.
func isLetter(c byte) bool { return folded[c] >= 'a' }

var deviceWords = []string{"android", "cfnetwork", "darwin", "ios", "iphone", "ipad", "okhttp", "dalvik", "macintosh", "windows"}

// isApp reports whether a name comes beside a device's, and not in a robot's form.
func isApp(text []byte, start int) bool {
	around := text[max(start-maxLookAround, 0):min(start+maxLookAround, len(text))]
	return !bytes.HasSuffix(text[:start], []byte("compatible; ")) && holdsAny(around, deviceWords)
}

// beginsHost reports whether what comes next is a URL's whole host name.
func beginsHost(before []byte) bool {
	before = bytes.TrimSuffix(before, []byte("www."))
	return bytes.HasSuffix(before, []byte("://"))
}

// These bound the work for each word of a long User-Agent.
const (
	maxLookBack   = 64
	maxLookAround = 256
)

// compares reports whether a page follows a comparison, as in
// "like YandexBot/3.0; +http://yandex.com/bots". Browsers' "like Gecko" and
// "like Mac OS X" end with a bracket before that.
func compares(before []byte) bool {
	before = before[max(len(before)-maxLookBack, 0):]
	before = before[bytes.LastIndexByte(before, ')')+1:]
	for i, c := range before {
		if c == ' ' && endsInComparison(before[:i]) && !hasAt(before, i+1, "Gecko") {
			return true
		}
	}
	return false
}

var disclaimers = []string{"compatible", "like"}

// disowns reports whether the rest of a name says that it is not the robot, as in
// "Googlebot-compatible".
func disowns(rest []byte) bool {
	return holdsAny(rest, disclaimers)
}

var comparisons = []string{"like", "with", "following", "as", "to", "not", "and", "or", "fake"}

// endsInComparison reports whether the last word is one such as "like".
func endsInComparison(text []byte) bool {
	trimmed := bytes.TrimRight(text, " ")
	start := len(trimmed)
	for start > 0 && isLetter(trimmed[start-1]) {
		start--
	}
	return slices.ContainsFunc(comparisons, func(word string) bool {
		return len(word) == len(trimmed)-start && strings.EqualFold(word, string(trimmed[start:]))
	})
}
