package multi

import (
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"spoofwall/agent/record"
	"spoofwall/lab"
	"spoofwall/lab/need"
	"spoofwall/lab/rig"
)

const haproxyStart = `global
	log stdout format raw local0
	nbthread 1
	maxconn 100
defaults
	mode http
	timeout connect 20s
	timeout client 20s
	timeout server 20s
frontend web
	bind :80
	bind :::80 v6only
`

// proxied is a web server with spoofwall, behind a proxy on another host.
type proxied struct {
	*world
	proxy *lab.Host
	wall  *server
	web   *exec.Cmd
	// reload is what the path unit makes systemd send.
	reload syscall.Signal
	loaded os.FileInfo
}

func newProxied(t *testing.T) *proxied {
	p := &proxied{world: newWorld(t)}
	p.proxy = p.host()
	install, _ := strings.CutPrefix(p.manual("sudo install"), "$ sudo ")
	_, err := p.site.Server.Run(exec.Command("sh", "-c", install))
	p.check(err)
	return p
}

func (p *proxied) manual(holding string) string {
	return strings.NewReplacer("10.0.0.5", p.proxy.IPv4.String(), "/var/lib/spoofwall", p.path("lib"), "/var/log/nginx", p.dir, "/var/log", p.dir).
		Replace(p.block("proxy.md", holding))
}

// nginx has the shape of Debian's configuration, whose log has no X-Forwarded-For.
func (p *proxied) nginx(name, confD, site string) *exec.Cmd {
	conf := "user root; daemon off; pid " + p.path(name+".pid") + "; events {}\nhttp {\n"
	for _, kind := range []string{"client_body", "proxy", "fastcgi", "uwsgi", "scgi"} {
		conf += fmt.Sprintf("%s_temp_path %s;\n", kind, p.dir)
	}
	conf += fmt.Sprintf("access_log %s;\n%s\nserver { listen 80; listen [::]:80;\n%s\n}}\n", p.path(name+".log"), confD, site)
	return exec.Command(need.Program(p, "nginx"), "-e", "stderr", "-c", p.write(name+".conf", conf))
}

// haproxyInFront adds a header line of its own after the client's.
func (p *proxied) haproxyInFront() {
	conf := haproxyStart +
		fmt.Sprintf("\toption forwardfor\n\tdefault_backend site\nbackend site\n\toption http-server-close\n\tserver one %s:80\n", p.site.Server.IPv4)
	p.serve(p.proxy, 80, "front.out", exec.Command(need.Program(p, "haproxy"), "-db", "-f", p.write("front.cfg", conf)))
}

// nginxInFront appends to the client's header line.
func (p *proxied) nginxInFront() {
	p.serve(p.proxy, 80, "front.out", p.nginx("front", "", fmt.Sprintf(
		"location / { proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for; proxy_pass http://%s; }", p.site.Server.IPv4)))
}

// get returns the status of a request, or 0 if it failed, as it may in a reload.
func (p *proxied) get(via *lab.Host, from netip.Addr, userAgent, forwardedFor string) int {
	req, err := http.NewRequestWithContext(p.Context(), http.MethodGet, "http://"+netip.AddrPortFrom(via.AddrFor(from), 80).String()+"/", nil)
	p.check(err)
	req.Close = true
	req.Header.Set("User-Agent", userAgent)
	if forwardedFor != "" {
		req.Header.Set("X-Forwarded-For", forwardedFor)
	}
	resp, err := p.site.Client.HTTPClient(from).Do(req)
	if err != nil {
		return 0
	}
	resp.Body.Close()
	return resp.StatusCode
}

// expect waits for a status through the proxy. Meanwhile it stands in for the path unit.
func (p *proxied) expect(status int, from netip.Addr, userAgent, forwardedFor string) {
	p.Helper()
	p.await(fmt.Sprintf("%s gets %d", from, status), func() bool {
		info, err := os.Stat(p.path("lib/deny.conf"))
		p.check(err)
		if p.loaded != nil && !info.ModTime().Equal(p.loaded.ModTime()) {
			p.check(p.web.Process.Signal(p.reload))
		}
		p.loaded = info
		return p.get(p.proxy, from, userAgent, forwardedFor) == status
	})
}

func TestNginxBehindAProxy(t *testing.T) {
	t.Parallel()
	for name, front := range map[string]func(*proxied){"haproxy": (*proxied).haproxyInFront, "nginx": (*proxied).nginxInFront} {
		t.Run(name, func(t *testing.T) {
			p := newProxied(t)
			p.write("index.html", "welcome")
			p.web, p.reload = p.nginx("web", p.manual("conf.d/spoofwall.conf"), "root "+p.dir+";\n"+p.manual("sites-enabled")), syscall.SIGHUP
			p.serve(p.site.Server, 80, "web.out", p.web)
			front(p)
			p.protects(p.manual("format: nginx"), " 1;")
		})
	}
}

