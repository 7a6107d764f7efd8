// Package report presents records and scans to people: as tables and sentences
// in a terminal, as CSV, and as a web page. Whatever came from a log or from
// DNS stays text in all of them.
package report

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Safe spells out every character that a terminal would act on or hide, and
// every byte that is no character.
func Safe(text string) string {
	plain := 0 // Nearly all text is printable ASCII, which needs no decoding.
	for plain < len(text) && text[plain]-' ' <= '~'-' ' {
		plain++
	}
	if !strings.ContainsFunc(text[plain:], unsafe) {
		return text
	}
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if piece := text[:size]; unsafe(r) {
			quoted := strconv.QuoteToASCII(piece)
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteString(piece)
		}
		text = text[size:]
	}
	return b.String()
}

func unsafe(r rune) bool { return r < ' ' || r > '~' && (r == utf8.RuneError || !unicode.IsGraphic(r)) }
