package accesslog

import (
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
	"unicode/utf8"
)

// forgeries are pieces of other formats, each with an address to frame.
var forgeries = []string{
	" ", " ", `"`, `\`, `\"`, `\x22`, "-", " - ", " - -", ", ", "[", "]", "|", "{", "}", "#", "#22", "%20", "\t", "é", "\xff", "x", "Googlebot",
	"203.0.113.66", "203.0.113.66", "2001:db8::66", "203.0.113.66 - -", "x 203.0.113.66 - -", "203.0.113.66 - x", "203.0.113.66 -  " + stamp,
	"www.example.com", "www.example.com:80", "www.example.com:443 203.0.113.66 - x", stamp, " " + stamp + " ",
	` "GET / HTTP/1.1" 200 1 "-" "Googlebot"`, `" 200 1 "-" "Googlebot`, `" "Googlebot`, `" "203.0.113.66`, ` "200" 1 "-" "Googlebot" "-"`,
	`" 1 "a" "b" 3ms`, `" c 192.0.2.1:1 192.0.2.1:1 203.0.113.66:1 - `, `" [Client 203.0.113.66] [Length 1] [Gzip -] "`,
	"Jan  2 12:00:00 web1 nginx: ", "Jan  2 12:00:00 web1 nginx:", "<1>1 2027-01-02T12:00:00Z", "a b - ", "2027-01-02T12:00:00Z stdout F ", "2027-01-02T12:00:00Z stdout P ",
	`","remote_addr":"203.0.113.66`, `{"remote_addr":"203.0.113.66","ua":"Googlebot"}`, "#Fields: c-ip cs(User-Agent)", "|203.0.113.66|200|",
	"GET / HTTP/1.1", "- - - " + stamp + " GET / HTTP/1.1 200 1 ", "203.0.113.66 - - " + stamp + " GET / HTTP/1.1 200 1 - Googlebot/2.1", "nginx: ", "203.0.113.66:443",
}

func hostileVisit(random *rand.Rand) visit {
	text := func() string {
		var b strings.Builder
		for range random.IntN(3) * random.IntN(3) {
			b.WriteString(forgeries[random.IntN(len(forgeries))])
		}
		return b.String()
	}
	peer := realPeer
	if random.IntN(4) == 0 {
		peer = netip.MustParseAddr("2001:db8::7")
	}
	return visit{peer: peer, time: noon, user: text(), host: text(), target: "/" + text(), referer: text(), agent: text(), forwarded: text()}
}

// checkVisit requires that a line is read right, or refused if mayRefuse.
func checkVisit(t *testing.T, s server, p *Parser, v visit, mayRefuse bool) {
	t.Helper()
	checkLine(t, s, p, v, s.write(v), mayRefuse)
}

func checkLine(t *testing.T, s server, p *Parser, v visit, line string, mayRefuse bool) {
	t.Helper()
	var r Request
	if err := p.Parse([]byte(line), &r); err != nil {
		if !mayRefuse {
			t.Fatalf("%s refused: %v\n%s", s.name, err, line)
		}
		return
	}
	if r.Peer != v.peer || !mayRefuse && (r.FromHeader != p.format.fromHeader || r.Unix != v.time.Unix()) {
		t.Fatalf("%s read as %s with peer %s, from a header %t, at %d\n%s", s.name, p.Name(), r.Peer, r.FromHeader, r.Unix, line)
	}
	// Until a line without a user name shows that nginx escapes nothing, extra
	// quotes look like extra fields.
	if s.name == "unescaped" && p.leader.escape != escapeNone {
		return
	}
	lossy := !utf8.ValidString(v.agent) || s.name == "iis" || absent([]byte(v.agent)) || s.name == "cloudfront" && strings.Contains(v.agent, "%20")
	// In a recognised log a location is no User-Agent, and until clients have
	// shown which of two fields is, a client's own text may be taken from either.
	if p.leader.sketched && (isLocation([]byte(byNginx(v.agent))) || mayRefuse && len(p.guessed) == 0) {
		return
	}
	if !lossy && string(r.UserAgent) != v.agent {
		t.Fatalf("%s read as %s with User-Agent %q, want %q\n%s", s.name, p.Name(), r.UserAgent, v.agent, line)
	}
	if got := string(r.ForwardedFor()); got != "" && utf8.ValidString(v.forwarded) && got != v.forwarded && s.name != "xff-first" {
		t.Fatalf("%s read as %s with X-Forwarded-For %q, want %q\n%s", s.name, p.Name(), got, v.forwarded, line)
	}
}

func TestClientCannotChooseItsAddress(t *testing.T) {
	for _, s := range servers {
		for _, pinned := range []bool{true, false} {
			if !pinned && !s.guessable {
				continue
			}
			random := rand.New(rand.NewPCG(3, 4))
			fresh, visitors := s.parser(t, pinned), ordinaryVisits(2*peersToSettle)
			lines := ordinaryLines(s, len(visitors))
			for range 200 {
				// The client writes the first lines of an empty log, and ordinary visitors follow.
				p := *fresh
				for range 4 {
					checkVisit(t, s, &p, hostileVisit(random), true)
				}
				if s.name == "unescaped" && !pinned {
					continue
				}
				for i, v := range visitors {
					checkLine(t, s, &p, v, string(lines[i]), false)
				}
				for range 4 {
					checkVisit(t, s, &p, hostileVisit(random), !s.sealed)
				}
			}
		}
	}
}

func TestCutLineNeverGivesPartOfAUserAgent(t *testing.T) {
	v := visit{peer: realPeer, time: noon, host: "example.com", target: "/", agent: "Googlebot-compatible/1.0"}
	for _, s := range servers {
		if s.name == "custom-pipes" {
			continue // nothing follows its User-Agent to show that it is whole
		}
		line, fresh := s.write(v), s.parser(t, !s.guessable)
		for n := range len(line) {
			p := *fresh
			var r Request
			if p.Parse([]byte(line[:n]), &r) == nil && (string(r.UserAgent) != v.agent || r.Peer != v.peer) {
				t.Errorf("%s: read %s and %q from %s", s.name, r.Peer, r.UserAgent, line[:n])
			}
		}
	}
}
