package accesslog

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"spoofwall/agent/record"
)

const (
	googlebot = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
	browser   = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36"
	baitLink  = "https://example.net/(Googlebot)"
)

// reported gives each file's format as its server has it, and why it is refused without.
var reported = map[string]struct {
	format  string
	refusal fault
}{
	"agent-before-referer":      {format: `$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_user_agent" "$http_referer"`},
	"apisix":                    {format: `$remote_addr - $remote_user [$time_local] $http_host "$request" $status $body_bytes_sent $request_time "$http_referer" "$http_user_agent" $upstream_addr $upstream_status $upstream_response_time "$upstream_scheme://$upstream_host$upstream_uri"`},
	"client-with-port":          {format: `%v:%p %h:%{remote}p %l %u %t "%r" %>s %O "%{Referer}i" "%{User-Agent}i"`},
	"cloudfront-double-encoded": {format: "w3c"},
	"easyengine":                {format: `$remote_addr $upstream_response_time $upstream_cache_status [$time_local] $http_host "$request" $status $body_bytes_sent` + headers},
	"fail2ban-fakegooglebot":    {format: `%h %{X-Forwarded-For}i %l %u [%{%d/%b/%Y:%H:%M:%S}t ] %v "%r" %>s %b "%{Referer}i" "%{User-Agent}i" %X %I %O %D`},
	"fastpanel":                 {`[$time_local] $host $server_addr $remote_addr $status $body_bytes_sent $request_time $request $http_referer $http_user_agent`, twoAddresses},
	"month-first":               {format: `%h %l %u [%{%b/%d/%Y:%H:%M:%S %z}t] "%r" %>s %b %T "%{Referer}i" "%{User-Agent}i"`},
	"nginx-proxy-docker":        {format: `$host ` + combined + ` "$upstream_addr"`},
	"nginx-proxy-json":          {format: `escape=json '{"time_local":"$time_iso8601","client_ip":"$http_x_forwarded_for","remote_addr":"$remote_addr","request":"$request","status":"$status","body_bytes_sent":"$body_bytes_sent","http_referrer":"$http_referer","http_user_agent":"$http_user_agent","request_id":"$request_id"}'`},
	"npmplus":                   {format: `[$time_local] $host $remote_addr $request_time "$request" $status $body_bytes_sent $bytes_sent $http_referer $http_user_agent`},
	"tomcat-unquoted":           {format: `%h %l %u %t %r %s %b %{Referer}i %{User-Agent}i %T`},
	"two-spaces":                {format: `$remote_addr - $remote_user [$time_local]  "$request" $status $body_bytes_sent` + headers + ` $request_time $upstream_response_time $pipe $upstream_cache_status`},
	"w3c-quoted-values":         {format: "w3c"},
	"wordops":                   {format: `$remote_addr $upstream_response_time $upstream_cache_status [$time_local] $host "$request" $status $body_bytes_sent` + headers + ` "$server_protocol" "$http3"`},
	"xff-in-parentheses":        {`%h (%{X-Forwarded-For}i) %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i"`, twoAddresses},
	"zoraxy":                    {`$a $b [$time_iso8601] [router:$c] [origin:$host] [client: $remote_addr] [useragent: $http_user_agent] $request_method $request_uri $status`, unclearFields},
}

