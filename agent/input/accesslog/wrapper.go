package accesslog

import (
	"bytes"
	"strings"
	"time"
)

const (
	dockerName = "docker"
	criName    = "cri"
	syslogName = "syslog"

	// maxJoined bounds a line put together from a container's parts. Caddy
	// accepts 1 MB of headers, and JSON can take six bytes for one.
	maxJoined = 16 << 20
	// maxKept is the most room that stays in use after such a line.
	maxKept = 1 << 20
)

// container joins the parts into which Docker and CRI split long lines.
type container struct {
	kind           string // dockerName or criName, once such a line was seen
	stdout, stderr stream
	// errorsSeen is set once standard error has carried plain text.
	errorsSeen bool
}

type stream struct {
	parts    []byte
	open     bool // parts lacks its end
	overflow bool
}

// begin returns the stream that text starts by naming, ready for another part.
func (c *container) begin(text []byte) *stream {
	var s *stream
	switch {
	case bytes.HasPrefix(text, []byte("stdout")):
		s = &c.stdout
	case bytes.HasPrefix(text, []byte("stderr")):
		s = &c.stderr
	default:
		return nil
	}
	if !s.open {
		if cap(s.parts) > maxKept {
			s.parts = nil
		}
		s.parts, s.overflow = s.parts[:0], false
	}
	return s
}

// end returns the joined line once its last part is in.
//
// Error messages quote clients unescaped, newlines included, so standard
// error is read only while it holds nothing but JSON, as Caddy's does.
func (c *container) end(s *stream, last bool) ([]byte, fault) {
	if len(s.parts) > maxJoined {
		s.parts, s.overflow = s.parts[:0], true
	}
	s.open = !last
	if s.open {
		return nil, notRequest
	}
	line := bytes.TrimRight(s.parts, "\r\n")
	startsJSON := hasPrefix(line, "{")
	// Reading can start with the last parts of a long JSON line, which are no message.
	if s == &c.stderr && !s.overflow && len(line) > 0 && !startsJSON && (!hasSuffix(line, "}") || errorMessages.Match(line)) {
		c.errorsSeen = true
	}
	switch {
	case s.overflow:
		return nil, tooLong
	case s == &c.stderr && c.errorsSeen && startsJSON && bytes.Contains(line, []byte("gent\":")):
		return nil, amongErrors // it has a User-Agent's key, in any spelling
	case s == &c.stderr && c.errorsSeen:
		return nil, notRequest
	case s == &c.stderr && !startsJSON && len(line) > 0:
		return nil, brokenJSON
	case len(line) == 0:
		return nil, notRequest
	}
	return line, noFault
}

// unwrapDocker returns the text in a line of Docker's json-file driver, and
// any other line as it is. No client can write the quotes it goes by.
func (c *container) unwrapDocker(line []byte) ([]byte, fault) {
	const start, middle = `{"log":"`, `","stream":"`
	if !bytes.HasPrefix(line, []byte(start)) {
		return line, noFault
	}
	end := closingQuote(line, len(start))
	if end < 0 || !bytes.HasPrefix(line[end:], []byte(middle)) || !hasSuffix(bytes.TrimRight(line, " "), "}") {
		return line, noFault
	}
	s := c.begin(line[end+len(middle):])
	if s == nil {
		return line, noFault
	}
	c.kind = dockerName
	s.parts = escapeJSON.decode(s.parts, line[len(start):end])
	return c.end(s, bytes.HasSuffix(s.parts, []byte("\n")))
}

// unwrapPrefix returns what follows a CRI or syslog prefix, or nil. Where a
// client writes the start of a line it can imitate either, so the caller must
// read the whole line as well.
func (c *container) unwrapPrefix(line []byte) (inner []byte, wrapper string, f fault) {
	_, n := isoTime(line, time.UTC)
	if tag := line[n:]; n > 0 && len(tag) >= len(" stdout F ") && tag[0] == ' ' && tag[7] == ' ' && tag[9] == ' ' && c.kind != dockerName {
		if s := c.begin(tag[1:]); s != nil && (tag[8] == 'F' || tag[8] == 'P') {
			c.kind = criName
			s.parts = append(s.parts, tag[10:]...)
			inner, f = c.end(s, tag[8] == 'F')
			return inner, criName, f
		}
	}
	return cutSyslog(line), syslogName, noFault
}

// cutSyslog returns the message of a syslog line, or nil.
func cutSyslog(line []byte) []byte {
	if len(line) > 0 && line[0] == '<' {
		end := skipDigits(line, 1)
		if end == len(line) || line[end] != '>' {
			return nil
		}
		line = line[end+1:]
		if bytes.HasPrefix(line, []byte("1 ")) {
			return cutRFC5424(line)
		}
	}
	_, n := isoTime(line, time.UTC)
	if n == 0 {
		n = len(time.Stamp)
		if len(line) <= n || line[3] != ' ' || line[9] != ':' || line[12] != ':' || strings.Index(monthNames, string(line[:3]))%3 != 0 {
			return nil
		}
		n = skipFraction(line, n)
	}
	rest, ok := bytes.CutPrefix(line[n:], []byte(" "))
	for words := 0; ok && words < 2; words++ { // the host name is optional
		var word []byte
		word, rest, ok = bytes.Cut(rest, []byte(" "))
		if ok && bytes.HasSuffix(word, []byte(":")) {
			return bytes.TrimLeft(rest, " ")
		}
	}
	return nil
}

// cutRFC5424 skips the version, time, host, program, process, message type
// and structured data.
func cutRFC5424(line []byte) []byte {
	for range 6 {
		_, line, _ = bytes.Cut(line, []byte(" "))
	}
	end := []byte("- ")
	if bytes.HasPrefix(line, []byte("[")) {
		end = []byte("] ")
	} else if !bytes.HasPrefix(line, end) {
		return nil
	}
	_, message, _ := bytes.Cut(line, end)
	return bytes.TrimPrefix(bytes.TrimLeft(message, " "), []byte("\uFEFF"))
}

// mayHoldPeer reports whether what looks like a syslog prefix may be a client's
// text around the peer. A real one has an address only as its host, before the
// program's name. Even that could be nginx's "$time_iso8601 $remote_addr", unless
// the time has a fraction.
func mayHoldPeer(line, inner []byte) bool {
	prefix := line[:max(len(line)-len(inner), 0)]
	_, n := isoTime(prefix, time.UTC)
	byNginx := n > 0 && bytes.IndexByte(prefix[:n], '.') < 0
	for i := 1; i < len(prefix); i++ {
		end, _ := addressAt(prefix, i)
		if end == i {
			continue
		}
		isHost := prefix[i-1] == ' ' && end+1 < len(prefix) && prefix[end] == ' ' && isLetter(prefix[end+1])
		if byNginx || !isHost {
			return true
		}
		i = end
	}
	return false
}
