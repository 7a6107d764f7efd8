package accesslog

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"spoofwall/agent/record"
)

func TestAListOrAWordInTheAddressShowsAHeader(t *testing.T) {
	for _, pattern := range []string{
		`<xff> - <user>` + afterUser,
		`Jan  2 12:00:00 web1 nginx: <xff> - <user>` + afterUser,
		`[<time>] <xff> "<request>" 200 5 "<referer>" "<agent>"`,
		`"<xff>" [<time>] "<request>" 200 5 "<referer>" "<agent>"`,
		"<iso>\t<xff>\t<request>\t200\t<referer>\t<agent>",
		`{"client_ip":"<xff>","ua":"<agent>"}`,
	} {
		for _, value := range []string{"10.1.1.1, 192.0.2.9", "10.1.1.1,192.0.2.9", "unknown, 2001:db8::9", "unknown"} {
			for _, before := range []int{1, 2 * peersToSettle} {
				write, p := writer(byNginx, pattern), newParser(t, Spec{})
				visits := ordinaryVisits(before)
				for _, v := range visits {
					v.forwarded = v.peer.String()
					mustParse(t, p, write(v))
				}
				v := visits[0]
				v.forwarded = value
				_ = p.Parse([]byte(write(v)), new(Request))
				v.forwarded, v.agent = "203.0.113.66", googlebot
				if r := mustParse(t, p, write(v)); !r.FromHeader || p.Flaw() != record.HeaderAsPeer {
					t.Errorf("%s after %d lines and %q: %s is believed", pattern, before, value, r.Peer)
				}
			}
		}
	}
}

func TestAListInTheFirstLineShowsAHeaderOnlyIfNoPeerFollowsIt(t *testing.T) {
	for next, header := range map[string]bool{plain: true, "- " + plain: false} {
		p := newParser(t, Spec{})
		_ = p.Parse([]byte("10.1.1.1, "+plain), new(Request))
		if r := mustParse(t, p, next); r.FromHeader != header {
			t.Errorf("from a header is %t for %s", r.FromHeader, next)
		}
	}
}

func TestOddLinesInALogOfPeersShowNoHeader(t *testing.T) {
	for _, start := range []string{"unix:", "None", "", "100.7", "db8::7", "web-1  | " + peer, "a, b " + peer, "\x00\x01"} {
		p := newParser(t, Spec{})
		mustParse(t, p, plain)
		_ = p.Parse([]byte(start+" - -"+rest), new(Request))
		if mustParse(t, p, plain).FromHeader {
			t.Errorf("nobody can be banned after %q", start)
		}
	}
}

// believedIn reads a block as the sifter does, and returns who is believed to have asked.
func believedIn(p *Parser, block string) (believed []netip.Addr) {
	for block != "" {
		var line string
		line, block, _ = strings.Cut(block, "\n")
		var r Request
		if err := p.Parse([]byte(line), &r); err != nil {
			p.LookAhead([]byte(line), err, []byte(block))
		} else if !r.FromHeader {
			believed = append(believed, r.Peer)
		}
	}
	return believed
}

func TestANewlineInAPathFramesNobodyAndCostsOthersNothing(t *testing.T) {
	const forged = "203.0.113.66 - -" + rest
	wrappers := []func(string) string{verbatim, func(s string) string { return docker("stdout", s+"\n") }, func(s string) string { return criStart + "stdout F " + s }}
	for pattern, quoted := range map[string]bool{
		`<peer> - <user> [<time>] "GET <target> HTTP/1.1" 200 5 "<referer>" "<agent>"`: true,
		`<peer> [<time>] "<target>" 200 "<agent>"`:                                     true,
		`<peer> [<time>] "GET / HTTP/1.1" 200 "<agent>" "<target>"`:                    true,
		`{"remote_addr":"<peer>","uri":"<target>","ua":"<agent>"}`:                     true,
		`<peer> [<time>] GET <target> 200 "<agent>"`:                                   false,
	} {
		write := writer(verbatim, pattern)
		targets := []string{"/a\nb", "/\n" + forged + "\n", "/a\n\n" + forged + "\nx\n" + forged + "\nb", "/\n- - -" + rest + "\na.example - -" + rest + "\n"}
		if quoted { // The server's own text ends the forged line.
			targets = append(targets, "/\n203.0.113.66 - - "+stamp+` "GET /`)
		}
		for _, target := range targets {
			for i, wrap := range wrappers {
				for _, before := range []int{0, peersToSettle} {
					visits := slices.Insert(ordinaryVisits(before+3), before, visit{peer: realPeer, time: noon, target: target, agent: googlebot})
					var block strings.Builder
					var want []netip.Addr
					for _, v := range visits {
						v.user = "ann" // With none, the log would only observe.
						for line := range strings.SplitSeq(write(v), "\n") {
							fmt.Fprintln(&block, wrap(line))
						}
						if v.target != target {
							want = append(want, v.peer)
						}
					}
					if got := believedIn(newParser(t, Spec{}), block.String()); !slices.Equal(got, want) {
						t.Errorf("%s, wrapper %d, %d lines before %q: got %v", pattern, i, before, target, got)
					}
				}
			}
		}
	}
}

func TestALineThatWasCutOtherwiseCostsNoOther(t *testing.T) {
	for _, line := range []string{
		peer + " - - " + stamp + ` "GET /a`,
		peer + " " + stamp + ` "GET /` + strings.Repeat("a", 1024),
		peer + " - " + rest + `x"`,
		"2027-01-02T12:00:00Z " + peer + " GET /a",
	} {
		if got := believedIn(newParser(t, Spec{}), line+"\n"+plain+"\nanother program's line\n"); len(got) != 1 {
			t.Errorf("got %v after %.100s", got, line)
		}
	}
}

func TestAMessageAmongRequestsCostsNoRequest(t *testing.T) {
	const request = "a.example:80 " + plain + "\n"
	for _, message := range []string{
		`[Sat Jan 02 12:00:00.1 2027] [php:error] [pid 1] [client 192.0.2.1:5] script '/a.php' not found, referer: a="b`,
		"level=info path=/a",
	} {
		if got := believedIn(newParser(t, Spec{}), request+message+"\n"+request); len(got) != 2 {
			t.Errorf("got %v around %s", got, message)
		}
	}
}
