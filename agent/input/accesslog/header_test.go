package accesslog

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"spoofwall/agent/record"
)

func TestAnEmptyAddressShowsAHeaderWhereverItStands(t *testing.T) {
	for _, pattern := range []string{
		`<xff> - <user>` + afterUser,
		`[<time>] <xff> "<request>" 200 5 "<referer>" "<agent>"`,
		`"<xff>" [<time>] "<request>" 200 5 "<referer>" "<agent>"`,
		`[<time>] <host> <xff> 0.1 "<request>" 200 5 5 <referer> <agent>`,
		`time=<iso> client=<xff> request="<request>" agent="<agent>"`,
		"<iso>\t<xff>\t<request>\t200\t<referer>\t<agent>",
	} {
		for _, proxied := range []int{0, 2 * peersToSettle} {
			write, p := writer(byNginx, pattern), newParser(t, Spec{})
			for _, v := range ordinaryVisits(proxied) {
				v.forwarded = v.peer.String()
				mustParse(t, p, write(v))
			}
			direct := ordinaryVisits(1)[0]
			_ = p.Parse([]byte(write(direct)), new(Request))
			direct.forwarded, direct.agent = "203.0.113.66", googlebot
			if r := mustParse(t, p, write(direct)); !r.FromHeader || p.Flaw() != record.HeaderAsPeer {
				t.Errorf("%s after %d lines: %s is believed", pattern, proxied, r.Peer)
			}
		}
	}
}

func TestAnotherProgramsLinesSwitchOffNoBans(t *testing.T) {
	for _, line := range []string{
		`- -  02/Jan/2027:12:00:00 +0000 "GET /index.php" 200`,            // PHP-FPM
		` - - ` + stamp + ` "GET / HTTP/1.0" 200 5 "-" "` + browser + `"`, // Gunicorn on a Unix socket
		`2027-01-02 12:00:00 - INFO - "GET / HTTP/1.1" 200`,
	} {
		p := newParser(t, Spec{})
		_ = p.Parse([]byte(line), new(Request))
		if r := mustParse(t, p, writer(byNginx, combinedLine)(ordinaryVisits(1)[0])); r.FromHeader {
			t.Errorf("nobody can be banned after %s", line)
		}
	}
}

func TestClientsBehindALoadBalancerSettleTheFormat(t *testing.T) {
	// A stranger can write any X-Forwarded-For, and still counts once.
	for peer, settles := range map[string]bool{"10.0.0.2": true, "127.0.0.1": true, "198.51.100.7": false} {
		write, p := writer(byNginx, mainLine), newParser(t, Spec{})
		for _, v := range ordinaryVisits(peersToSettle) {
			v.forwarded, v.peer = "203.0.113.66, "+v.peer.String(), netip.MustParseAddr(peer)
			mustParse(t, p, write(v))
		}
		if settled := p.Fork() != nil; settled != settles {
			t.Errorf("from %s, settled is %t", peer, settled)
		}
	}
}

func TestTheFormatToPasteNamesThePeer(t *testing.T) {
	for _, pattern := range []string{
		`[<time>] <peer> - <user> - www.example.com to: 127.0.0.1:9000: <request> 200 "<agent>"`,
		`dest_ip="192.0.2.250" src="<peer>" time="<time>" uri="<target>" agent="<agent>"`,
		`[<time>] remote=<peer> x_real_ip=203.0.113.66 "<request>" 200 "<agent>"`,
		`<peer> (203.0.113.66) - <user>` + afterUser,
		`192.0.2.250 ` + combinedLine,
	} {
		v := ordinaryVisits(1)[0]
		line := writer(byNginx, pattern)(v)
		a, ok := errors.AsType[*advice](newParser(t, Spec{}).Parse([]byte(line), new(Request)))
		if !ok || !strings.Contains(a.Error(), a.format) {
			t.Fatalf("no format to paste for %s", line)
		}
		if r := mustParse(t, newParser(t, Spec{Format: a.format}), line); r.Peer != v.peer {
			t.Errorf("%s gives %s from %s", a.format, r.Peer, line)
		}
	}
}

func TestAHostHeaderCannotMakeThePeerPassForAVirtualHost(t *testing.T) {
	for _, separator := range []string{"\t", "|", ";"} {
		write := writer(byNginx, strings.Join([]string{"<endpoint>", "<host>", "[<time>]", `"<request>"`, "200", `"<agent>"`}, separator))
		line := write(visit{peer: realPeer, time: noon, host: "a.example:443 203.0.113.66 - x", target: "/", agent: googlebot})
		var r Request
		if err := newParser(t, Spec{}).Parse([]byte(line), &r); err == nil && r.Peer != realPeer {
			t.Errorf("got %s from %s", r.Peer, line)
		}
	}
}