func TestReportedLogs(t *testing.T) {
	for name, log := range reported {
		data, err := os.ReadFile(filepath.Join("testdata", "reported", name+".log"))
		if err != nil {
			t.Fatal(err)
		}
		lines := strings.Split(strings.TrimSpace(string(data)), "\n")
		unset := ""
		if log.refusal != noFault {
			var a *advice
			if err := newParser(t, Spec{}).Parse([]byte(lines[0]), new(Request)); !errors.Is(err, log.refusal) || !errors.As(err, &a) {
				t.Errorf("%s: got %v, want %v with a format to paste", name, err, log.refusal)
				continue
			}
			unset = a.format
		}
		for _, format := range []string{unset, log.format} {
			p := newParser(t, Spec{Format: format})
			var got []string
			for _, line := range lines {
				var r Request
				if err := p.Parse([]byte(line), &r); !errors.Is(err, ErrNotRequest) {
					got = append(got, fmt.Sprintln(r.Peer, string(r.Path()), r.Status(), r.Unix, strings.ReplaceAll(string(r.UserAgent), ";  ", "; +"), err))
				}
			}
			const chrome = "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/%d.0.0.0 Safari/537.36"
			want := fmt.Sprintf("192.0.2.10 / @ "+chrome+"$203.0.113.7 /pricing @ %s$2001:db8::5 /feed @ curl/8.5.0$198.51.100.20 /docs @ "+chrome+"$192.0.2.11 /feed @ ExampleReader/1.0$", 131, googlebot, 132)
			if got := strings.Join(got, ""); got != strings.NewReplacer("@", "200 1798909218", "$", " <nil>\n").Replace(want) {
				t.Errorf("%s with format %q:\n%s", name, format, got)
			}
		}
	}
}

// madeUpFormat strings the usual variables together, mostly in the usual order.
func madeUpFormat(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	fields := []string{
		pick("<peer>", "<peer>", "<peer> - <user>", "<peer> - <user>", "<endpoint>", `"<peer>"`, "[<peer>]", "client=<peer>"),
		pick("[<time>]", "[<time>]", "<iso>", "[<iso>]", `"<time>"`, "[<date> <clock>]"),
		pick(`"<request>"`, `"<request>"`, `"<request>"`, `GET "<target>"`, "<request>", `request="<request>"`),
		pick("200 5120", "200", `"200" 5120`, "status=200 bytes=5120"),
	}
	fields = append(fields, strings.Split(pick(`"<referer>"~"<agent>"`, `"<referer>"~"<agent>"`, `"<agent>"~"<referer>"`, `"<agent>"`,
		`ref="<referer>"~ua="<agent>"`, `<referer>~<agent>`, `"<agent>"~0.1~"<referer>"`), "~")...)
	for range random.IntN(5) {
		extra := pick("<host>", `"<host>"`, "www.example.com:443", `"<xff>"`, "<xff>", "0.003", "rt=0.003", "MISS", `"HIT"`, "-", "443", "https", "192.0.2.250:80", "192.0.2.250",
			"TLSv1.3/TLS_AES_128_GCM_SHA256", `"HTTP/2.0"`, `"text/html"`, "0af7651916cd43dd8448eb211c80319c", `"<user>"`)
		fields = slices.Insert(fields, random.IntN(len(fields)+1), extra)
	}
	if i := random.IntN(4 * len(fields)); i < len(fields)-1 {
		fields[i], fields[i+1] = fields[i+1], fields[i]
	}
	return strings.Join(fields, pick(" ", " ", " ", " ", " ", "\t", " | "))
}

// mixedVisits adds impostors, programs, proxies and baited links to ordinary visits.
func mixedVisits(random *rand.Rand, n int) []visit {
	visits := ordinaryVisits(n)
	for i := range visits {
		v := &visits[i]
		switch random.IntN(10) {
		case 0, 1:
			v.agent, v.referer = googlebot, ""
		case 2:
			v.agent = "curl/8.5.0"
		case 3:
			v.referer, v.target, v.host = baitLink, "/Googlebot/2.1", "googlebot.example.net"
		case 4:
			v.forwarded = []string{"203.0.113.66", "203.0.113.66, 2001:db8::66"}[random.IntN(2)]
		case 5:
			v.host, v.user = "192.0.2.250", "ann"
		}
	}
	return visits
}

