package accesslog

import (
	"bytes"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// escape is how a server writes the bytes that would break its lines.
type escape uint8

const (
	escapeBackslash escape = iota // nginx's \x22 and Apache's \", which can share a file
	escapeJSON
	escapeNone
	escapeHash    // HAProxy's #22
	escapePlus    // IIS writes + for a space
	escapePercent // CloudFront's %20
)

var escapeMark = [...]byte{escapeBackslash: '\\', escapeJSON: '\\', escapeHash: '#', escapePlus: '+', escapePercent: '%'}

// fences lists the bytes that can end a field. A client cannot write them
// bare, except under escapeNone, where the engine refuses an extra one.
var fences = [...]string{
	escapeBackslash: "\"\t",
	escapeJSON:      "\"\t",
	escapeNone:      `"`,
	escapeHash:      `"|}`,
	escapePlus:      " ",
	escapePercent:   "\t",
}

func (e escape) backslashes() bool { return e <= escapeJSON }

func (e escape) usedIn(b []byte) bool {
	return e != escapeNone && bytes.IndexByte(b, escapeMark[e]) >= 0
}

// decode appends src to dst with the escapes undone, in one pass so that an
// escaped backslash never starts another escape. What is no escape is kept.
func (e escape) decode(dst, src []byte) []byte {
	for {
		i := bytes.IndexByte(src, escapeMark[e])
		if i < 0 {
			return append(dst, src...)
		}
		dst, src = append(dst, src[:i]...), src[i+1:]
		n := 0
		switch e {
		case escapePlus:
			dst = append(dst, ' ')
		case escapeHash, escapePercent:
			c := escapeMark[e]
			if value := hexNumber(src, 2); value >= 0 {
				c, n = byte(value), 2
			}
			dst = append(dst, c)
		default:
			dst, n = e.appendBackslashed(dst, src)
		}
		src = src[n:]
	}
}

// decodeAgent is decode for a User-Agent, which CloudFront may encode twice.
func (e escape) decodeAgent(dst, src []byte) []byte {
	dst = e.decode(dst, src)
	if e == escapePercent && bytes.Contains(dst, []byte("%20")) && bytes.IndexByte(dst, ' ') < 0 {
		return e.decode(dst[:0], dst) // in place, since decoding only shortens
	}
	return dst
}

// appendBackslashed decodes what follows a backslash and says how long it was.
// JSON gets \xHH too, which nginx writes when escape=json is forgotten.
func (e escape) appendBackslashed(dst, src []byte) ([]byte, int) {
	if len(src) == 0 {
		return append(dst, '\\'), 0
	}
	if i := strings.IndexByte(`"\/bfnrtv`, src[0]); i >= 0 {
		return append(dst, "\"\\/\b\f\n\r\t\v"[i]), 1
	}
	if value := hexNumber(src[1:], 2); src[0] == 'x' && value >= 0 {
		return append(dst, byte(value)), 3
	}
	if r := hexNumber(src[1:], 4); src[0] == 'u' && r >= 0 && e == escapeJSON {
		if bytes.HasPrefix(src[5:], []byte(`\u`)) {
			if pair := utf16.DecodeRune(r, hexNumber(src[7:], 4)); pair != utf8.RuneError {
				return utf8.AppendRune(dst, pair), 11
			}
		}
		return utf8.AppendRune(dst, r), 5
	}
	return append(dst, '\\'), 0
}

// hexNumber reads exactly n hexadecimal digits, or returns -1.
func hexNumber(b []byte, n int) (value rune) {
	if len(b) < n {
		return -1
	}
	for _, c := range b[:n] {
		value = value<<4 | rune(hexDigit(c))
	}
	return max(value, -1)
}

// closingQuote finds the first quote from b[from] on that no backslash
// escapes, or returns -1.
func closingQuote(b []byte, from int) int {
	for at := from; ; at++ {
		i := bytes.IndexByte(b[at:], '"')
		if i < 0 {
			return -1
		}
		at += i
		run := at
		for run > from && b[run-1] == '\\' {
			run--
		}
		if (at-run)%2 == 0 {
			return at
		}
	}
}
