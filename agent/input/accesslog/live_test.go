package accesslog

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"spoofwall/lab/need"
)

// liveServer is a real web server. In its configuration and arguments, DIR is
// a scratch directory and LISTEN a loopback address with a port.
type liveServer struct {
	program, config, args string
	logs                  map[string]liveLog // by file name
}

type liveLog struct {
	format    string // empty means it is recognised
	name      string
	forwarded bool
}

const (
	liveNginxFormat = `log_format odd '$time_iso8601 $remote_addr:$remote_port $status "$http_user_agent" ' # who
		'u="$remote_user" "$request_uri" "$http_x_forwarded_for" $upstream_addr';`
	liveApacheFormat = `LogFormat "%{%Y-%m-%dT%T}t.%{msec_frac}t%{%z}t\t%{Referer}i\t%u\t%a\t%U%q\t%>s\t%{User-Agent}i\t%D" odd`
)

var liveServers = []liveServer{
	{
		program: "nginx", args: "-p DIR -e DIR/errors -c DIR/config",
		config: `daemon off; master_process off; pid DIR/pid; events {}
			http {
				client_body_temp_path DIR; proxy_temp_path DIR; fastcgi_temp_path DIR; uwsgi_temp_path DIR; scgi_temp_path DIR;
				log_format main '` + combined + forwarded + `';
				` + nginxJSON + "\n" + liveNginxFormat + `
				access_log DIR/combined; access_log DIR/main main; access_log DIR/json json; access_log DIR/odd odd;
				server { listen LISTEN; return 200 ok; }
			}`,
		logs: map[string]liveLog{"combined": {"", "combined", false}, "main": {"", "main", true}, "json": {"", "json", true}, "odd": {liveNginxFormat, "custom", true}},
	},
	{
		program: "apache2", args: "-X -f DIR/config",
		config: apacheModules("mpm_prefork", "authn_core", "authn_file", "authz_core", "authz_user", "auth_basic") + `
			ServerRoot DIR
			ServerName www.example.com
			DocumentRoot DIR
			PidFile DIR/pid
			ErrorLog DIR/errors
			User #65534
			Group #65534
			Listen LISTEN
			<Location />
				AuthType Basic
				AuthName test
				AuthUserFile /dev/null
				Require valid-user
			</Location>
			` + liveApacheFormat + `
			CustomLog DIR/odd odd
			CustomLog DIR/combined "%h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\""
			CustomLog DIR/vhost "%v:%p %h %l %u %t \"%r\" %>s %b \"%{Referer}i\" \"%{User-Agent}i\""`,
		logs: map[string]liveLog{"combined": {"", "combined", false}, "vhost": {"vhost_combined", "vhost_combined", false}, "odd": {liveApacheFormat, "custom", false}},
	},
	{
		program: "caddy", args: "run --adapter caddyfile --config DIR/config",
		config: "{\nadmin off\nauto_https off\n}\nhttp://:PORT {\nbind 127.0.0.1\nrespond ok\nlog {\noutput file DIR/json\n}\n}\n",
		logs:   map[string]liveLog{"json": {"", "caddy", true}},
	},
	{
		program: "haproxy", args: "-db -f DIR/config",
		config: `global
			log stdout format rfc3164 local0
			maxconn 20
		frontend www
			mode http
			bind LISTEN
			log global
			option httplog
			option dontlognull
			timeout client 60s
			capture request header Host len 64
			capture request header User-Agent len 512
			capture request header X-Forwarded-For len 128
			http-request return status 200
		`,
		logs: map[string]liveLog{"stdout": {"", "syslog+haproxy", false}, "./stdout": {"haproxy Host|User-Agent|X-Forwarded-For", "syslog+haproxy", true}},
	},
}

func apacheModules(names ...string) (config string) {
	for _, name := range names {
		config += fmt.Sprintf("LoadModule %s_module /usr/lib/apache2/modules/mod_%s.so\n", name, name)
	}
	return config
}

