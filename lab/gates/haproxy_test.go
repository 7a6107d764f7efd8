package gates

import (
	"fmt"
	"strings"
	"testing"

	"spoofwall/lab/need"
)

func TestHAProxy(t *testing.T) { testServer(t, haproxy{}) }

type haproxy struct{}

func (haproxy) settings(m *machine) string {
	return "gate: ''\ngate_spoe: spoe.sock\nhaproxy_map: {socket: haproxy.sock, file: " + m.path("spoofwall.map") + "}\n" + m.trustedProxies()
}

// trustedProxies is the setting for a server that logs its peer and X-Forwarded-For.
func (m *machine) trustedProxies() string {
	if !m.proxy.IsValid() {
		return ""
	}
	return fmt.Sprintf("trusted_proxies: [%s]\n", m.proxy)
}

func (haproxy) start(m *machine) {
	var frontend, sections string
	if m.guarded {
		// The test has no /etc/haproxy and no user spoofwall.
		local := strings.NewReplacer("/etc/haproxy", m.dir, " user spoofwall", "")
		frontend, sections = local.Replace(m.recipe("haproxy/frontend.cfg")), local.Replace(m.recipe("haproxy/sections.cfg"))
		m.write("spoofwall.conf", m.recipe("haproxy/spoofwall.conf"))
		m.write("spoofwall.map", m.recipe("haproxy/spoofwall.map"))
	}
	m.write("haproxy.cfg", `
global
    maxconn 2000
    zero-warning
    log stdout format raw local0 info
userlist staff
    user ann insecure-password secret
defaults
    mode http
    log global
    timeout connect 30s
    timeout client 30s
    timeout server 30s
frontend site
    bind :::80 v4v6
    log-format '%ci - - [%trl] "%r" %ST %B "-" "%[capture.req.hdr(0)]" "%[capture.req.hdr(1)]"'
    http-request set-log-level silent if { path /trivial }
    http-request capture req.fhdr(user-agent) len 512
    http-request capture req.hdr_ip(x-forwarded-for,-1) len 45
`+frontend+`
    http-request return status 200 content-type text/plain string ok if { path /trivial }
    http-request deny if { path_beg /office } !{ src 203.0.113.9 }
    http-request auth if { path_beg /staff } !{ http_auth(staff) }
    http-request redirect location /new if { path /old }
    http-request replace-path /pretty/(.*) /page/\1
    http-response return status 404 content-type text/plain string "our own page" if { status 401 }
    default_backend application
backend application
    server application `+appAddress+"\n"+sections)
	m.launch("sh", "-c", `exec "$0" -db -f haproxy.cfg >>access.log`, need.Program(m.t, "haproxy"))
}

func (haproxy) probes() []probe {
	return append(proxyProbes,
		probe{status: 302, line: "GET /old"},
		probe{status: 404, line: "GET /login"},
	)
}

// proxyProbes are for the rules that HAProxy, Caddy and Traefik are all given.
var proxyProbes = []probe{
	{status: 403, line: "GET /office/plan"},
	{status: 401, line: "GET /staff"},
	{status: 200, line: "GET /staff", headers: "Authorization: Basic YW5uOnNlY3JldA==\r\n"},
	{status: 200, line: "GET /pretty/a%2Fb?c=d"},
}
