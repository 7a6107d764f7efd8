package accesslog

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"weak"
)

const (
	rest     = " " + stamp + ` "GET / HTTP/1.1" 200 3 "-" "Googlebot"`
	peer     = "198.51.100.7"
	plain    = peer + " - -" + rest
	jsonText = `{"remote_addr":"` + peer + `","http_user_agent":"Googlebot"}`
	criStart = "2027-01-02T12:00:00Z "
)

// outcome is a line, and why it is refused. Any other line is from peer, and
// has the User-Agent Googlebot.
type outcome struct {
	line string
	want fault
}

func docker(stream, text string) string {
	return fmt.Sprintf(`{"log":"%s","stream":"%s","time":"2027-01-02T12:00:00Z"}`, byJSON(text), stream)
}

func TestFiles(t *testing.T) {
	for name, lines := range map[string][]outcome{
		"saved on Windows":  {{"\uFEFF" + plain + "\r", noFault}, {"\r", notRequest}, {"  ", notRequest}},
		"CR for newlines":   {{plain + "\r" + plain, bareReturns}, {jsonText + "\r" + jsonText + "\r", bareReturns}, {docker("stdout", plain+"\n") + "\r" + docker("stdout", plain+"\n"), bareReturns}},
		"spaces at the end": {{docker("stdout", plain+"\n") + "  ", noFault}},
		"junk at the top":   {{"Access log, January", mismatch}, {"# title", notRequest}, {"db8 - -" + rest, badPeer}, {" - -" + rest, badPeer}, {plain, noFault}},
		"truncated file":    {{"\x00\x00\x00" + plain, noFault}},
		"mapped and zoned":  {{"::ffff:" + plain, noFault}},
		"added fields":      {{plain + `rt=0.000 "a b"`, noFault}},
		"cut in a later field, or written into": {
			{plain + ` "192.0.2.1, 19`, mismatch}, {"203.0.113.66 - -" + rest[:len(rest)-1] + plain, mismatch}},
		"move to JSON and back": {{plain, noFault}, {jsonText, noFault}, {plain, noFault}},
		"no User-Agent field":   {{strings.TrimSuffix(plain, ` "-" "Googlebot"`), noUserAgent}},
		"Unix socket":           {{"unix: - -" + rest, badPeer}, {plain, noFault}},
		"forged user name": {
			{peer + " - x 203.0.113.66 - -" + rest, twoAddresses}, {plain, noFault}, {peer + " - x 203.0.113.66 - -" + rest, noFault}},
		"forged prefix": {
			{"Jan  2 12:00:00 web1 nginx: " + plain, noFault}, {"Jan  2 12:00:00 web1 nginx: 203.0.113.66 - x " + plain, twoAddresses}},
		"two addresses first":      {{"203.0.113.66 " + plain, twoAddresses}, {"- " + plain, noFault}, {"203.0.113.66 " + plain, noFault}},
		"address as virtual host":  {{"192.0.2.250:80 " + plain, noFault}},
		"Docker Compose":           {{"web-1  | " + plain, noFault}},
		"message quoting a client": {{"[core:info] File does not exist: /x " + plain, ambiguous}},
		"host names":               {{plain, noFault}, {"crawl.example.com - -" + rest, hostNames}, {plain, hostNames}},
		"forged host name":         {{"evil.example - x " + plain, ambiguous}, {"- " + plain, noFault}},
		"forged W3C header":        {{plain, noFault}, {"#Fields: c-ip cs(User-Agent)", notRequest}, {"2027-01-02 203.0.113.66 Googlebot", mismatch}, {plain, noFault}},
		"W3C without User-Agent":   {{"#Fields: date time c-ip", notRequest}, {"2027-01-02 12:00:00 " + peer, w3cColumns}},
		"newline in an unescaped user name": {
			{peer + " - " + rest, noFault}, {peer + " - x", mismatch}, {"203.0.113.66 - -" + rest, continuation}, {peer + " - " + rest + ` "203.0.113.66"`, strayQuote}},
		"Referer captured second": {
			{peer + `:1 [02/Jan/2027:12:00:00.000] www app/s1 0/0/0/0/0 200 1 - - ---- 1/1/0/0/0 0/0 {a|http://example.org/Googlebot|b} "GET /"`, haproxyOrder}},
		"JSON": {
			{`{"level":"info","msg":"server running"}`, notRequest},
			{`{"level":"error","logger":"http.log.error","request":{"remote_ip":"` + peer + `"}}`, notRequest},
			{`{"status":200,"ua":"Googlebot"}`, noPeerKey},
			{`{"ip":"` + peer + `"}`, noUserAgentKey},
			{`{"ip":"` + peer + `","ua":"Googlebot","ip":"203.0.113.66"}`, duplicateKey},
			{`{"ip":"` + peer + `","ua":"Googlebot","\u0075a":"x"}`, duplicateKey},
			{`{"client":{"ip":"` + peer + `"},"ua":"Googlebot","client.ip":"203.0.113.66"}`, duplicateKey},
			{`{"ip":"` + peer + `","ua":"Googlebot","remote_addr":"203.0.113.66"}`, twoPeerKeys},
			{`{"remote_addr":"` + peer + `","client_ip":"203.0.113.66","ua":"Googlebot"}`, noFault},
			{`{"headers":{"remote_addr":"203.0.113.66"}, "ip" : "` + peer + `:80", "ua" : ["Googlebot", "x"], "upstream":-}`, noFault},
			{`{"msg":"connected","client":"db.example.com"}`, notRequest},
			{jsonText + jsonText, brokenJSON},
			{"Jan  2 12:00:00 web1 nginx: " + jsonText, noFault},
		},
		"Docker parts": {
			{docker("stdout", plain[:70]), notRequest}, {docker("stderr", "oops\n"), notRequest}, {docker("stdout", plain[70:]+"\n"), noFault},
			{docker("stderr", plain+"\n"), notRequest}, {docker("stderr", jsonText+"\n"), amongErrors},
			{docker("stdout", "2027/01/02 12:00:00 [notice] 1#1: start worker\n"), notRequest},
		},
		"JSON on standard error": {{docker("stderr", jsonText+"\n"), noFault}},
		"endless CRI parts": {
			{criStart + "stdout P " + strings.Repeat("x", maxJoined+1), notRequest}, {criStart + "stdout F " + plain, tooLong}, {criStart + "stdout F " + plain, noFault}},
	} {
		p := newParser(t, Spec{})
		for i, o := range lines {
			var r Request
			err := p.Parse([]byte(o.line), &r)
			if o.want != noFault && !errors.Is(err, o.want) {
				t.Errorf("%s, line %d: got %v, want %v", name, i+1, err, o.want)
			}
			if o.want == noFault && (err != nil || r.Peer.String() != peer || string(r.UserAgent) != "Googlebot" || r.FromHeader) {
				t.Errorf("%s, line %d: got %q, from a header %t, %v", name, i+1, rowOf(&r), r.FromHeader, err)
			}
		}
	}
}