func freeAddress(t *testing.T) string {
	// A process that another test forked now would hold the socket for a moment, and take a connection.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer probe.Close()
	return probe.Addr().String()
}

func (s liveServer) start(t *testing.T) (dir, address string) {
	program := need.Program(t, s.program)
	dir = t.TempDir()
	address = freeAddress(t)
	fill := strings.NewReplacer("DIR", dir, "LISTEN", address, "PORT", strings.TrimPrefix(address, "127.0.0.1:")).Replace
	if err := os.WriteFile(filepath.Join(dir, "config"), []byte(fill(s.config)+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	stdout, err := os.Create(filepath.Join(dir, "stdout"))
	if err != nil {
		t.Fatal(err)
	}
	defer stdout.Close()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, strings.Fields(fill(s.args))...)
	cmd.Stdout, cmd.Stderr, cmd.Env = stdout, &stderr, []string{"TZ=UTC", "HOME=" + dir}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cmd.Wait(); t.Failed() {
			t.Logf("%s: %v\n%s", s.program, err, &stderr)
		}
	})
	return dir, address
}

func waitFor(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

func send(t *testing.T, address string, v visit) {
	var conn net.Conn
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 7)}}
	waitFor(t, "the server", func() bool {
		conn, _ = dialer.Dial("tcp", address)
		return conn != nil
	})
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: www.example.com\r\nUser-Agent: %s\r\nReferer: %s\r\nX-Forwarded-For: %s\r\nAuthorization: Basic %s\r\nConnection: close\r\n\r\n",
		v.target, v.agent, v.referer, v.forwarded, base64.StdEncoding.EncodeToString([]byte(v.user+":password")))
	if _, err := io.Copy(io.Discard, conn); err != nil {
		t.Fatal(err)
	}
}

func TestRealServers(t *testing.T) {
	visits := []visit{
		{user: "ann", target: "/0?token=secret", agent: "Mozilla/5.0 (compatible; Googlebot/2.1)", forwarded: "192.0.2.1"},
		{user: "x 203.0.113.66 - -", target: `/1?q="a"\b`, agent: `Googlebot "quoted" back\slash` + "\ttab \\x41 end\\", referer: `" "x\`, forwarded: "192.0.2.1, 2001:db8::1"},
		{user: "a\" [02/Jan/2027\n203.0.113.66 - -", target: "/2", agent: "YandexBot (Яндекс) {a|b} #22 50% <c>", referer: stamp + "\t203.0.113.66", forwarded: `" "203.0.113.66`},
		{user: "", target: "/3", agent: `Googlebot","remote_addr":"203.0.113.66`, forwarded: "}|{"},
	}
	for _, s := range liveServers {
		t.Run(s.program, func(t *testing.T) {
			t.Parallel()
			started := time.Now().Unix()
			dir, address := s.start(t)
			parsers := map[string]*Parser{}
			for file, log := range s.logs {
				parsers[file] = newParser(t, Spec{Format: log.format})
			}
			for i, v := range visits {
				send(t, address, v)
				for file, log := range s.logs {
					var lines []string
					waitFor(t, "a line in "+file, func() bool {
						data, _ := os.ReadFile(filepath.Join(dir, file))
						lines = strings.Split(string(data), "\n")
						return len(lines) > i+1
					})
					var r Request
					err := parsers[file].Parse([]byte(lines[i]), &r)
					if err != nil || parsers[file].Name() != log.name || r.Peer.String() != "127.0.0.7" || string(r.UserAgent) != v.agent ||
						string(r.Path()) != v.target[:2] || r.Status() < 200 || r.Unix < started-1 || r.Unix > time.Now().Unix() ||
						log.forwarded && string(r.ForwardedFor()) != v.forwarded {
						t.Errorf("%s: read as %s: %q, path %q, status %d, %v\n%s", file, parsers[file].Name(), rowOf(&r), r.Path(), r.Status(), err, lines[i])
					}
				}
			}
		})
	}
}
