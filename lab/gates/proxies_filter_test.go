package gates

import (
	"strings"
	"testing"

	"spoofwall/lab/rig"
)

var proxyServers = map[string]webServer{"haproxy": haproxy{}, "caddy": caddy{"caddy"}, "caddy-current": caddy{"caddy-current"}, "traefik": traefik{}}

// eachProxyRecipe runs a test on each server's recipe with ban files, and on the one without.
func eachProxyRecipe(t *testing.T, test func(*testing.T, webServer, layout)) {
	t.Parallel()
	for name, server := range proxyServers {
		for bans, kernel := range map[string]bool{"ban files": false, "the kernel": true} {
			t.Run(name+"/"+bans, func(t *testing.T) {
				t.Parallel()
				test(t, server, layout{kernel: kernel})
			})
		}
	}
}

// The filters are tuned for speed, and must still ask about every claim and about nothing else.
func TestProxyFilters(t *testing.T) {
	eachProxyRecipe(t, func(t *testing.T, server webServer, l layout) {
		m := newMachine(t, server, l)
		m.expect(200, client{visitor.addr, rig.Browser + " DuckDuckGo/5 YaBrowser/24 ya-cc/bots"}, client{visitor.addr, ""})
		if asked := m.daemon.Status().Gate.Allowed; asked > 0 {
			t.Errorf("the gate was asked about %d visitors", asked)
		}
		for i, agent := range []string{
			strings.ToLower(rig.Googlebot), strings.ToUpper(rig.Googlebot), "gOoGlEbOt/2.1", "yAnDeXbOt/3.0",
			"YaDirectFetcher/1.0", "Mozilla/5.0 (compatible; Robot/1.0; +https://YA.cc/bots)",
		} {
			m.expect(403, client{impostor(i).addr, agent})
		}
	})
}

// noNeedles gives a server the recipe of a host whose rules ban nobody.
type noNeedles struct{ webServer }

func (s noNeedles) start(m *machine) {
	m.values.Needles = nil
	s.webServer.start(m)
}

func TestProxyFiltersWithNoNeedles(t *testing.T) {
	eachProxyRecipe(t, func(t *testing.T, server webServer, l layout) {
		newMachine(t, noNeedles{server}, l).expect(200, visitor, impostor(0))
	})
}
