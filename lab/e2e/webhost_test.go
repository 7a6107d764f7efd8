package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"spoofwall/agent/record"
	"spoofwall/agent/serve/control"
	"spoofwall/lab/need"
	"spoofwall/lab/rig"
)

// webHost is a server whose web server and spoofwall see directories of the test's
// own in the usual places. spoofwall has no configuration.
type webHost struct{ *server }

var ownDirs = []string{"/etc/nginx", "/etc/apache2", "/var/log", "/var/www", "/home"}

func newWebHost(t *testing.T, files map[string]string) webHost {
	t.Helper()
	for _, program := range []string{"nginx", "apache2", "unshare", "mount", "bash"} {
		need.Program(t, program)
	}
	h := webHost{install(t)}
	mounts := "set -e\n"
	for _, dir := range ownDirs {
		h.mkdir(dir)
		mounts += fmt.Sprintf("mount --bind '%s' %s\n", h.real(dir), dir)
	}
	h.must(h.Write("inside", mounts+`exec "$@"`))
	h.Binary = h.Path("spoofwall")
	h.must(os.WriteFile(h.Binary, fmt.Appendf(nil, "#!/bin/sh\nexec unshare -m sh '%s' bash -c 'exec -a spoofwall /proc/%d/exe \"$@\"' - \"$@\"\n",
		h.Path("inside"), os.Getpid()), 0o755))
	h.Env = append(h.Env, rig.FindWebServers)
	h.must(h.Write("spoofwall.yaml", ""))
	for path, text := range files {
		h.put(path, text)
	}
	h.must(h.Host.Do(func() error { return os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0) }))
	return h
}

// real is where the test finds a path of the host's.
func (h webHost) real(path string) string { return h.Path("root" + path) }

func (h webHost) mkdir(path string) { h.t.Helper(); h.must(os.MkdirAll(h.real(path), 0o755)) }

// put writes a file, in which @ stands for a scratch directory. A path that ends
// in a slash is a directory, and a text that starts with "-> " a link.
func (h webHost) put(path, text string) {
	h.t.Helper()
	h.mkdir(filepath.Dir(path))
	if target, isLink := strings.CutPrefix(text, "-> "); isLink {
		h.must(os.Symlink(target, h.real(path)))
	} else if !strings.HasSuffix(path, "/") {
		h.must(h.Write("root"+path, strings.ReplaceAll(text, "@", h.Dir)))
	}
}

// serve starts nginx or Apache from its usual configuration. It runs as a user
// other than root, so that it changes no user, which the sandbox may not allow.
func (h webHost) serve(program string) {
	h.t.Helper()
	// A ban can cut off a connection that has sent nothing, which would keep an old worker for a minute.
	command := []string{need.Program(h.t, "nginx"), "-c", "/etc/nginx/nginx.conf", "-e", "stderr", "-g", "daemon off; worker_shutdown_timeout 1s;"}
	if program == "apache2" {
		command = []string{"sh", "-c", `. /etc/apache2/envvars; exec "$0" -d /etc/apache2 -f apache2.conf -DFOREGROUND`, need.Program(h.t, program)}
	}
	h.launch(netip.MustParseAddrPort("127.0.0.1:80"), "unshare",
		slices.Concat([]string{"-m", "sh", h.Path("inside"), "unshare", "--map-user=1000", "--map-group=1000", "setsid"}, command)...)
	var pid int
	h.until("the server has written its pid", func() bool { pid = h.pid(); return pid > 0 })
	h.t.Cleanup(func() { _ = syscall.Kill(-pid, syscall.SIGKILL) })
}

func (h webHost) pid() int {
	text, _ := os.ReadFile(h.Path("server.pid"))
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return pid
}

// reloadNginx returns once only new workers are left.
func (h webHost) reloadNginx() {
	h.t.Helper()
	workers := func() []string {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", h.pid()))
		return strings.Fields(string(text))
	}
	h.until("nginx has a worker", func() bool { return len(workers()) > 0 })
	old := workers()
	h.must(syscall.Kill(h.pid(), syscall.SIGHUP))
	h.until("nginx has reloaded", func() bool { return !slices.Contains(workers(), old[0]) })
}

// victim sends no request, and others try to get it banned.
var victim = client{addr: ip("198.51.100.77")}

// ask makes a request that names the victim wherever a client can, and that
// comes by a link with a crawler's name in it.
func (h webHost) ask(c client, site string) {
	h.t.Helper()
	forgedLine := strings.TrimSpace(rig.Line(victim.addr, rig.Googlebot, time.Now()))
	req, err := http.NewRequest(http.MethodGet, fmt.Sprintf("http://%s/%s", h.Host.IPv4, url.PathEscape("\n"+forgedLine+"\n")), nil)
	h.must(err)
	req.Host, req.Close = site, true
	req.Header.Set("User-Agent", c.agent)
	req.Header.Set("Referer", "https://example.net/(Googlebot)")
	for _, name := range []string{"X-Forwarded-For", "X-Real-IP", "CF-Connecting-IP"} {
		req.Header.Set(name, victim.addr.String())
	}
	req.SetBasicAuth("x\n"+victim.addr.String()+" - y", "")
	resp, err := h.site.Client.HTTPClient(c.addr).Do(req)
	h.must(err)
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	h.must(err)
}

// source returns the figures of a log, which are empty if it is not followed.
func (h webHost) source(name string) control.Source {
	sources := h.status().Sources
	if i := slices.IndexFunc(sources, func(s control.Source) bool { return s.Name == name }); i >= 0 {
		return sources[i]
	}
	return control.Source{}
}

// settled waits until a log has had n lines, and their claims have been looked up.
func (h webHost) settled(log string, n int64) {
	h.t.Helper()
	h.until(fmt.Sprint(log, " has ", n, " lines"), func() bool { return h.source(log).Lines >= n })
	h.until("the claims are looked up", func() bool { return h.status().Checking == 0 })
}

// onlyBanned wants just these clients to have been banned, ever.
func (h webHost) onlyBanned(clients ...client) {
	h.t.Helper()
	if len(clients) > 0 {
		h.await(record.BanEvent, clients...)
	}
	h.dropped(clients[:min(len(clients), 5)]...)
	for addr, records := range h.records() {
		if len(onlyBans(records)) > 0 && !slices.ContainsFunc(clients, func(c client) bool { return c.addr == addr }) {
			h.t.Errorf("%s was banned: %+v", addr, records)
		}
	}
	h.served(victim, visitor)
}
