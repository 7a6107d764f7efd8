package accesslog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"
)

var (
	noon     = time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	realPeer = netip.MustParseAddr("198.51.100.7")
)

const stamp = "[02/Jan/2027:12:00:00 +0000]"

// visit is a request before a server logs it. The client chooses every string.
type visit struct {
	peer                                          netip.Addr
	time                                          time.Time
	user, host, target, referer, agent, forwarded string
}

// server writes lines as some real server does. It shares no code with the parser.
type server struct {
	name      string
	pin       string // the format setting that names it
	header    string
	guessable bool
	// sealed means that no bytes a client sends can get its line refused,
	// once the format is known.
	sealed bool
	write  func(visit) string
}

func (s server) parser(t testing.TB, pinned bool) *Parser {
	var spec Spec
	if pinned {
		spec.Format = s.pin
	}
	p := newParser(t, spec)
	if s.header != "" {
		_ = p.Parse([]byte(s.header), new(Request))
	}
	return p
}

// escaper writes the special bytes, control bytes and non-ASCII ones in hex,
// unless they have a short form.
func escaper(hex, special, empty string, short map[byte]string) func(string) string {
	return func(s string) string {
		var b strings.Builder
		for _, c := range []byte(s) {
			switch {
			case short[c] != "":
				b.WriteString(short[c])
			case c < ' ' || c > '~' || strings.IndexByte(special, c) >= 0:
				fmt.Fprintf(&b, hex, c)
			default:
				b.WriteByte(c)
			}
		}
		if s == "" {
			return empty
		}
		return b.String()
	}
}

