package gates

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"testing"

	"spoofwall/lab/need"
	"spoofwall/lab/rig"
)

func TestCaddy(t *testing.T)        { testServer(t, caddy{"caddy"}) }
func TestCurrentCaddy(t *testing.T) { testServer(t, caddy{"caddy-current"}) }

type caddy struct{ program string }

// secretHash is "secret" at bcrypt's lowest cost.
const secretHash = "$2b$04$Br2V9pYxt5nKWIaVNE6KLeC2lcF.h0CFiF5P5H8ndVy1TbpWOQmmC"

func (caddy) settings(m *machine) string { return m.trustedProxies() }

func (c caddy) start(m *machine) {
	var file, snippet string
	if m.guarded {
		m.write("spoofwall.caddy", m.recipe("caddy/spoofwall.caddy"))
		file, snippet = "import spoofwall.caddy", "import spoofwall"
	}
	m.write("Caddyfile", `{
	admin off
}
`+file+`
:80 {
	`+snippet+`
	log {
		output file `+m.path("access.log")+`
	}
	skip_log /trivial
	basicauth /staff {
		ann `+secretHash+`
	}
	forward_auth /members `+appAddress+` {
		uri /login
	}
	redir /old /new
	uri /pretty/* replace /pretty /page
	handle /trivial {
		respond ok
	}
	handle /office/* {
		@outside not remote_ip 203.0.113.9
		respond @outside 403
	}
	handle /missing {
		error 404
	}
	handle {
		reverse_proxy `+appAddress+`
	}
	handle_errors {
		respond "our own page" {http.error.status_code}
	}
}
`)
	m.launch("env", "HOME="+m.dir, "XDG_CONFIG_HOME="+m.dir, "XDG_DATA_HOME="+m.dir, need.Program(m.t, c.program), "run")
}

func (caddy) probes() []probe {
	return append(proxyProbes,
		probe{status: 302, line: "GET /old"},
		probe{status: 404, line: "GET /missing"},
		probe{status: 401, line: "GET /members"},
		probe{status: 200, line: "GET /members", headers: "Cookie: session=1\r\n"},
	)
}

// behindCDN has only a CDN in trusted_proxies.
type behindCDN struct {
	caddy
	name string
}

func (c behindCDN) settings(*machine) string {
	return "cdns: [{name: unshipped, lists: ['https://cdn.example/edges']}]\ntrusted_proxies: [" + c.name + "]\n"
}

func TestCaddyRefusesABannedClientThatGoesRoundACDN(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"cloudfront", "unshipped"} {
		m := newMachine(t, behindCDN{caddy{"caddy"}, name}, layout{})
		banned := client{impostor(0).addr, rig.Browser}
		m.daemon.MustDo("ban", banned.addr.String())
		rig.Await(t, "it is refused", func() bool {
			status, _ := m.send(banned, probe{line: "GET /", headers: "X-Forwarded-For: " + visitor.addr.String() + "\r\n"})
			return status == 403
		})
		m.expect(200, visitor)
	}
}

// Caddy may pool a connection to the fallback under the gate's name, and would then never ask the gate again.
func TestCaddysFallbackKeepsNoConnection(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"caddy", "caddy-current"} {
		m := newMachine(t, caddy{program}, layout{})
		var conn net.Conn
		rig.Await(t, "the fallback listens", func() bool {
			return m.host.Do(func() (err error) { conn, err = net.Dial("tcp", "127.0.0.1:9476"); return err }) == nil
		})
		defer conn.Close()
		_, err := io.WriteString(conn, "GET /verdict HTTP/1.1\r\nHost: a.example\r\n\r\n")
		m.must(err)
		answer, err := http.ReadResponse(bufio.NewReader(conn), nil)
		m.must(err)
		m.must(answer.Body.Close())
		if answer.StatusCode != http.StatusNoContent || !answer.Close {
			t.Errorf("%s answers %d, and closing is %t", program, answer.StatusCode, answer.Close)
		}
	}
}
