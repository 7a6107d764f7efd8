package accesslog

import (
	"errors"
	"strings"
	"testing"

	"spoofwall/agent/record"
)

func TestForgeable(t *testing.T) {
	for format, want := range map[string]string{
		"combined":              "",
		"combined-unescaped":    "$remote_user",
		"cloudpanel-cloudflare": "$http_cf_connecting_ip",
		`%{X-Forwarded-For}i %t "%{User-Agent}i"`:                           "$http_x_forwarded_for",
		`escape=none '$remote_addr $host "$request" "$http_user_agent"'`:    "",
		`escape=none '$remote_addr "$host$uri" "$http_user_agent"'`:         "$uri",
		`escape=none '$remote_addr "$set_by_a_map" "$http_user_agent"'`:     "$set_by_a_map",
		`escape=json '$remote_addr "$uri $remote_user" "$http_user_agent"'`: "",
	} {
		why, forgeable := newParser(t, Spec{Format: format}).format.Forgeable()
		if forgeable != (want != "") || !strings.Contains(why, want) {
			t.Errorf("%s: got %t, %q; want %q", format, forgeable, why, want)
		}
	}
}

func TestSeveralFormatsShareAFile(t *testing.T) {
	p := newParser(t, Spec{Format: `$remote_addr $status`, Others: []string{combined, combined + forwarded, `$msec $remote_addr "$http_user_agent"`}})
	for range 2 {
		for line, logsHeader := range map[string]bool{plain: false, plain + ` "-"`: true, "1798891200.000 " + peer + ` "Googlebot"`: false} {
			if r := mustParse(t, p, line); r.Peer != realPeer || string(r.UserAgent) != "Googlebot" || r.HasForwardedFor() != logsHeader || r.FromHeader {
				t.Errorf("%s: got %+v", line, r)
			}
		}
	}
	for _, spec := range []Spec{{FromHeader: true}, {Format: "combined", FromHeader: true}, {Format: "combined", Others: []string{"cloudpanel-cloudflare"}}} {
		if !mustParse(t, newParser(t, spec), plain).FromHeader {
			t.Errorf("%+v: the address is believed", spec)
		}
	}
}

func TestFallback(t *testing.T) {
	const format = `$remote_addr [$time_local] "$http_user_agent"`
	if err := newParser(t, Spec{Format: format}).Parse([]byte(plain), new(Request)); !errors.Is(err, mismatch) {
		t.Errorf("without a fallback: got %v", err)
	}
	p := newParser(t, Spec{Format: format, Fallback: true})
	_ = p.Parse([]byte("- - -"+rest), new(Request))
	old, recent := mustParse(t, p, plain), mustParse(t, p, peer+" "+stamp+` "Googlebot"`)
	if !old.FromHeader || recent.FromHeader || p.Flaw() != record.NoFlaw || string(old.UserAgent) != "Googlebot" {
		t.Errorf("got %+v, then %+v", old, recent)
	}
}

func TestHost(t *testing.T) {
	v := visit{peer: realPeer, time: noon, host: "www.example.com", target: "/", agent: browser}
	hosts := map[string]string{"combined": "", "main": "", "vhost": "www.example.com:443", "litespeed": "Example"}
	for name := range strings.FieldsSeq("extra-fields host-first lighttpd npm haproxy istio cloudfront caddy custom") {
		hosts[name] = v.host
	}
	for _, s := range servers {
		if want, ok := hosts[s.name]; ok {
			if got := mustParse(t, s.parser(t, !s.guessable || s.name == "litespeed"), s.write(v)).Host(); string(got) != want {
				t.Errorf("%s: got %q, want %q", s.name, got, want)
			}
		}
	}
	if got := mustParse(t, newParser(t, Spec{}), "\x1b[0;33;1mnginx.1 | \x1b[0mexample.com "+plain).Host(); string(got) != "example.com" {
		t.Errorf("after a coloured prefix: got %q", got)
	}
}

func TestFormatsFromRealConfigurations(t *testing.T) {
	const other = "192.0.2.250"
	for format, line := range map[string]string{
		`$realip_remote_addr $remote_addr [$time_local] "$http_user_agent"`:                        other + " " + peer + " " + stamp + ` "Googlebot"`,
		`$host $realip_remote_addr $remote_addr [$time_local] "$http_user_agent"`:                  "a unix: " + peer + " " + stamp + ` "Googlebot"`,
		`$remote_addr $server_addr:$server_port [$time_local] "$http_user_agent"`:                  peer + " 2001:db8::1:443 " + stamp + ` "Googlebot"`,
		`$remote_addr $msec $http_user_agent $http_referer`:                                        peer + " 1798891200.000 Googlebot " + baitLink,
		`$remote_addr $msec $request $http_referer $http_user_agent`:                               peer + " 1798891200.000 GET /a HTTP/1.1 " + baitLink + " Googlebot",
		`'$remote_addr $msec "$http_user_agent"\n'`:                                                peer + ` 1798891200.000 "Googlebot"`,
		`escape=json '{"a":"$remote_addr","t":$msec,"u":"$upstream_addr","b":"$http_user_agent"}'`: `{"a":"` + peer + `","t":1798891200.000,"u":"unix:/a, b : c","b":"Googlebot"}`,
		`%v:%p %{c}a %a %l %u %t "%{User-Agent}i" %^FB %{SSL_CIPHER}x`:                             "a:80 " + other + " " + peer + " - - " + stamp + ` "Googlebot" 1 -`,
		`%a %{%Y-%m-%d}t %{%T}t "%{User-Agent}i"`:                                                  peer + ` 2027-01-02 12:00:00 "Googlebot"`,
		`%a %{%A}t %{%s}t%{msec_frac}t "%{User-Agent}i" $x`:                                        peer + ` Saturday 1798891200000 "Googlebot" $x`,
	} {
		if r := mustParse(t, newParser(t, Spec{Format: format}), line); rowOf(r) != (row{peer, "", "Googlebot", "2027-01-02T12:00:00Z"}) || r.FromHeader {
			t.Errorf("%s: got %q", format, rowOf(r))
		}
	}
	// A link can hold these separators, so no reading is preferred.
	for format, line := range map[string]string{
		`$remote_addr|$http_referer|$http_user_agent`: peer + "|https://example.net/?|Googlebot|" + browser,
		`$remote_addr $uri $http_user_agent`:          peer + " /a Googlebot " + browser,
	} {
		if err := newParser(t, Spec{Format: format}).Parse([]byte(line), new(Request)); !errors.Is(err, ambiguous) {
			t.Errorf("%s: got %v", format, err)
		}
	}
}