var (
	byNginx      = escaper(`\x%02X`, `"\`, "-", nil)
	byApache     = escaper(`\x%02x`, "", "-", map[byte]string{'"': `\"`, '\\': `\\`, '\t': `\t`, '\n': `\n`})
	byHAProxy    = escaper("#%02X", `"#{|}`, "", nil)
	byCloudFront = escaper("%%%02X", ` "%\`, "-", nil)
	byIIS        = escaper("%%%02X", "", "-", map[byte]string{' ': "+"})
)

func verbatim(s string) string { return s }

func verbatimOrDash(s string) string { return cmp.Or(s, "-") }

func byJSON(s string) string {
	quoted, _ := json.Marshal(s)
	return string(quoted[1 : len(quoted)-1])
}

// writer fills in a pattern such as "<peer> - <user>".
func writer(escape func(string) string, pattern string) func(visit) string {
	return func(v visit) string {
		user, _, _ := strings.Cut(v.user, ":") // Basic authentication ends the name there
		name := strings.Map(func(r rune) rune {
			if r <= ' ' || r == '/' {
				return -1
			}
			return r
		}, v.host)
		return strings.NewReplacer(
			"<peer>", v.peer.String(), "<endpoint>", netip.AddrPortFrom(v.peer, 4000).String(),
			"<time>", v.time.Format("02/Jan/2006:15:04:05 -0700"), "<millis>", v.time.Format("02/Jan/2006:15:04:05.000"),
			"<iso>", v.time.Format("2006-01-02T15:04:05.000Z"), "<date>", v.time.Format(time.DateOnly), "<clock>", v.time.Format(time.TimeOnly),
			"<epoch>", fmt.Sprint(v.time.Unix(), ".1451437"), "<request>", escape("GET "+v.target+" HTTP/1.1"), "<target>", escape(v.target),
			"<user>", escape(user), "<anyuser>", escape(v.user), "<host>", escape(v.host), "<name>", escape(name),
			"<referer>", escape(v.referer), "<agent>", escape(v.agent), "<xff>", escape(v.forwarded),
		).Replace(pattern)
	}
}

const (
	afterUser    = ` [<time>] "<request>" 200 5120 "<referer>" "<agent>"`
	combinedLine = `<peer> - <user>` + afterUser
	mainLine     = combinedLine + ` "<xff>"`
)

var servers = []server{
	{name: "combined", pin: "combined", guessable: true, sealed: true, write: writer(byNginx, combinedLine)},
	{name: "main", pin: "main", guessable: true, sealed: true, write: writer(byNginx, mainLine)},
	{name: "apache", pin: `%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i"`, guessable: true, sealed: true, write: writer(byApache, `<peer> - <anyuser>`+afterUser)},
	{name: "extra-fields", pin: "combined", guessable: true, sealed: true, write: writer(byNginx, combinedLine+` <host> "<xff>" rt=0.003`)},
	{name: "vhost", pin: "vhost_combined", guessable: true, sealed: true, write: writer(byApache, `www.example.com:443 `+combinedLine)},
	{name: "host-first", pin: `$http_host ` + combined, guessable: true, write: writer(byNginx, `<host> `+combinedLine)},
	{name: "xff-first", pin: "xff-first", guessable: true, write: writer(byApache, `<xff> `+combinedLine)},
	{name: "lighttpd", pin: "lighttpd", guessable: true, sealed: true, write: writer(byApache, `<peer> <name> <user>`+afterUser)},
	{name: "litespeed", pin: "litespeed", guessable: true, sealed: true, write: writer(byApache, `["Example"] `+combinedLine)},
	{name: "litespeed-quoted", pin: "litespeed", guessable: true, sealed: true, write: writer(byApache, `"`+combinedLine+`"`)},
	{name: "bitrix", pin: "bitrix", guessable: true, sealed: true, write: writer(byNginx, `<peer> - <user> [<time> - 0.001, 0.002] 200 "<request>" 3 "<referer>" "<agent>" "<xff>"`)},
	{name: "hestia", pin: "hestia", guessable: true, sealed: true, write: writer(byNginx, `<peer> - <user> [<time>] <request> "200" 3 "<referer>" "<agent>" "<xff>"`)},
	{name: "npm", pin: "nginx-proxy-manager", guessable: true, sealed: true, write: writer(byNginx,
		`[<time>] - 502, 200 200 - GET https <host> "<target>" [Client <peer>] [Length 3] [Gzip -] [Sent-to app] "<agent>" "<referer>"`)},
	{name: "alb", pin: "alb", guessable: true, sealed: true, write: writer(byApache,
		`https <iso> app/web/01 <endpoint> 192.0.2.250:80 0.000 0.003 0.000 200 200 120 512 "<request>" "<agent>" - - arn "Root=1" "<host>"`)},
	{name: "haproxy", pin: "haproxy Host|User-Agent|X-Forwarded-For", guessable: true, sealed: true, write: writer(byHAProxy,
		`<134>Jan  2 12:00:00 haproxy[1]: <peer>:4000 [<millis>] www app/s1 0/0/0/0/0 200 125 - - ---- 1/1/0/0/0 0/0 {<host>|<agent>|<xff>} "<request>"`)},
	{name: "unescaped", pin: "escape=none '" + combined + "'", guessable: true, write: writer(verbatim, combinedLine)},
	{name: "traefik", pin: "traefik", guessable: true, write: writer(verbatimOrDash, `<peer> - <anyuser>`+afterUser+` 1 "web@docker" "http://192.0.2.250:80" 3ms`)},
	{name: "istio", pin: "istio", guessable: true, write: writer(verbatimOrDash,
		`[<iso>] "<request>" 200 - via_upstream - "-" 0 512 3 2 "<xff>" "<agent>" "id" "<host>" "192.0.2.250:80" outbound|80||web 192.0.2.251:5 192.0.2.251:80 <endpoint> <host> default`)},
	{name: "syslog", pin: "combined", guessable: true, sealed: true, write: writer(byNginx, `Jan 12 12:00:00 192.0.2.250 nginx: `+combinedLine)},
	{name: "syslog-5424", pin: "combined", guessable: true, sealed: true, write: writer(byNginx, `<190>1 <iso> web1 nginx - - - `+combinedLine)},
	{name: "cri", pin: "main", guessable: true, sealed: true, write: writer(byNginx, `<iso> stdout F `+mainLine)},
	{name: "docker", pin: "main", guessable: true, sealed: true, write: func(v visit) string {
		return `{"log":"` + byJSON(writer(byNginx, mainLine)(v)+"\n") + `","stream":"stdout","time":"2027-01-02T12:00:00Z"}`
	}},
	{name: "iis", pin: "w3c", guessable: true, sealed: true, header: "#Fields: date time s-ip cs-uri-stem cs-username c-ip cs(User-Agent) cs(Referer) sc-status",
		write: writer(byIIS, `<date> <clock> 192.0.2.250 <target> <anyuser> <peer> <agent> <referer> 200`)},
	{name: "cloudfront", pin: "w3c", guessable: true, sealed: true, header: "#Fields: date time cs(Host) c-ip cs-uri-stem cs(Referer) cs(User-Agent) x-forwarded-for",
		write: writer(byCloudFront, "<date>\t<clock>\t<host>\t<peer>\t<target>\t<referer>\t<agent>\t<xff>")},
	{name: "nginx-json", pin: "json", guessable: true, sealed: true, write: writer(byJSON,
		`{"time_iso8601":"<iso>","remote_user":"<user>","remote_addr":"<peer>","request":"<request>","status":200,"body_bytes_sent":3,"http_referer":"<referer>","http_user_agent":"<agent>","http_x_forwarded_for":"<xff>"}`)},
	{name: "caddy", pin: "json", guessable: true, sealed: true, write: writer(byJSON,
		`{"level":"info","ts":<epoch>,"logger":"http.log.access.log0","msg":"handled request","request":{"remote_ip":"<peer>","remote_port":"4000","client_ip":"<xff>","proto":"HTTP/1.1","method":"GET","host":"<host>","uri":"<target>",`+
			`"headers":{"X-<name>":["<referer>"],"User-Agent":["<agent>"],"X-Forwarded-For":["<xff>"]}},"user_id":"","duration":0.000016265,"size":2,"status":200,"resp_headers":{"Server":["Caddy"]}}`)},
	{name: "traefik-json", pin: "json", guessable: true, sealed: true, write: writer(byJSON,
		`{"ClientAddr":"<endpoint>","ClientHost":"<xff>","ClientUsername":"<anyuser>","DownstreamStatus":200,"RequestPath":"<target>","StartUTC":"<iso>","level":"info","msg":"","request_User-Agent":"<agent>"}`)},
	{name: "custom", pin: `[$time_iso8601] "$http_user_agent" $host $status "$request" ip=$remote_addr rt=$request_time`,
		write: writer(byNginx, `[<iso>] "<agent>" <name> 200 "<request>" ip=<peer> rt=0.003`)},
	{name: "custom-tabs", pin: `$time_iso8601\t$http_host\t$remote_user\t$remote_addr\t$request\t$http_user_agent\t$status`, sealed: true,
		write: writer(byNginx, "<iso>\t<host>\t<user>\t<peer>\t<request>\t<agent>\t200")},
	{name: "custom-pipes", pin: `$time_iso8601|$http_host|$remote_addr|$status|$request|$http_user_agent`,
		write: writer(byNginx, "<iso>|<host>|<peer>|200|<request>|<agent>")},
}
