package nspawn

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func packageOverTarball(t *testing.T) {
	run(t, unpack(t)+"/install.sh")
	run(t, "dpkg", "--force-confold", "--install", deb(t, oldVersion))
	if version := status(t).Version; version != oldVersion {
		t.Errorf("version %s runs, and not the package's", version)
	}
	if left := run(t, "find", "/usr/local", "-name", "*spoofwall*"); left != "" {
		t.Errorf("the tarball's files are still there:\n%s", left)
	}
	run(t, "systemctl", "is-enabled", "spoofwall")
}

// The proxy takes requests on this port, and reaches nginx from the other address.
const proxyPort, proxyAddr = "8081", "127.0.0.9"

// configuration is every file that setup might change, with its mode and owner.
func configuration(t *testing.T) string {
	return run(t, "sh", "-c", `find /etc/nginx /etc/spoofwall /etc/systemd/system -printf '%p %m %u %l\n' -type f -exec md5sum {} \; | sort`)
}

var beforeSetup string

func setUp(t *testing.T) {
	must(t, os.Remove("/etc/nginx/conf.d/site.conf"))
	run(t, "systemctl", "restart", "nginx")
	write(t, "/etc/haproxy/haproxy.cfg", `listen site
	mode http
	timeout client 5s
	timeout connect 5s
	timeout server 5s
	bind :`+proxyPort+`
	option forwardfor
	server nginx 127.0.0.1:80 source `+proxyAddr+"\n")
	run(t, "systemctl", "restart", "haproxy")
	must(t, os.Truncate(accessLog, 0))
	configure(t, "restart", "trusted_proxies: ["+proxyAddr+"]\ngate_timeout: 5s\nlogs+: ['"+containers+"/*/*-json.log']")
	run(t, "spoofwall", "unban", "--all")
	write(t, containerLog("first"), "")
	closeAsDocker(t, "first")
	answers(t, crawler, proxyPort, "200")

	beforeSetup = configuration(t)
	contains(t, refused(t, "spoofwall", "setup"), "+gate: /run/spoofwall/gate.sock", "nothing was changed")
	if configuration(t) != beforeSetup {
		t.Fatal("setup changed files with no answer to its question")
	}
	contains(t, run(t, "spoofwall", "setup", "--yes"), "+set_real_ip_from "+proxyAddr)
	workers := run(t, "pgrep", "--newest", "nginx")
	if got := get(newcomer, proxyPort, "5"); got != "403" {
		t.Fatalf("an impostor's first request got %s", got)
	}
	answers(t, crawler, proxyPort, "200")
	banned(t, newcomer)
	until(t, "the ban has its file", func() bool { return exists("/run/spoofwall/bans/" + newcomer) })
	contains(t, refused(t, "runuser", "-u", "www-data", "--", "ls", "/run/spoofwall/bans"), "Permission denied")
	contains(t, run(t, "spoofwall", "setup", "--yes"), "Nothing to change")
	if run(t, "pgrep", "--newest", "nginx") != workers {
		t.Error("nginx was reloaded again")
	}
}

const containers = "/var/lib/docker/containers"

func containerLog(id string) string { return filepath.Join(containers, id, id+"-json.log") }

func closeAsDocker(t *testing.T, id string) {
	run(t, "chmod", "0710", filepath.Dir(containers), containers, filepath.Join(containers, id))
	run(t, "chmod", "0640", containerLog(id))
}

// dockerLogs plays Docker, which starts again and makes a new container.
func dockerLogs(t *testing.T) {
	const addr = "198.51.100.6"
	write(t, containerLog("second"), fmt.Sprintf(`{"log":%q,"stream":"stdout","time":"2030-01-01T00:00:00Z"}`+"\n", claim(addr)))
	closeAsDocker(t, "second")
	banned(t, addr)
}

func undo(t *testing.T) {
	run(t, "spoofwall", "setup", "--undo", "--yes")
	if after := configuration(t); after != beforeSetup {
		t.Fatalf("before setup:\n%s\nafter undoing it:\n%s", beforeSetup, after)
	}
	answers(t, newcomer, proxyPort, "200")
	run(t, "dpkg", "--purge", "spoofwall")
	stillServes(t)
}

func removalWithoutUndo(t *testing.T) {
	run(t, "dpkg", "--install", deb(t, newVersion))
	write(t, configFile, "trusted_proxies: ["+proxyAddr+"]\n")
	run(t, "spoofwall", "setup", "--yes")
	answers(t, newcomer, proxyPort, "403")
	for _, removal := range []string{"--remove", "--purge"} {
		run(t, "dpkg", removal, "spoofwall")
		stillServes(t)
	}
	if !strings.Contains(read("/etc/nginx/nginx.conf"), "spoofwall") {
		t.Error("nginx no longer has the recipe, so this step has tested nothing")
	}
}

func stillServes(t *testing.T) {
	t.Helper()
	answers(t, newcomer, proxyPort, "200")
	run(t, "systemctl", "restart", "nginx")
	answers(t, newcomer, proxyPort, "200")
	answers(t, crawler, proxyPort, "200")
}
