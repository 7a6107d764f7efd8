package accesslog

import (
	"bytes"
	"time"
)

// This file says what a piece of text looks like, with no format to go by.

func isAlphanumeric(c byte) bool { return isLetter(c) || isDigit(c) }

func hasPrefix(b []byte, prefix string) bool {
	return len(b) >= len(prefix) && string(b[:len(prefix)]) == prefix
}

func hasSuffix(b []byte, suffix string) bool {
	return len(b) >= len(suffix) && string(b[len(b)-len(suffix):]) == suffix
}

// wordEnd returns where the word at b[i] ends.
func wordEnd(b []byte, i int) int {
	if n := bytes.IndexByte(b[i:], ' '); n >= 0 {
		return i + n
	}
	return len(b)
}

// startsToken reports whether b[i] does not continue a name or a number.
func startsToken(b []byte, i int) bool { return i == 0 || !isAlphanumeric(b[i-1]) && b[i-1] != '.' }

// addressAt returns where the address at b[i] ends, and where its port does.
// Both are i if there is none, and they are equal if it has no port.
func addressAt(b []byte, i int) (end, portEnd int) {
	const longest = len("[ffff:ffff:ffff:ffff:ffff:ffff:255.255.255.255]:65535")
	if !startsToken(b, i) || hexDigit(b[i]) < 0 && b[i] != ':' && b[i] != '[' {
		return i, i
	}
	run := i + 1
	for run < min(len(b), i+longest) && (hexDigit(b[run]) >= 0 || b[run] == ':' || b[run] == '.') {
		run++
	}
	isIPv6 := func(text []byte) bool { return len(text) > len("::") && parseIPv6(text).IsValid() }
	_, n := scanIPv4(b[i:])
	switch colon := i + bytes.LastIndexByte(b[i:run], ':'); {
	case n > 0:
		end = i + n
	case b[i] == '[' && hasPrefix(b[run:], "]:") && isIPv6(b[i:run+1]):
		end = run + 1
	case isIPv6(b[i:run]):
		end = run
	case colon > i && isIPv6(b[i:colon]):
		end = colon
	default:
		return i, i
	}
	if end < len(b) && (isAlphanumeric(b[end]) || b[end] == '.') {
		return i, i
	}
	if hasPrefix(b[end:], ":") && skipDigits(b, end+1) > end+1 {
		return end, skipDigits(b, end+1)
	}
	return end, end
}

// stampAt returns where the timestamp at b[i] ends, and the variable that reads it.
func stampAt(b []byte, i int) (end int, variable string) {
	if !startsToken(b, i) {
		return i, ""
	}
	var c clock
	if _, n := c.common(b[i:]); n > 0 {
		return i + n, "$time_local"
	}
	if _, n := isoTime(b[i:], time.UTC); n > 0 {
		return i + n, "$time_iso8601"
	}
	return i, ""
}

func countStamps(b []byte) (n int) {
	for i := range b {
		if end, _ := stampAt(b, i); end > i {
			n++
		}
	}
	return n
}

// requestAt returns where the request line at b[i] ends, or i. The protocol
// may be missing.
func requestAt(b []byte, i int) (end int, hasProtocol bool) {
	if !startsToken(b, i) {
		return i, false
	}
	method := i
	for method < len(b) && b[method]-'A' < 26 {
		method++
	}
	if method-i < len("GET") || !hasPrefix(b[method:], " ") {
		return i, false
	}
	target := skipSpace(b, method)
	end = wordEnd(b, target)
	if hasPrefix(b[end:], " HTTP/") {
		return skipFraction(b, skipDigits(b, end+len(" HTTP/"))), true
	}
	if hasPrefix(b[target:], "/") || isURL(b[target:]) {
		return end, false
	}
	return i, false
}

// isURL reports whether b starts as every Referer from a browser does.
func isURL(b []byte) bool {
	i := 0
	for i < len(b) && (isAlphanumeric(b[i]) || b[i] == '-' || b[i] == '+' || b[i] == '.') {
		i++
	}
	return i > 0 && hasPrefix(b[i:], "://")
}

func isStatus(b []byte) bool { return len(b) == 3 && b[0]-'1' < 5 && skipDigits(b, 0) == 3 }

// isNumber accepts the dash that stands for a missing number, too.
func isNumber(b []byte) bool {
	return len(b) > 0 && !bytes.ContainsFunc(b, func(r rune) bool { return r > '9' || !isDigit(byte(r)) && !isNumberMark(byte(r)) })
}