func TestMadeUpFormatsAreReadOrRefused(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	var read, all, refused, advised int
	for range 1500 {
		format := madeUpFormat(random)
		write, p := writer(byNginx, format), newParser(t, Spec{})
		for _, v := range mixedVisits(random, 16) {
			var r Request
			all++
			switch err := p.Parse([]byte(write(v)), &r); {
			case err != nil:
				refused++
				if errors.As(err, new(*advice)) {
					advised++
				}
			case r.Peer != v.peer || string(r.UserAgent) != v.agent || r.Unix != v.time.Unix():
				t.Fatalf("%q gave %q by %s\n%s", format, rowOf(&r), p.sketch.template, write(v))
			default:
				read++
			}
		}
		if p.Flaw() != record.NoFlaw || p.spoiled != noFault {
			t.Fatalf("%q was not taken for a log of peers", format)
		}
	}
	t.Logf("read %d of %d lines; %d of the %d refusals gave a format", read, all, advised, refused)
	if read < all*70/100 {
		t.Errorf("read only %d of %d lines", read, all)
	}
}

// One client writes the first lines of a log, with whatever it likes in them.
func TestOneClientChangesNothingForOthers(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for range 1500 {
		format := madeUpFormat(random)
		write, attacked, quiet := writer(byNginx, format), newParser(t, Spec{}), newParser(t, Spec{})
		attack := func() {
			v := hostileVisit(random)
			v.peer = realPeer
			if random.IntN(3) == 0 {
				v.referer, v.agent = browser, ""
			}
			var r Request
			if attacked.Parse([]byte(write(v)), &r) == nil && r.Peer != v.peer || attacked.Flaw() != record.NoFlaw {
				t.Fatalf("%q gave %s by %s, flaw %q\n%s", format, r.Peer, attacked.sketch.template, attacked.Flaw(), write(v))
			}
		}
		for range 6 {
			attack()
		}
		for _, v := range mixedVisits(random, 12) {
			var got, want Request
			gotErr, wantErr := attacked.Parse([]byte(write(v)), &got), quiet.Parse([]byte(write(v)), &want)
			if wantErr == nil && (gotErr != nil || !got.agrees(&want)) || gotErr == nil && (got.Peer != v.peer || strings.Contains(string(got.UserAgent), "example.net")) {
				t.Fatalf("%q gave %q, %v; want %q\n%s", format, rowOf(&got), gotErr, rowOf(&want), write(v))
			}
			attack()
		}
	}
}

func TestRefererIsNeverAClaim(t *testing.T) {
	for _, end := range []string{`"<referer>" "<agent>"`, `"<agent>" "<referer>"`, `<referer> <agent>`, `<agent> <referer>`, `"<agent>" "<referer>" "<xff>"`} {
		// The misleaders send a browser's name as their Referer, from enough addresses to settle the log.
		for _, misleaders := range []int{0, 1, peersToSettle} {
			write, p := writer(byNginx, `<peer> - <user> [<time>] "<request>" 200 3 `+end), newParser(t, Spec{})
			for _, v := range ordinaryVisits(misleaders) {
				v.referer, v.agent = browser, ""
				_ = p.Parse([]byte(write(v)), new(Request))
			}
			for i := range 6 * peersToSettle {
				v := visit{peer: netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}), time: noon, target: "/", referer: baitLink, agent: []string{googlebot, browser, ""}[i%3]}
				if v.agent == googlebot {
					v.referer = ""
				}
				var r Request
				err := p.Parse([]byte(write(v)), &r)
				missed := err != nil || string(r.UserAgent) != v.agent
				if strings.Contains(string(r.UserAgent), "example.net") || missed && v.agent != "" && (misleaders <= 1 || i > 2*peersToSettle) {
					t.Errorf("%s after %d: line %d gave %q, %v", end, misleaders, i, r.UserAgent, err)
				}
			}
		}
	}
}

func TestSettledOrderOutlastsOneClient(t *testing.T) {
	write, p := writer(byNginx, combinedLine), newParser(t, Spec{})
	for _, v := range ordinaryVisits(peersToSettle) {
		mustParse(t, p, write(v))
	}
	for range 100 {
		if r := mustParse(t, p, write(visit{peer: realPeer, time: noon, target: "/", referer: googlebot})); r.UserAgent != nil {
			t.Fatalf("got User-Agent %q", r.UserAgent)
		}
	}
	if r := mustParse(t, p, write(visit{peer: realPeer, time: noon, target: "/", referer: browser, agent: "Googlebot"})); string(r.UserAgent) != "Googlebot" {
		t.Errorf("got User-Agent %q", r.UserAgent)
	}
}