func mustParse(t *testing.T, p *Parser, line string) *Request {
	t.Helper()
	r := new(Request)
	if err := p.Parse([]byte(line), r); err != nil {
		t.Fatalf("%v\n%s", err, line)
	}
	return r
}

func TestEmptyClientFieldRevealsAHeader(t *testing.T) {
	p := newParser(t, Spec{})
	if err := p.Parse([]byte("- - -"+rest), new(Request)); !errors.Is(err, emptyPeer) || !mustParse(t, p, plain).FromHeader {
		t.Errorf("got %v, or a later line is trusted", err)
	}
}

func TestOnlyMainHasForwardedFor(t *testing.T) {
	for extra, want := range map[string]string{` "192.0.2.1"`: "192.0.2.1", ` "192.0.2.1" "-"`: "", ` "192.0.2.1" 0.003`: "", ` 0.003 "192.0.2.1"`: ""} {
		p := newParser(t, Spec{})
		mustParse(t, p, plain)
		if got := mustParse(t, p, plain+extra).ForwardedFor(); string(got) != want {
			t.Errorf("after%s: got %q, want %q", extra, got, want)
		}
	}
}

func TestFork(t *testing.T) {
	for file, forks := range map[string]bool{
		"nginx-main.log": true, "syslog-nginx.log": true, "caddy-json-2.6.log": true,
		"iis-w3c.log": false, "cri.log": false, "docker-json-file.log": false, "haproxy-req-hdr.log": true, "envoy.log": false,
	} {
		p, lines := newParser(t, Spec{}), sampleLines(t, file)
		for _, line := range lines {
			_ = p.Parse([]byte(line), new(Request))
		}
		fork := p.Fork()
		if (fork != nil) != forks {
			t.Errorf("%s: got a fork: %t", file, !forks)
		}
		if fork == nil {
			continue
		}
		r := mustParse(t, p, lines[2])
		want := rowOf(r)
		mustParse(t, fork, lines[3]) // both User-Agents need decoding
		if rowOf(r) != want || fork.Name() != p.Name() {
			t.Errorf("%s: the fork, %s, changed its parent's request to %q", file, fork.Name(), rowOf(r))
		}
	}
}

