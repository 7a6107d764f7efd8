package accesslog

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"go4.org/netipx"

	"spoofwall/agent/record"
)

// Nothing in a line tells "$request" from "$request_method $uri $server_protocol".
func TestALogThatIsNotEscapedOnlyObserves(t *testing.T) {
	const start = `<peer> - <user> [<time>] `
	for _, pattern := range []string{
		start + `"<target>" 200 5 "<referer>" "<agent>"`,
		start + `"GET <target>" 200 5 "<referer>" "<agent>"`,
		start + `"<request>" 200 5 "<referer>" "<agent>" uri=<target>`,
		start + `"<request>" 200 5 "<referer>" "<agent>" "<target>" 0.1`,
		combinedLine,
		`<host> ` + combinedLine,
		combinedLine + ` <iso>`,
		`<peer> [<time>] "GET https://<host><target> HTTP/1.1" 200 5 "<referer>" "<agent>"`,
		`<peer> [<time>] "<request>" 200 5 ref="<referer>" ua="<agent>"`,
		`<peer>|<iso>|"<request>"|200|"<referer>"|"<agent>"`,
		"<iso>\t<peer>\t<request>\t200\t<agent>\t<referer>",
		"time:<iso>\thost:<peer>\treq:<request>\tstatus:200\treferer:<referer>\tua:<agent>",
		`<peer> - <user> <iso> "<request>" 200 5 "<referer>" "<agent>"`,
		`<peer> - <user> "<time>" "<request>" 200 5 "<referer>" "<agent>"`,
		`[<time>] <peer> - <user> "<request>" 200 5 "<referer>" "<agent>"`,
		`<endpoint> - <user>` + afterUser,
		`Jan  2 12:00:00 web1 nginx: ` + combinedLine,
		`<peer> [<time>] "GET <target> HTTP/1.1" 200 5 "<referer>" "<agent>"`,
		`<peer> [<time>] "GET <target> HTTP/1.1" 200 5 "<agent>" "<referer>"`,
		"<iso>\t<peer>\t<request>\t200\t<referer>\t<agent>",
	} {
		for escapes, write := range map[bool]func(visit) string{true: writer(byNginx, pattern), false: writer(verbatim, pattern)} {
			p := newParser(t, Spec{})
			for range 20 {
				if mustParse(t, p, write(visit{peer: realPeer, time: noon, target: "/", host: "a.example", agent: googlebot})).FromHeader {
					t.Fatalf("%s: one client has switched off bans", pattern)
				}
			}
			for _, v := range ordinaryVisits(peersToSettle) {
				v.host, v.referer = "a.example", ""
				mustParse(t, p, write(v))
			}
			if (p.Flaw() == record.MaybeUnescaped) == escapes {
				t.Errorf("%s, escaped %t: the flaw is %q", pattern, escapes, p.Flaw())
			}
		}
	}
}

const noUser = `<peer>` + afterUser

// flawAfter reads some clients' lines in each of the patterns, as nginx would write them with no escaping.
func flawAfter(t *testing.T, clients int, patterns ...string) record.Flaw {
	t.Helper()
	p, visits := newParser(t, Spec{}), ordinaryVisits(clients*len(patterns))
	for i, v := range visits {
		v.host, v.referer, v.forwarded = "a.example", "", v.peer.String()
		mustParse(t, p, writer(verbatim, patterns[i/clients])(v))
	}
	return p.Flaw()
}

func withReferer(pattern, referer string) string {
	return strings.Replace(pattern, "<referer>", referer, 1)
}

func TestEmptyValuesShowAfterOtherLines(t *testing.T) {
	escaped := strings.Replace(withReferer(combinedLine, "-"), "<user>", "-", 1)
	for _, c := range []struct {
		first, second string
	}{
		{escaped, combinedLine},
		{"<host> " + escaped, "<host> " + combinedLine},
		{"web-1  | " + escaped, "web-1  | " + combinedLine},
		{withReferer(noUser, "https://a.example/"), noUser},
	} {
		if flawAfter(t, 2*peersToSettle, c.first) != record.NoFlaw || flawAfter(t, 2*peersToSettle, c.first, c.second) != record.MaybeUnescaped {
			t.Errorf("the change from %s to %s is not seen as such", c.first, c.second)
		}
	}
	if flawAfter(t, 1, withReferer(noUser, "-"), noUser, noUser, noUser) != record.MaybeUnescaped {
		t.Error("one client's dash has hidden the empty values of three")
	}
}

