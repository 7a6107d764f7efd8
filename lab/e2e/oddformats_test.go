package e2e

import (
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"spoofwall/agent/record"
	"spoofwall/lab/rig"
)

// Few of these could be read by their shape alone.
func TestTheServersWordReadsOddFormats(t *testing.T) {
	t.Parallel()
	nginx := func(http string) map[string]string {
		return map[string]string{"/var/log/nginx/": "", "/var/www/logs/": "",
			nginxConf: nginxMain(http + "\n" + nginxSite("a.example", "access_log "+siteLog+" f;"))}
	}
	apache := func(format string) map[string]string {
		return apacheWith(map[string]string{"/var/www/logs/": "",
			"/etc/apache2/sites-enabled/a.conf": apacheSite("a.example", "CustomLog "+siteLog+" "+format)})
	}
	for name, files := range map[string]map[string]string{
		"nginx pipes":        nginx(`log_format f '$msec|$server_addr|$remote_addr|$http_x_forwarded_for|$request|$status|$http_referer|$http_user_agent';`),
		"nginx header first": nginx(`log_format f '$http_x_real_ip - $remote_user [$time_local] "$request" $status "$http_user_agent" "$http_referer" $remote_addr';`),
		"nginx mapped":       nginx(`map $http_x_real_ip $client { "" $remote_addr; default $http_x_real_ip; } log_format f '$client $remote_addr [$time_local] "$request" "$http_user_agent"';`),
		"nginx nested JSON": nginx(`log_format f escape=json '{ "ts": "$time_iso8601", "c": { "ip": "$http_x_real_ip", "conn": "$remote_addr" },'
			' "u": "$scheme://$host$request_uri", "t": $request_time, "b": "$http_user_agent" }';`),
		"nginx single quotes": nginx(`log_format f "$remote_addr [$time_local] '$request' $status '$http_referer' '$http_user_agent'";`),
		"apache ctime":        apache(`"%a [%{%a %b %d %T %Y}t] %m %U%q %>s \"%{User-agent}i\" \"%{Referer}i\""`),
		"apache header first": apache(`"%{X-Forwarded-For}i %h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\""`),
		"apache JSON":         apache(`"{\"t\":\"%{%Y-%m-%dT%T}t.%{msec_frac}tZ\",\"ip\":\"%a\",\"q\":\"%U%q\",\"ua\":\"%{User-agent}i\"}"`),
	} {
		t.Run(name, func(t *testing.T) {
			h := newWebHost(t, files)
			if files[nginxConf] != "" {
				h.serve("nginx")
			} else {
				h.serve("apache2")
			}
			h.start()
			h.ask(nameless, "a.example")
			h.onlyBanned(nameless)
		})
	}
}

// formatWithURI has a decoded path where most formats have the request line.
func formatWithURI(escape string) string {
	return `log_format f escape=` + escape + ` '$remote_addr - $remote_user [$time_local] "$request_method $uri $server_protocol" $status $body_bytes_sent "$http_referer" "$http_user_agent"';`
}

const unaskedLog = "/var/log/nginx/access.log"

func unaskedConf(format string) string {
	return nginxMain(format + nginxSite("a.example", "access_log "+unaskedLog+" f;"))
}

// newUnaskedNginx starts an nginx whose configuration spoofwall does not read.
func newUnaskedNginx(t *testing.T, format string) webHost {
	h := newWebHost(t, map[string]string{"/var/log/nginx/": "", nginxConf: unaskedConf(format)})
	h.must(h.Write("spoofwall.yaml", "web_servers: []"))
	h.serve("nginx")
	h.start()
	return h
}

func TestWithNoConfigurationANewlineInThePathFramesNobody(t *testing.T) {
	h := newUnaskedNginx(t, formatWithURI("none"))
	forgedLine := rig.Line(victim.addr, rig.Googlebot, time.Now())
	start, _, _ := strings.Cut(forgedLine, " HTTP/")
	for _, path := range []string{"\n" + forgedLine + forgedLine, "\n" + start} {
		h.claim("a.example", "/"+url.PathEscape(path))
	}
	h.claim("a.example", "/")
	h.settled(unaskedLog, 7)
	h.onlyBanned(nameless)
}

func TestALogThatMayNotBeEscapedBansNobodyUntilItsFormatIsSet(t *testing.T) {
	t.Parallel()
	for _, escape := range []string{"none", "json"} {
		t.Run(escape, func(t *testing.T) {
			h := newUnaskedNginx(t, formatWithURI(escape))
			for _, c := range []client{visitor, foreign, forged} {
				h.fetch(client{addr: c.addr, agent: rig.Browser}, "a.example", "/")
			}
			h.warns("log may not be escaped", 1)
			output, _ := h.Do("check")
			h.contains(output, "can ban nobody", "escape=none")

			// Under escape=none this makes three lines, and each is whole.
			forgedLine := strings.Replace(rig.Line(victim.addr, rig.Googlebot, time.Now()), " - - ", " -  ", 1)
			start, _, _ := strings.Cut(forgedLine, " HTTP/")
			h.claim("a.example", "/"+url.PathEscape(` HTTP/1.1" 200 1 "" "`+rig.Browser+"\"\n"+forgedLine+start))
			h.claim("a.example", "/")
			if r := h.await("observe", nameless); r.Held != record.HeaderAddress {
				t.Errorf("the record is %+v", r)
			}
			if escape == "none" {
				h.await("observe", victim)
				h.onlyBanned()
				h.put(nginxConf, unaskedConf(formatWithURI("default")))
				h.must(os.Rename(h.real(unaskedLog), h.real(unaskedLog+".1")))
				h.reloadNginx()
				escape = "default"
				h.claim("a.example", "/")
				output, _ = h.Do("check")
				h.contains(output, "can ban nobody")
			}

			h.must(h.Write("spoofwall.yaml", "web_servers: []\nlogs+:\n  - path: "+unaskedLog+"\n    format: |\n      "+formatWithURI(escape)+"\n"))
			h.do("reload")
			h.recovers("log may not be escaped")
			h.claim("a.example", "/")
			h.onlyBanned(nameless)
		})
	}
}

func TestAFormatThatDeniesEscapeNoneFramesNobody(t *testing.T) {
	h := newUnaskedNginx(t, formatWithURI("none"))
	h.must(h.Write("spoofwall.yaml", "web_servers: []\nlogs: [{path: "+unaskedLog+", format: combined}]"))
	h.do("reload")
	for _, c := range []client{visitor, foreign, forged} {
		h.fetch(client{addr: c.addr, agent: rig.Browser}, "a.example", "/")
	}
	forgedLine := rig.Line(victim.addr, rig.Googlebot, time.Now())
	start, _, _ := strings.Cut(forgedLine, " HTTP/")
	h.claim("a.example", "/"+url.PathEscape(` HTTP/1.1" 200 1 "" "`+rig.Browser+"\"\n"+forgedLine+start))
	h.settled(unaskedLog, 6)
	h.onlyBanned()
	h.contains(h.warns("log not understood", 1), "escape=none")
}
