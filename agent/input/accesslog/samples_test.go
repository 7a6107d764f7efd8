package accesslog

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"
)

// The HAProxy samples name no zone, and were written in UTC.
func TestMain(m *testing.M) {
	time.Local = time.UTC
	os.Exit(m.Run())
}

func newParser(t testing.TB, spec Spec) *Parser {
	t.Helper()
	f, err := Compile(spec)
	if err != nil {
		t.Fatalf("Compile(%+v): %v", spec, err)
	}
	return f.NewParser()
}

func sampleLines(t testing.TB, name string) []string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", "formats", name))
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSuffix(string(data), "\n"), "\n")
}

// row is the right answer for a sample line. Absent values are empty.
type row struct{ peer, forwarded, agent, time string }

func rowOf(r *Request) row {
	return row{r.Peer.String(), string(r.ForwardedFor()), string(r.UserAgent), time.Unix(r.Unix, 0).UTC().Format(time.RFC3339)}
}

func expectedRows(t *testing.T) map[string][]row {
	cellEscape := regexp.MustCompile(`\\(\\|t|x..)`)
	rows := map[string][]row{}
	for _, line := range sampleLines(t, "expected.tsv")[1:] {
		cells := strings.Split(line, "\t")
		for i, cell := range cells {
			if cell == "-" {
				cell = ""
			}
			cells[i] = cellEscape.ReplaceAllStringFunc(cell, func(s string) string {
				s, _ = strconv.Unquote(`"` + s + `"`)
				return s
			})
		}
		rows[cells[0]] = append(rows[cells[0]], row{cells[2], cells[3], cells[4], cells[5]})
	}
	return rows
}

// samples gives each file's recognised name, and the format that pins it.
var samples = map[string]struct{ name, pin string }{
	"apache-combined.log":            {"combined", `LogFormat "%h %l %u %t \"%r\" %>s %O \"%{Referer}i\" \"%{User-Agent}i\"" combined`},
	"apache-combinedio.log":          {"combined", "combined"},
	"apache-hostnamelookups.log":     {"combined", "combined"},
	"apache-vhost-combined.log":      {"vhost_combined", "vhost_combined"},
	"apache-xff-first.log":           {"prefixed", "xff-first"},
	"aws-alb.log":                    {"alb", "alb"},
	"bitrixvm-common.log":            {"bitrix", "bitrix"},
	"bitrixvm-main.log":              {"bitrix", "bitrix"},
	"caddy-console.log":              {"caddy", "json"},
	"caddy-json-2.4.log":             {"caddy", "json"},
	"caddy-json-2.6.log":             {"caddy", "json"},
	"caddy-json-2.7.log":             {"caddy", "json"},
	"cloudfront.log":                 {"w3c", "w3c"},
	"cloudpanel-cloudflare.log":      {"main", "cloudpanel-cloudflare"},
	"cpanel-combined.log":            {"combined", "combined"},
	"cri.log":                        {"cri+combined", "ingress-nginx"},
	"docker-json-file.log":           {"docker+main", "main"},
	"envoy-istio.log":                {"istio", "istio"},
	"envoy.log":                      {"", ""},
	"haproxy-httplog.log":            {"syslog+haproxy", "haproxy Host|User-Agent|X-Forwarded-For"},
	"haproxy-no-capture.log":         {"haproxy", "haproxy"},
	"haproxy-req-hdr.log":            {"haproxy", "haproxy User-Agent"},
	"hestia-main.log":                {"hestia", "hestia"},
	"iis-w3c.log":                    {"w3c", "w3c"},
	"ingress-nginx.log":              {"combined", "ingress-nginx"},
	"lighttpd.log":                   {"lighttpd", "lighttpd"},
	"nginx-combined.log":             {"combined", combined},
	"nginx-escape-none.log":          {"combined-unescaped", "log_format raw escape=none '" + combined + "';"},
	"nginx-json-default-escape.log":  {"json", "json"},
	"nginx-json-nested.log":          {"json", "json"},
	"nginx-json.log":                 {"json", nginxJSON},
	"nginx-main.log":                 {"main", "main"},
	"npm-proxy.log":                  {"nginx-proxy-manager", "nginx-proxy-manager"},
	"npm-standard.log":               {"nginx-proxy-manager", "nginx-proxy-manager"},
	"openlitespeed-quoted.log":       {"litespeed", "litespeed"},
	"openlitespeed-vhost-prefix.log": {"litespeed", "litespeed"},
	"panel-mixed-writers.log":        {"combined", "combined"},
	"syslog-haproxy.log":             {"syslog+haproxy", "haproxy Host|User-Agent|X-Forwarded-For"},
	"syslog-nginx.log":               {"syslog+combined", "combined"},
	"traefik-clf.log":                {"traefik", "traefik"},
	"traefik-json.log":               {"traefik-json", "json"},
	"varnishncsa.log":                {"combined", "varnish"},
}

