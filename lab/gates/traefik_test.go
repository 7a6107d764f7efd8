package gates

import (
	"fmt"
	"strings"
	"testing"

	"spoofwall/lab/rig"
)

func TestTraefik(t *testing.T) { testServer(t, traefik{}) }

type traefik struct{}

func (traefik) settings(m *machine) string { return m.trustedProxies() }

func (traefik) start(m *machine) {
	static := "entryPoints:\n  websecure:\n"
	if m.guarded {
		static = m.recipe("traefik/static.yml")
		m.write("dynamic/spoofwall.yml", m.recipe("traefik/dynamic.yml"))
		m.write("plugins-local/src/spoofwall/.traefik.yml", m.recipe("traefik/manifest.yml"))
		m.write("plugins-local/src/spoofwall/plugin.go", m.recipe("traefik/plugin.go.txt"))
	}
	static += "    address: ':80'\n"
	if m.proxy.IsValid() {
		static += fmt.Sprintf("    forwardedHeaders: {trustedIPs: [%s]}\n", m.proxy)
	}
	m.write("traefik.yml", static+`
global: {checkNewVersion: false, sendAnonymousUsage: false}
providers: {file: {directory: dynamic, watch: false}}
accessLog: {filePath: access.log, format: json, fields: {headers: {names: {User-Agent: keep, X-Forwarded-For: keep}}}}
`)
	// Traefik quotes a rule's values with backticks.
	m.write("dynamic/site.yml", strings.ReplaceAll(`
http:
  routers:
    site: {rule: "PathPrefix('/')", service: application}
    trivial: {rule: "Path('/trivial')", service: application, observability: {accessLogs: false}}
    office: {rule: "PathPrefix('/office')", service: application, middlewares: [office]}
    staff: {rule: "PathPrefix('/staff')", service: application, middlewares: [staff]}
    members: {rule: "PathPrefix('/members')", service: application, middlewares: [members]}
    old: {rule: "PathPrefix('/old')", service: application, middlewares: [old]}
    pretty: {rule: "PathPrefix('/pretty')", service: application, middlewares: [pretty]}
    login: {rule: "PathPrefix('/login')", service: application, middlewares: [ourPage]}
  middlewares:
    office: {ipAllowList: {sourceRange: [203.0.113.9]}}
    staff: {basicAuth: {users: ["ann:`+secretHash+`"]}}
    members: {forwardAuth: {address: "http://`+appAddress+`/login"}}
    old: {redirectRegex: {regex: /old, replacement: /new}}
    pretty: {stripPrefix: {prefixes: [/pretty]}}
    ourPage: {errors: {status: ["401"], service: application, query: /our-own-page}}
  services:
    application: {loadBalancer: {servers: [{url: "http://`+appAddress+`"}]}}
`, "'", "`"))
	m.launch("traefik", "--configfile=traefik.yml")
	rig.Await(m.t, "Traefik has its routers", func() bool {
		status, _ := m.send(visitor, frontPage)
		return status == 200
	})
}

func (traefik) probes() []probe {
	return append(proxyProbes,
		probe{status: 302, line: "GET /old"},
		probe{status: 401, line: "GET /login"},
		probe{status: 401, line: "GET /members"},
		probe{status: 200, line: "GET /members", headers: "Cookie: session=1\r\n"},
	)
}
