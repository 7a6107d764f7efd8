package rules

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

// folded maps the bytes of a word to lower case, and all others to 0.
var folded = func() (table [256]byte) {
	for _, c := range []byte("abcdefghijklmnopqrstuvwxyz0123456789-_") {
		table[c] = c
		table[strings.ToUpper(string(c))[0]] = c
	}
	return table
}()

func wordEnd(text []byte, i int) int {
	for i < len(text) && folded[text[i]] != 0 {
		i++
	}
	return i
}

// Match returns the robot that a User-Agent claims to be, or nil. Of several
// claims, one that can be banned wins, so that naming an observed robot as
// well is no way out. Otherwise a listed robot wins over an unlisted one.
func (s *Set) Match(userAgent []byte) *Robot {
	var observed, byName, byPage *Robot
	// These are the rules whose exceptions apply, those whose exceptions do not, and
	// those with a listed robot in the text. A fixed capacity keeps them off the heap.
	refused, admitted, named := make([]*Rule, 0, 8), make([]*Rule, 0, 8), make([]*Rule, 0, 8)
	for word := s.index.nextWord(userAgent, 0); word >= 0; word = s.index.nextWord(userAgent, word+1) {
		e := s.index.find(userAgent, word)
		if e == nil || slices.Contains(refused, e.robot.Rule()) {
			continue
		}
		// Each rule's exceptions are tried once, however often its names come.
		rule := e.robot.Rule()
		if !slices.Contains(admitted, rule) && !rule.admits(userAgent, word) {
			refused = append(refused, rule)
			continue
		}
		admitted = including(admitted, rule)
		switch {
		case e.kind == nameStart:
			byName = stricter(byName, e.robot)
		case e.kind == page:
			byPage = stricter(byPage, e.robot)
		case e.kind == dropped:
			named = including(named, rule)
		case e.robot.Bans():
			return e.robot
		default:
			observed, named = cmp.Or(observed, e.robot), including(named, rule)
		}
	}
	// A listed robot names its operator's page too, and that is no second claim.
	if byPage != nil && slices.Contains(named, byPage.Rule()) {
		byPage = nil
	}
	return stricter(stricter(observed, byName), byPage)
}

// stricter returns the first of two robots unless only the second bans. Either may be nil.
func stricter(first, second *Robot) *Robot {
	if first == nil || second != nil && second.Bans() && !first.Bans() {
		return second
	}
	return first
}

func including(rules []*Rule, rule *Rule) []*Rule {
	if slices.Contains(rules, rule) {
		return rules
	}
	return append(rules, rule)
}

// admits reports whether the rule's exceptions leave a claim that begins at start.
func (r *Rule) admits(userAgent []byte, start int) bool {
	borrowed := wordEnd(userAgent, start) == len(userAgent) && holdsAny(userAgent[:start], r.Borrowers)
	return !borrowed && !holdsAny(userAgent, r.Except) && (len(r.Requires) == 0 || holdsAny(userAgent, r.Requires))
}

func holdsAny(userAgent []byte, texts []string) bool {
	for _, text := range texts {
		for i := range len(userAgent) - len(text) + 1 {
			if hasAt(userAgent, i, text) {
				return true
			}
		}
	}
	return false
}

// hasAt reports whether text has part at start, in any letter case.
func hasAt(text []byte, start int, part string) bool {
	end := start + len(part)
	if end > len(text) {
		return false
	}
	// The last byte rules out most texts cheaply. A letter's two cases differ only in the bit 0x20.
	if last := len(part) - 1; last >= 0 && part[last] < utf8.RuneSelf && text[end-1]|0x20 != part[last]|0x20 {
		return false
	}
	return bytes.EqualFold(text[start:end], []byte(part))
}
