package nspawn

import (
	"net/netip"
	"strings"
	"testing"

	"spoofwall/agent/serve/control"
	"spoofwall/lab/fakedns"
	"spoofwall/lab/rig"
)

const (
	server   = "203.0.113.1"
	crawler  = "203.0.113.2"
	impostor = "203.0.113.3"
	// newcomer is an impostor that only the gate meets.
	newcomer = "203.0.113.6"
	// These two are banned by hand.
	scraper, lateScraper = "203.0.113.4", "203.0.113.5"

	configFile = "/etc/spoofwall/spoofwall.yaml"
	banLog     = "/var/log/spoofwall/bans.jsonl"
	denyFile   = "/var/lib/spoofwall/deny.conf"
	accessLog  = "/var/log/nginx/access.log"

	// noAnswer is what curl gives for the status when there is none.
	noAnswer = "000"
)

// setUpNetwork gives the container a resolver, and a client in a nested namespace.
func setUpNetwork(t *testing.T) {
	zone := fakedns.New()
	zone.Canaries()
	zone.Host(netip.MustParseAddr(crawler), "crawl-203-0-113-2.googlebot.com")
	_, stop, err := fakedns.ListenAt(zone, netip.MustParseAddrPort("127.0.0.1:53"))
	must(t, err)
	t.Cleanup(stop)
	write(t, "/etc/resolv.conf", "nameserver 127.0.0.1\n")

	run(t, "ip", "netns", "add", "client")
	run(t, "ip", "link", "add", "eth0", "up", "type", "veth", "peer", "name", "eth0", "netns", "client")
	run(t, "ip", "address", "add", server+"/28", "dev", "eth0")
	run(t, "ip", "-n", "client", "link", "set", "eth0", "up")
	for _, addr := range []string{crawler, impostor, newcomer, scraper, lateScraper} {
		run(t, "ip", "-n", "client", "address", "add", addr+"/28", "dev", "eth0")
	}
}

// get asks for a page as Googlebot, and returns the status.
func get(from, port, patience string) string {
	status, _ := try("ip", "netns", "exec", "client", "curl", "--silent", "--output", "/dev/null", "--write-out", "%{http_code}",
		"--connect-timeout", patience, "--max-time", "10", "--interface", from, "--user-agent", rig.Googlebot, "http://"+server+":"+port)
	return status
}

func until(t *testing.T, what string, condition func() bool) {
	t.Helper()
	if !rig.Until(condition) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

func answers(t *testing.T, from, port, status string) {
	t.Helper()
	until(t, from+" gets "+status+" on port "+port, func() bool { return get(from, port, "0.5") == status })
}

// protected waits until the impostor is dropped while the crawler is served.
func protected(t *testing.T) {
	t.Helper()
	answers(t, impostor, "80", noAnswer)
	answers(t, crawler, "80", "200")
	contains(t, run(t, "nft", "list", "table", "inet", "spoofwall"), impostor)
}

// neverServed has the impostor knock all through an action.
func neverServed(t *testing.T, action func()) {
	t.Helper()
	before := strings.Count(read(accessLog), impostor+" ")
	done, knocked := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(knocked)
		for range 5000 {
			select {
			case <-done:
				return
			default:
				get(impostor, "80", "0.02")
			}
		}
	}()
	func() {
		defer close(done)
		action()
	}()
	<-knocked
	protected(t)
	if n := strings.Count(read(accessLog), impostor+" ") - before; n > 0 {
		t.Fatalf("the impostor was served %d times", n)
	}
}

func property(t *testing.T, unit, name string) string {
	t.Helper()
	return run(t, "systemctl", "show", "--value", "--property", name, unit)
}

// journal returns the messages of the service that match the filters.
func journal(t *testing.T, filters ...string) string {
	t.Helper()
	run(t, "journalctl", "--sync")
	return run(t, append([]string{"journalctl", "--unit=spoofwall", "--output=cat"}, filters...)...)
}

func status(t *testing.T) control.Status {
	t.Helper()
	s, err := control.Client{Path: "/run/spoofwall/control.sock"}.Status(t.Context())
	must(t, err)
	return s
}

// configure replaces the configuration, and reloads or restarts the service.
func configure(t *testing.T, verb, text string) {
	t.Helper()
	write(t, configFile, text)
	run(t, "systemctl", verb, "spoofwall")
}

func banned(t *testing.T, addr string) {
	t.Helper()
	until(t, addr+" is banned", func() bool { return strings.Contains(run(t, "spoofwall", "bans"), addr+" ") })
}

func deb(t *testing.T, version string) string { return only(t, shared+"/spoofwall_"+version+"-*.deb") }

func noTable(t *testing.T) {
	t.Helper()
	if tables := run(t, "nft", "list", "tables"); strings.Contains(tables, "spoofwall") {
		t.Fatalf("the table is still there:\n%s", tables)
	}
	answers(t, impostor, "80", "200")
}