func TestHAProxyBehindAProxy(t *testing.T) {
	p := newProxied(t)
	conf := haproxyStart + "log global\n" + p.manual("haproxy.cfg") + "http-request return status 200\n"
	p.web, p.reload = exec.Command(need.Program(t, "haproxy"), "-W", "-db", "-f", p.write("web.cfg", conf)), syscall.SIGUSR2
	log, err := os.Create(p.path("haproxy.log"))
	p.check(err)
	defer log.Close()
	p.web.Stdout = log
	p.serve(p.site.Server, 80, "web.out", p.web)
	p.nginxInFront()
	p.protects(p.manual("format: haproxy"), "")
}

// protects is what must hold for any web server. Each line of its deny file ends in lineEnd.
func (p *proxied) protects(config, lineEnd string) {
	impostor, impostor6, forger, padder, direct := ip("203.0.113.1"), ip("2001:db8:1::1"), ip("203.0.113.2"), ip("203.0.113.3"), ip("203.0.113.4")
	p.expect(200, visitor, rig.Browser, "") // The site works before spoofwall has ever run.
	p.wall = p.install(p.site.Server, "wall", config)
	p.check(p.wall.Start())

	forged := map[netip.Addr]string{
		impostor:  "",
		impostor6: visitor.String(),
		forger:    fmt.Sprintf("%s, %s", crawler, p.proxy.IPv4),
		padder:    strings.Repeat(visitor.String()+", ", 300) + `x" "` + crawler.String(),
	}
	p.expect(200, crawler, rig.Googlebot, visitor.String())
	for addr, header := range forged {
		p.expect(200, addr, rig.Googlebot, header)
	}
	if status := p.get(p.site.Server, direct, rig.Googlebot, visitor.String()); status != http.StatusOK {
		p.Fatalf("a first direct request got %d", status)
	}
	if r := p.wall.AwaitFirst(record.BanEvent, direct); r.Proxy.IsValid() {
		p.Errorf("a direct request has the proxy %s", r.Proxy)
	}
	p.await("the kernel drops the direct impostor", func() bool { return p.wall.drops(direct) })
	for addr, header := range forged {
		p.expect(403, addr, rig.Browser, header)
		if r := p.wall.AwaitFirst(record.BanEvent, addr); r.Proxy != p.proxy.IPv4 {
			p.Errorf("the ban of %s names the proxy %s, want %s", addr, r.Proxy, p.proxy.IPv4)
		}
	}
	if r := p.wall.AwaitFirst("allow", crawler); r.Proxy != p.proxy.IPv4 {
		p.Errorf("the crawler's record names the proxy %s", r.Proxy)
	}
	p.expect(200, crawler, rig.Googlebot, "")
	p.expect(200, visitor, rig.Browser, impostor.String())
	if status := p.get(p.site.Server, visitor, rig.Browser, impostor.String()); status != http.StatusOK {
		p.Errorf("the web server believed an untrusted peer's header: status %d", status)
	}

	var want string
	for _, addr := range []netip.Addr{impostor, forger, padder, direct, impostor6} {
		want += record.Single(addr).String() + lineEnd + "\n"
	}
	p.await("the deny file holds the impostors and nothing else", func() bool {
		text, _ := os.ReadFile(p.path("lib/deny.conf"))
		return string(text) == want
	})
	if status := p.wall.Status(); !status.Healthy || len(status.Warnings) > 0 {
		p.Errorf("status: %+v", status)
	}

	p.wall.MustDo("ban", impostor.String(), "--for", "1s")
	p.expect(200, impostor, rig.Browser, "")
	p.expect(403, forger, rig.Browser, "")
	p.wall.MustStop()
	p.expect(200, forger, rig.Browser, "")
	p.check(p.wall.Start())
	p.expect(403, forger, rig.Browser, "")
}

// The CDN's addresses are only text in a log.
func TestACDNIsTrustedByName(t *testing.T) {
	w := newWorld(t)
	s := w.install(w.site.Server, "wall", w.block("proxy.md", "[cloudflare]"))
	w.check(s.Start(s.Path("access.log")))
	cloudflare, cloudflare6, fastly := ip("173.245.48.1"), ip("2606:4700::1"), ip("151.101.0.1")
	for peer, header := range map[netip.Addr]string{cloudflare: "192.0.2.2, 203.0.113.1", cloudflare6: "203.0.113.2, 173.245.48.2", fastly: "203.0.113.3"} {
		w.check(s.Append(strings.TrimSpace(rig.Line(peer, rig.Googlebot, time.Now())) + ` "` + header + "\"\n"))
	}
	if a, b := s.AwaitFirst(record.BanEvent, ip("203.0.113.1")), s.AwaitFirst(record.BanEvent, ip("203.0.113.2")); a.Proxy != cloudflare || b.Proxy != cloudflare6 {
		t.Errorf("the proxies are %s and %s", a.Proxy, b.Proxy)
	}
	if r := s.AwaitFirst("spare", fastly); r.Reason != record.CDN {
		t.Errorf("another CDN is spared for %s", r.Reason)
	}
	if bans := slices.Collect(maps.Keys(s.bans())); len(bans) != 2 {
		t.Errorf("banned: %v", bans)
	}
}