func TestUserAgentHint(t *testing.T) {
	for file, want := range map[string]string{"traefik-clf.log": traefikHint, "traefik-json.log": traefikHint, "caddy-console.log": caddyHint, "nginx-main.log": textHint} {
		p := newParser(t, Spec{})
		mustParse(t, p, sampleLines(t, file)[0])
		if p.UserAgentHint() != want {
			t.Errorf("%s: got %q", file, p.UserAgentHint())
		}
	}
}

func TestTimeWithoutZoneIsLocal(t *testing.T) {
	defer func(zone *time.Location) { time.Local = zone }(time.Local)
	time.Local = time.FixedZone("", 2*3600)
	for file, want := range map[string]string{"haproxy-req-hdr.log": "10:09:01Z", "caddy-console.log": "12:09:01Z", "cloudfront.log": "12:09:01Z", "nginx-main.log": "12:09:01Z"} {
		p := newParser(t, Spec{})
		var r Request
		for _, line := range sampleLines(t, file) {
			if p.Parse([]byte(line), &r) == nil {
				break
			}
		}
		if got := rowOf(&r).time; !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %s, want %s", file, got, want)
		}
	}
}

func TestHugeUserAgentIsNotKept(t *testing.T) {
	p := newParser(t, Spec{})
	padding := strings.Repeat("a", 1<<20)
	r := mustParse(t, p, strings.Replace(plain, "Googlebot", `Googlebot\x22`+padding, 1))
	if string(r.UserAgent) != `Googlebot"`+padding {
		t.Errorf("got a User-Agent of %d bytes that starts with %.20q", len(r.UserAgent), r.UserAgent)
	}
	if cap(p.agent) > 2*maxKeptAgent {
		t.Errorf("the parser keeps %d bytes", cap(p.agent))
	}
}

func TestAParserKeepsNoLine(t *testing.T) {
	for _, s := range servers {
		p := s.parser(t, !s.guessable)
		var lines []weak.Pointer[byte]
		for _, line := range append(ordinaryLines(s, 3), []byte(`192.0.2.1 192.0.2.2 `+stamp+` "GET / HTTP/1.1" 200 1 "-" "Mozilla/5.0"`)) {
			_ = p.Parse(line, new(Request))
			lines = append(lines, weak.Make(&line[0]))
		}
		runtime.GC()
		if i := slices.IndexFunc(lines, func(line weak.Pointer[byte]) bool { return line.Value() != nil }); i >= 0 {
			t.Errorf("%s: line %d is still held", s.name, i+1)
		}
		runtime.KeepAlive(p)
	}
}
