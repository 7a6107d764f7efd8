package accesslog

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"spoofwall/agent/record"
)

func serverNamed(name string) server {
	return servers[slices.IndexFunc(servers, func(s server) bool { return s.name == name })]
}

func TestLongHeaderInCaddyInDocker(t *testing.T) {
	write := serverNamed("caddy").write
	for _, c := range []struct {
		header, firstPart int
		want              error
	}{{44 << 10, 0, nil}, {180 << 10, 0, nil}, {1 << 20, 0, nil}, {3 << 20, 0, tooLong}, {180 << 10, 5, brokenJSON}} {
		p := newParser(t, Spec{})
		short := docker("stderr", write(ordinaryVisits(1)[0])+"\n")
		mustParse(t, p, short)
		long := write(visit{peer: realPeer, time: noon, target: "/", referer: strings.Repeat("\x01", c.header), agent: "Googlebot"}) + "\n"
		var (
			r   Request
			err error
		)
		for part := range slices.Chunk([]byte(long[c.firstPart*16<<10:]), 16<<10) {
			err = p.Parse([]byte(docker("stderr", string(part))), &r)
		}
		if !errors.Is(err, c.want) || err == nil && string(r.UserAgent) != "Googlebot" {
			t.Errorf("%+v: got %q, %v", c, r.UserAgent, err)
		}
		mustParse(t, p, short)
	}
}

func TestServersOwnMessages(t *testing.T) {
	const nginxError = `2027/01/02 12:00:00 [error] 7#7: *5 open() "/x" failed, client: 203.0.113.66, request: "GET /x HTTP/1.1", host: "a", referrer: "Googlebot/2.1"`
	for _, format := range []string{"", "combined"} {
		p := newParser(t, Spec{Format: format})
		if err := p.Parse([]byte(nginxError), new(Request)); !errors.Is(err, mismatch) {
			t.Errorf("an error log by itself: got %v", err)
		}
		for _, line := range []string{
			"caddy.HomeDir=/var/lib/caddy", "runtime.GOOS=linux", "LANG=C.UTF-8", "JOURNAL_STREAM=8:1234",
			`nginx: [warn] conflicting server name "a" on 0.0.0.0:80, ignored`, "2027/01/02 12:00:00 [notice] 1#1: start worker processes",
			"/docker-entrypoint.sh: Configuration complete; ready for start up",
			"AH00558: apache2: Could not reliably determine the server's fully qualified domain name, using 192.0.2.1.",
			"[Sat Jan 02 12:00:00.123456 2027] [mpm_event:notice] [pid 1:tid 2] AH00489: Apache/2.4 configured",
			"[NOTICE]   (1) : Loading success.", "Server app/s1 is DOWN, reason: Layer4 timeout",
			peer + ":4000 [02/Jan/2027:12:00:00.000] www/1: SSL handshake failure",
			plain, nginxError,
		} {
			if err := p.Parse([]byte(line), new(Request)); errors.Is(err, ErrNotRequest) == (line == plain) {
				t.Errorf("%s: got %v", line, err)
			}
		}
	}
}

func TestHAProxyAgentWithoutSpaces(t *testing.T) {
	write, p := serverNamed("haproxy").write, newParser(t, Spec{})
	mustParse(t, p, write(visit{peer: realPeer, time: noon, target: "/", agent: "Googlebot/2.1(+http://www.google.com/bot.html)"}))
	for _, v := range ordinaryVisits(peersToBelieve) {
		mustParse(t, p, write(v))
	}
	if r := mustParse(t, p, write(visit{peer: realPeer, time: noon, target: "/", agent: baitLink})); string(r.UserAgent) != baitLink {
		t.Errorf("got %q", r.UserAgent)
	}
}

func TestJSONKeyThatHasBeenEmptyIsAHeader(t *testing.T) {
	write, p := writer(byJSON, `{"request":"<request>","remote_addr":"<peer>","ua":"<agent>","client_ip":"<xff>"}`), newParser(t, Spec{})
	mustParse(t, p, write(visit{peer: realPeer}))
	if r := mustParse(t, p, write(visit{peer: realPeer, forwarded: "203.0.113.66"})); r.Peer != realPeer || r.FromHeader {
		t.Errorf("got %s, from a header %t", r.Peer, r.FromHeader)
	}
}

func TestFlaw(t *testing.T) {
	for line, want := range map[string]bool{
		"- - -" + rest: true, "example.com:443 - - -" + rest: true, `{"remote_addr":"","ua":"x"}`: true,
		"- " + plain: false, "- - - " + stamp + " " + plain: false, "Jan  2 12:00:00 a b: - - x " + plain: false,
	} {
		p := newParser(t, Spec{})
		_ = p.Parse([]byte(line), new(Request))
		if (p.Flaw() == record.HeaderAsPeer) != want {
			t.Errorf("%s: got %t", line, !want)
		}
	}
}