func TestOnlyAProxySpeaksForSeveralClients(t *testing.T) {
	var trusted netipx.IPSetBuilder
	trusted.Add(netip.MustParseAddr("198.51.100.1"))
	for _, c := range []struct {
		peer, pattern string
		want          record.Flaw
	}{
		{"198.51.100.1", mainLine, record.MaybeUnescaped},
		{"10.0.0.2", mainLine, record.MaybeUnescaped},
		{"10.0.0.2", combinedLine + ` "<xff>, 198.51.100.1, 10.0.0.1"`, record.MaybeUnescaped},
		{"10.0.0.2", combinedLine + ` "<xff>, 198.51.100.2"`, record.NoFlaw},
		// Varnish writes an empty user name if a client sends one.
		{"198.51.100.2", mainLine, record.NoFlaw},
		{"127.0.0.1", combinedLine, record.NoFlaw},
	} {
		p := newParser(t, Spec{})
		p.Proxies, _ = trusted.IPSet()
		for i, v := range ordinaryVisits(peersToSettle) {
			v.peer, v.forwarded = netip.MustParseAddr(c.peer), fmt.Sprint("203.0.113.", i)
			mustParse(t, p, writer(verbatim, c.pattern)(v))
		}
		if p.Flaw() != c.want {
			t.Errorf("%+v: the flaw is %q", c, p.Flaw())
		}
	}
}

func TestOtherEmptyFieldsShowNothing(t *testing.T) {
	for _, patterns := range [][]string{
		{`<peer> - ann` + afterUser},
		{`<peer> -  ann` + afterUser},
		{`<peer> - -` + afterUser},
		{`<peer> - -` + afterUser, `<peer> -  [<time>] \"` + afterUser},
		{`<peer> [<time>] "<request>" "" 200 "<agent>"`},
		{`<peer> 0.003 -` + afterUser},
		{withReferer(noUser, "-"), noUser},
		{withReferer(noUser, "https://a.example/") + ` ""`},
	} {
		if flawAfter(t, peersToSettle, patterns...) != record.NoFlaw {
			t.Errorf("%s has switched off bans", patterns)
		}
	}
}

func TestAForkLeavesAnEmptyValueToItsParent(t *testing.T) {
	p, visits := newParser(t, Spec{}), ordinaryVisits(peersToSettle)
	for _, v := range visits {
		mustParse(t, p, writer(verbatim, withReferer(noUser, "https://a.example/"))(v))
	}
	line := writer(verbatim, withReferer(noUser, ""))(visits[0])
	if err := p.Fork().Parse([]byte(line), new(Request)); !errors.Is(err, needsParent) {
		t.Errorf("the fork says %v", err)
	}
	mustParse(t, p, line)
	mustParse(t, p.Fork(), line)
}

func TestAPastedFormatEndsTheDoubtAboutEscaping(t *testing.T) {
	p := newParser(t, Spec{Format: "log_format f escape=json '" + combined + "';"})
	for _, v := range ordinaryVisits(peersToSettle) {
		if mustParse(t, p, writer(verbatim, combinedLine)(v)).FromHeader {
			t.Fatalf("%s is not believed", v.peer)
		}
	}
}

func TestAUserNameCannotPassForAnEmptyOne(t *testing.T) {
	for _, before := range []int{0, 2 * peersToSettle} {
		write, p := writer(byNginx, combinedLine), newParser(t, Spec{})
		for _, v := range ordinaryVisits(before) {
			mustParse(t, p, write(v))
		}
		for i := range peersToSettle {
			mustParse(t, p, fmt.Sprintf(`198.18.0.%d -  [ %s "GET /" 200 5 "Mozilla/5.0 (X11) Firefox/1" "-"`, i+1, stamp))
		}
		if p.Flaw() != record.NoFlaw {
			t.Errorf("after %d lines, user names have switched off bans", before)
		}
	}
}

func TestEmptyUserNamesOverruleAFormatThatHasNone(t *testing.T) {
	for format, want := range map[string]error{"combined": otherEscaping, combined: otherEscaping, "varnish": nil, "escape=json '" + combined + "'": nil} {
		p, write := newParser(t, Spec{Format: format}), writer(verbatim, combinedLine)
		for range peersToSettle {
			_ = p.Parse([]byte(write(ordinaryVisits(1)[0])), new(Request))
			mustParse(t, p, plain) // One client changes nothing for others.
		}
		for _, v := range ordinaryVisits(peersToBelieve) {
			if err := p.Parse([]byte(write(v)), new(Request)); !errors.Is(err, want) {
				t.Errorf("%s: an empty user name gives %v", format, err)
			}
		}
		if err := p.Parse([]byte(plain), new(Request)); !errors.Is(err, want) {
			t.Errorf("%s: a line that may be forged gives %v", format, err)
		}
	}
}