func TestNewlineInUserNameFramesNobody(t *testing.T) {
	wrappers := map[string]func(string) string{
		"none": verbatim, "docker": func(s string) string { return docker("stdout", s+"\n") }, "cri": func(s string) string { return criStart + "stdout F " + s },
	}
	for name, wrap := range wrappers {
		for _, pattern := range []string{combinedLine, mainLine, "www.example.com:443 " + combinedLine} {
			for _, user := range []string{"x\n203.0.113.66 - -", "\n\n# a\nb\n203.0.113.66 - ", "a\rb\"\n203.0.113.66 - -", "\n- - -", "\nname.example - -"} {
				for _, before := range []int{0, peersToSettle} {
					write, p := writer(verbatim, pattern), newParser(t, Spec{})
					for _, v := range ordinaryVisits(before) {
						mustParse(t, p, wrap(write(v)))
					}
					for line := range strings.SplitSeq(write(visit{peer: realPeer, time: noon, user: user, target: "/", referer: "-", agent: googlebot}), "\n") {
						var r Request
						if p.Parse([]byte(wrap(line)), &r) == nil {
							t.Errorf("%s: user %q gave %s", name, user, r.Peer)
						}
					}
					if r := mustParse(t, p, wrap(write(ordinaryVisits(1)[0]))); r.FromHeader != (before >= peersToBelieve) {
						t.Errorf("%s: after %d lines that are not escaped and the user %q, observing is %t", name, before, user, r.FromHeader)
					}
				}
			}
		}
	}
}

// A block that a fork reads without a refusal must read alike in order, whatever
// the parent has learnt since.
func TestForkAgreesWithOneReader(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 10))
	compared := 0
	for range 300 {
		writers := []func(visit) string{writer(byNginx, madeUpFormat(random)), writer(byNginx, madeUpFormat(random))}
		p := newParser(t, Spec{})
		var fork *Parser
		for i, v := range mixedVisits(random, 60) {
			if random.IntN(5) == 0 {
				v = hostileVisit(random)
			}
			line := []byte(writers[random.IntN(1+i/30)](v))
			var got, want Request
			err := p.Parse(line, &want)
			if fork == nil || err != nil {
				fork = p.Fork()
			} else if fork.Parse(line, &got) == nil {
				compared++
				if rowOf(&got) != rowOf(&want) || string(got.Host()) != string(want.Host()) {
					t.Fatalf("the fork read %q, its parent %q\n%s", rowOf(&got), rowOf(&want), line)
				}
			}
		}
	}
	if compared < 3000 {
		t.Errorf("forks read only %d lines", compared)
	}
}

func TestTheFirstLineDoesNotDecideWhichFieldIsTheHost(t *testing.T) {
	for _, c := range []struct {
		pattern string
		first   visit
		want    string
	}{
		{combinedLine + ` <host>`, visit{host: "192.0.2.80"}, "a.example"},
		{combinedLine + ` "<xff>" 0.003`, visit{forwarded: "x.example"}, ""},
	} {
		p, write, visits := newParser(t, Spec{}), writer(byNginx, c.pattern), ordinaryVisits(2*peersToSettle)
		for i, v := range visits {
			v.host = "a.example"
			if i == 0 {
				v.host, v.forwarded = c.first.host, c.first.forwarded
			}
			mustParse(t, p, write(v))
		}
		last := visits[1]
		last.host, last.forwarded = "a.example", "chosen.example"
		if r := mustParse(t, p, write(last)); string(r.Host()) != c.want {
			t.Errorf("%s: the host is %q", c.pattern, r.Host())
		}
	}
}
