package gates

import (
	"fmt"
	"strings"
	"testing"
)

func TestNginx(t *testing.T) { testServer(t, nginx{}) }

// nginx gets its recipe from "spoofwall setup".
type nginx struct{}

func (nginx) settings(m *machine) string { return setupSettings(m, "nginx", "nginx.conf") }

// setupSettings name the server for setup.
func setupSettings(m *machine, kind, file string) string {
	return fmt.Sprintf("web_servers: [%s: %s]\n", kind, m.path(file))
}

const nginxMain = `
daemon off; user root root; pid DIR/nginx.pid; error_log stderr warn;
events { worker_connections 2048; }
http {
	access_log DIR/access.log;
	client_body_temp_path DIR/tmp; proxy_temp_path DIR/tmp; fastcgi_temp_path DIR/tmp; uwsgi_temp_path DIR/tmp; scgi_temp_path DIR/tmp;
	include DIR/site.conf;
}
`

const nginxSite = `
map_hash_bucket_size 128;
limit_req_zone $binary_remote_addr zone=loose:1m rate=10000r/s;
proxy_cache_path DIR/cache keys_zone=pages:1m;
server {
	listen 80;
	root DIR/www;
	error_page 404 /missing.html;
	limit_req zone=loose burst=1000 nodelay;
	proxy_http_version 1.1;
	proxy_set_header Upgrade $http_upgrade;
	proxy_set_header Connection $http_connection;
	proxy_set_header X-Client $remote_addr;
	proxy_cache pages;
	proxy_cache_key $uri;
	set $visits "${visits}x";
	uninitialized_variable_warn off;
	rewrite ^/old/(.*)$ /new/$1;
	rewrite ^/\.(.*)$ /files/none last;

	location / { proxy_pass http://127.0.0.1:9000; }
	location /upload { client_max_body_size 5m; proxy_pass http://127.0.0.1:9000; }
	location /small { client_max_body_size 10; proxy_pass http://127.0.0.1:9000; }
	location /mounted/ { proxy_pass http://127.0.0.1:9000/app/; }
	location /office { satisfy any; allow 192.0.2.200; deny all; auth_basic office; auth_basic_user_file /dev/null; }
	location /closed { satisfy any; allow 192.0.2.200; deny all; }
	location /members { auth_request /login; proxy_pass http://127.0.0.1:9000; }
	location = /login { internal; proxy_pass http://127.0.0.1:9000; }
	location /internal/ { internal; }
	location /files { try_files $uri $uri/ =404; }
	location /blog/ { try_files $uri /front?from=$uri&$args; }
	location = /missing.html { }
	location = /moved { return 301 /page?$args; }
	location /new/ { return 200 "$uri $args $visits\n"; }
	location ~ ^/user/(\w+)$ { return 200 "user $1\n"; }
	location /alias/ { alias DIR/www/files/; }
}
`

func writePages(m *machine) {
	for _, name := range []string{"files/index.html", "files/a b.txt", "internal/secret.txt", "missing.html", "office/index.html", "closed/index.html"} {
		m.write("www/"+name, "this is "+name)
	}
}

func (n nginx) start(m *machine) {
	site := nginxSite
	if m.proxy.IsValid() {
		site = fmt.Sprintf("set_real_ip_from %s;\nreal_ip_header X-Forwarded-For;\n", m.proxy) + site
	}
	writePages(m)
	n.startWith(m, site)
}

func (nginx) startWith(m *machine, site string) {
	m.write("nginx.conf", strings.ReplaceAll(nginxMain, "DIR", m.dir))
	m.write("site.conf", strings.ReplaceAll(site, "DIR", m.dir))
	m.setUp()
	m.launch("nginx", "-c", m.path("nginx.conf"))
}

// setUp runs "spoofwall setup" on a guarded machine.
func (m *machine) setUp() {
	if m.guarded {
		m.daemon.MustDo("setup", "--yes", "--no-reload")
	}
}

// siteProbes are for the rules that the sites of nginx and Apache share.
var siteProbes = []probe{
	{status: 401, line: "GET /office/"},
	{status: 403, line: "GET /closed/"},
	{status: 200, line: "GET /mounted/a%20b?c=%2F"},
	{status: 200, line: "GET /mounted/a%2Fb|c"},
	{status: 200, line: "GET /files/"},
	{status: 301, line: "GET /files"},
	{status: 200, line: "GET /files/a%20b.txt"},
	{status: 206, line: "GET /files/index.html", headers: "Range: bytes=2-5\r\n"},
	{status: 404, line: "GET /files/none"},
	{status: 200, line: "GET /alias/index.html"},
	{status: 301, line: "GET /moved?a=b"},
	{status: 200, line: "GET /old/page?a=b"},
	{status: 200, line: "GET /a//b/../c"},
}

func (nginx) probes() []probe {
	return append([]probe{
		{status: 413, line: "POST /small", body: "more than ten bytes"},
		{status: 401, line: "GET /members"},
		{status: 200, line: "GET /members", headers: "Cookie: session=1\r\n"},
		{status: 404, line: "GET /internal/secret.txt"},
		{status: 404, line: "GET /login"},
		{status: 200, line: "GET /download"},
		{status: 405, line: "POST /files/index.html", body: "x"},
		{status: 200, line: "POST /blog/post?a=b", body: "comment"},
		{status: 200, line: "GET /user/ann"},
		{status: 200, line: "GET /user/%61nn"},
		{status: 404, line: "GET /.spoofwall/check"},
		{status: 404, line: "GET /.spoofwall/ask"},
	}, siteProbes...)
}

// What a server block sets is inherited by the check's own location too.
func TestNginxKeepsWhatAServerBlockSets(t *testing.T) {
	t.Parallel()
	m := newMachine(t, nginxWith(`
limit_req_zone $binary_remote_addr zone=loose:1m rate=10000r/s;
limit_req_zone $binary_remote_addr zone=strict:1m rate=1r/m;
auth_request /login;
server {
	listen 80;
	limit_req zone=loose burst=100 nodelay;
	deny 192.0.2.2;
	error_page 403 /refused;
	location = /login { internal; proxy_pass http://127.0.0.1:9000; }
	location = /refused { return 403 "go away\n"; }
	location /search { auth_request off; limit_req zone=strict; proxy_pass http://127.0.0.1:9000; }
	location /open { auth_request off; allow all; proxy_pass http://127.0.0.1:9000; }
}`), layout{})
	m.expect(401, visitor, googlebot)
	m.expect(403, yandexbot)
	for _, step := range []struct {
		client
		probe
	}{
		{googlebot, probe{status: 200, line: "GET /search"}},
		{googlebot, probe{status: 503, line: "GET /search"}},
		{yandexbot, probe{status: 200, line: "GET /open"}},
	} {
		if status, response := m.send(step.client, step.probe); status != step.status {
			t.Errorf("%s: want %d, got:\n%s", step.line, step.status, response)
		}
	}
	if _, response := m.send(yandexbot, frontPage); !strings.HasSuffix(response, "go away\n") {
		t.Errorf("a crawler that the site denies got:\n%s", response)
	}
	m.expect(403, impostor(0))
}

// nginxWith is nginx with another site.
type nginxWith string

func (nginxWith) settings(m *machine) string { return nginx{}.settings(m) }
func (nginxWith) probes() []probe            { return nil }
func (site nginxWith) start(m *machine)      { nginx{}.startWith(m, string(site)) }