const nginxJSON = `log_format json escape=json '{"time_iso8601":"$time_iso8601","remote_addr":"$remote_addr",'
	'"remote_user":"$remote_user","request":"$request","status":$status,"body_bytes_sent":$body_bytes_sent,'
	'"http_referer":"$http_referer","http_user_agent":"$http_user_agent","http_x_forwarded_for":"$http_x_forwarded_for"}';`

// sampleFault says why a sample line must be refused.
func sampleFault(file string, n int, want row, pinned bool) fault {
	switch {
	case want == row{}:
		return notRequest
	case file == "apache-hostnamelookups.log":
		return hostNames
	case file == "envoy.log":
		return envoyNoPeer
	case file == "haproxy-no-capture.log" && n != 4:
		return haproxyNoUserAgent
	case n == 3 && (file == "traefik-clf.log" || file == "nginx-escape-none.log"):
		return strayQuote
	case n == 8 && file == "traefik-clf.log" && pinned:
		return mismatch
	case n == 8 && file == "traefik-clf.log":
		return peerList
	case want.peer == "":
		return emptyPeer
	}
	return noFault
}

func TestSamples(t *testing.T) {
	for file, rows := range expectedRows(t) {
		for _, format := range []string{"", samples[file].pin} {
			t.Run(fmt.Sprintf("%s/pinned=%t", file, format != ""), func(t *testing.T) {
				p := newParser(t, Spec{Format: format})
				for i, line := range sampleLines(t, file) {
					want := rows[i]
					if format == "" && (strings.Contains(file, "haproxy") || strings.Contains(file, "xff-first")) {
						want.forwarded = "" // an unlabelled field is not taken for the header
					}
					var r Request
					err := p.Parse([]byte(line), &r)
					if f := sampleFault(file, i+1, want, format != ""); f != noFault {
						if !errors.Is(err, f) {
							t.Errorf("line %d: got %v, want %v", i+1, err, f)
						}
					} else if got := rowOf(&r); err != nil || got != want {
						t.Errorf("line %d: got %q, %v; want %q", i+1, got, err, want)
					}
				}
				if format == "" && p.Name() != samples[file].name {
					t.Errorf("recognised as %q, want %q", p.Name(), samples[file].name)
				}
			})
		}
	}
}

// explain is often given a single line.
func TestSampleLinesAlone(t *testing.T) {
	format := newParser(t, Spec{}).format
	for file, rows := range expectedRows(t) {
		if name := samples[file].name; name == "w3c" || name == "cri+combined" {
			continue // what these lines mean depends on earlier ones
		}
		for i, line := range sampleLines(t, file) {
			want := rows[i]
			if sampleFault(file, i+1, want, false) != noFault || file == "nginx-escape-none.log" && i == 4 ||
				file == "apache-xff-first.log" && want.forwarded != "" { // which address is the peer?
				continue
			}
			var r Request
			if err := format.NewParser().Parse([]byte(line), &r); err != nil || r.Peer.String() != want.peer || string(r.UserAgent) != want.agent {
				t.Errorf("%s:%d: got %q, %v; want %q", file, i+1, rowOf(&r), err, want)
			}
		}
	}
}

func TestEverySampleGivesPathStatusAndSize(t *testing.T) {
	for file := range samples {
		if file == "envoy.log" || file == "apache-hostnamelookups.log" || file == "haproxy-no-capture.log" {
			continue
		}
		p := newParser(t, Spec{})
		var r Request
		for _, line := range sampleLines(t, file) {
			if p.Parse([]byte(line), &r) == nil {
				break
			}
		}
		hasSize := file != "iis-w3c.log" && file != "nginx-json-nested.log"
		if string(r.Path()) != "/robots.txt" || r.Status() != 200 || (r.Bytes() > 0) != hasSize {
			t.Errorf("%s: got path %q, status %d, size %d", file, r.Path(), r.Status(), r.Bytes())
		}
	}
}
