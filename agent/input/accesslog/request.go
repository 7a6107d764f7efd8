package accesslog

import (
	"bytes"
	"net/netip"
)

// role is what a field means to us.
type role uint8

const (
	unused role = iota
	rolePeer
	roleAgent
	roleForwarded
	roleTime
	roleTarget // a request line or a bare URL
	roleStatus
	roleBytes
	roleHost
	roleCount
)

// span locates a field in its line.
type span struct{ from, to int32 }

func spanOf(from, to int) span { return span{int32(from), int32(to)} }

// Request is one logged request. Its slices, and those its methods return, are
// valid until the next Parse and while the line is unchanged.
type Request struct {
	Peer       netip.Addr // unmapped, without zone or port
	FromHeader bool       // Peer is known to come from a request header, so a client may have made it up
	Unix       int64      // 0 if the format has no time
	UserAgent  []byte     // decoded; empty if absent

	// The rest is decoded on demand, because only crawler claims need it.
	line           []byte
	field          [roleCount]span
	escape         escape
	forwardedList  bool // the field is a JSON array
	hasForwarded   bool
	hostAmongWords bool
	byShortcut     bool
}

// begin empties r for a line that a layout is to read.
func (r *Request) begin(l *layout, line []byte) {
	clear(r.field[:])
	r.Peer, r.Unix, r.line, r.forwardedList, r.byShortcut = netip.Addr{}, 0, line, false, false
	r.escape, r.hasForwarded, r.hostAmongWords = l.escape, l.forwarded, l.hostAmongWords
}

func (r *Request) raw(of role) []byte { return r.line[r.field[of].from:r.field[of].to] }

// text returns a field with the server's escaping undone.
func (r *Request) text(of role) []byte {
	raw := r.raw(of)
	if absent(raw) {
		return nil
	}
	if !r.escape.usedIn(raw) {
		return raw
	}
	return r.escape.decode(nil, raw)
}

func absent(value []byte) bool { return len(value) == 0 || len(value) == 1 && value[0] == '-' }

// ForwardedFor returns the whole X-Forwarded-For header, if the log has it.
func (r *Request) ForwardedFor() []byte {
	if !r.hasForwarded {
		return nil
	}
	if r.forwardedList {
		return joinStrings(r.raw(roleForwarded))
	}
	return r.text(roleForwarded)
}

// HasForwardedFor reports whether the format logs X-Forwarded-For, even if this
// request came without it.
func (r *Request) HasForwardedFor() bool { return r.hasForwarded }

// Host returns the host or virtual host as it stands in the line, with any port
// and escapes, or nil. A client may have written it.
func (r *Request) Host() []byte {
	switch host := r.raw(roleHost); {
	case absent(host):
		return nil
	case r.hostAmongWords:
		return firstSite(host)
	default:
		return host
	}
}

// Path returns the path that was asked for. It leaves out the query string and
// the host of an absolute URL, because either can hold a secret.
func (r *Request) Path() []byte {
	target := r.raw(roleTarget)
	if r.escape != escapePlus && r.escape != escapePercent { // those two would also undo the URL's own encoding
		target = r.text(roleTarget)
	}
	if method, rest, ok := bytes.Cut(target, []byte(" ")); ok && !bytes.Contains(method, []byte("/")) {
		target = rest
		if i := protocolAt(rest); i >= 0 {
			target = rest[:i]
		}
	}
	target, _, _ = bytes.Cut(target, []byte("?"))
	if len(target) > 0 && target[0] == '/' {
		return target
	}
	if scheme, rest, ok := bytes.Cut(target, []byte("://")); ok && !bytes.Contains(scheme, []byte("/")) {
		if i := bytes.IndexByte(rest, '/'); i >= 0 {
			return rest[i:]
		}
		return nil
	}
	return target
}

// protocolAt finds the last " HTTP/", or returns -1. That is nearly always the
// last word, which is found long before bytes.LastIndex has set up its search.
func protocolAt(request []byte) int {
	if i := bytes.LastIndexByte(request, ' '); i < 0 || hasPrefix(request[i:], " HTTP/") {
		return i
	}
	return bytes.LastIndex(request, []byte(" HTTP/"))
}

// Status returns the response's status code, or 0 if it is unknown.
func (r *Request) Status() int {
	if raw := r.raw(roleStatus); len(raw) == 3 {
		return int(wholeNumber(raw))
	}
	return 0
}

// Bytes returns the size of the response, or 0 if it is unknown.
func (r *Request) Bytes() int64 {
	// HAProxy writes a plus sign when it logs before the response has ended.
	return wholeNumber(bytes.TrimPrefix(r.raw(roleBytes), []byte("+")))
}

// wholeNumber returns 0 for anything but a run of digits that fits.
func wholeNumber(b []byte) (n int64) {
	if len(b) > 18 || skipDigits(b, 0) != len(b) {
		return 0
	}
	for _, c := range b {
		n = n*10 + int64(c-'0')
	}
	return n
}

// CutLastHop takes the last entry off a comma-separated list of addresses.
func CutLastHop(list []byte) (rest []byte, hop netip.Addr) {
	if len(list) == 0 {
		return nil, netip.Addr{}
	}
	comma := bytes.LastIndexByte(list, ',')
	return list[:max(comma, 0)], ParseEndpoint(bytes.Trim(list[comma+1:], " \t"))
}

func lastHop(list []byte) netip.Addr {
	_, hop := CutLastHop(list)
	return hop
}