// isSite reports whether b is a host name, with or without a port.
func isSite(b []byte) bool {
	name, port, _ := bytes.Cut(b, []byte(":"))
	return isHostName(name) && skipDigits(port, 0) == len(port)
}

// firstSite returns the first host name among the words of b, or nil.
func firstSite(b []byte) []byte {
	for i := 0; i < len(b); i++ {
		if b[i] == '\x1b' { // a colour code, which ends in m
			i += max(bytes.IndexByte(b[i:], 'm'), 0)
			continue
		}
		from := i
		for i < len(b) && (isAlphanumeric(b[i]) || b[i] == '.' || b[i] == '-' || b[i] == '_') {
			i++
		}
		if isHostName(b[from:i]) {
			return b[from:i]
		}
	}
	return nil
}

// likeness is how much a value looks like a User-Agent.
type likeness uint8

const (
	unlikeAgent likeness = iota // nothing, a location, or a word of the server's
	someText
	likeProgram // curl/8.5.0
	likeBrowser
)

const browserStart = "Mozilla/"

func agentLikeness(b []byte) likeness {
	switch first := b[:wordEnd(b, 0)]; {
	case hasPrefix(b, browserStart):
		return likeBrowser
	case len(b) == 0 || isLocation(b):
		return unlikeAgent
	case isProduct(first), isLetter(b[0]) && hasPrefix(b[len(first):], " (") && !bytes.Contains(first, []byte("/")):
		return likeProgram
	case isServerWord(b) || hasPrefix(b, "HTTP/") || hasPrefix(b, "TLSv"):
		return unlikeAgent
	}
	if end, _ := addressAt(b, 0); end > 0 {
		return unlikeAgent
	}
	return someText
}

// isLocation reports whether b is a URL, a path or a host. Whoever writes a link
// chooses those for the visitor who follows it.
func isLocation(b []byte) bool {
	first := b[:wordEnd(b, 0)]
	return hasPrefix(b, "/") || isSite(first) && !hasPrefix(b[len(first):], " (") || bytes.Contains(first, []byte("://")) && !isProduct(first)
}

// isServerWord reports whether b is a number, an identifier, or a word such as MISS.
func isServerWord(b []byte) bool {
	return string(b) == "http" || string(b) == "https" || !bytes.ContainsFunc(b, func(r rune) bool { return r > 'f' }) && bytes.IndexByte(b, ' ') < 0
}

// isProduct reports whether b starts with a name and a version, as in curl/8.
func isProduct(b []byte) bool {
	i := 0
	for i < len(b) && (isAlphanumeric(b[i]) || b[i] == '-' || b[i] == '_') {
		i++
	}
	return i > 0 && isLetter(b[0]) && i+1 < len(b) && b[i] == '/' && isDigit(b[i+1]) && string(b[:i]) != "HTTP"
}

// isWholeAgent reports whether b has no other field's word at either end.
func isWholeAgent(b []byte) bool {
	if absent(b) {
		return true
	}
	last := b[bytes.LastIndexByte(b, ' ')+1:]
	inComment := hasSuffix(b, ")") && bytes.IndexByte(last, '(') < 0 && bytes.LastIndexByte(b, '(') > bytes.LastIndexByte(b[:len(b)-1], ')')
	first := b[:wordEnd(b, 0)]
	startsWell := isLetter(b[0]) && !isLocation(b) && (len(first) == len(b) || isProduct(first) || !isServerWord(first))
	return startsWell && (inComment || !isLocation(last) && !absent(last) && !hasSuffix(last, ","))
}

// agentAt returns where the User-Agent at b[i] ends, or i. It takes products
// and comments in parentheses, and a word such as Mobile before a product.
func agentAt(b []byte, i int) (end int) {
	if !startsToken(b, i) || !isProduct(b[i:min(len(b), i+64)]) {
		return i
	}
	for depth := 0; i < len(b); i++ {
		switch c := b[i]; {
		case c == '(':
			depth++
		case c == ')':
			depth--
		case depth > 0:
		case c == '|' || c == ']' || c == ';':
			return i
		case c == ' ':
			rest := b[i+1:]
			word := wordEnd(rest, 0)
			named := word < len(rest) && agentLikeness(rest[:word]) == someText && isProduct(rest[word+1:])
			if !hasPrefix(rest, "(") && !isProduct(rest) && !named {
				return i
			}
		}
	}
	return i
}
