package setup

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"spoofwall/agent/config"
	"spoofwall/agent/setup/recipe"
)

// Values are those for this machine's recipes. They look for bans if some server needs that.
func Values(m Machine) recipe.Values {
	values := m.configuredValues()
	for _, view := range m.Config.Survey(nil, true).Servers {
		s, _ := new(Plan).newServer(view.Server) // What can be read of it has to do.
		values.LooksForBans = values.LooksForBans || s.escapesKernel(m.Config)
	}
	return values
}

// configuredValues are those that follow with no look at the servers.
func (m Machine) configuredValues() recipe.Values {
	values := recipe.For(m.Config)
	values.Program = m.Program
	return values
}

// escapesKernel reports whether a client that the kernel drops could still reach
// the server: through a proxy that names it, or on a port that bans do not cover.
func (s *server) escapesKernel(cfg *config.Config) bool {
	for d := range walk(s.tree) {
		if d.Name != "listen" {
			continue
		}
		if port, public := listensOn(d.Arg(0)); public && !slices.Contains(cfg.PortNumbers(), port) {
			return true
		}
	}
	return s.realIPSetting() != nil
}

// listensOn reads the address of a listen directive: a port, a host, or both.
func listensOn(address string) (port uint16, public bool) {
	colon := strings.LastIndexByte(address, ':')
	host := address[:max(colon, 0)]
	number, err := strconv.ParseUint(address[colon+1:], 10, 16)
	if err != nil {
		host, number = address, 80
	}
	addr, _ := netip.ParseAddr(strings.Trim(host, "[]")) // A name is no loopback address.
	return uint16(number), !addr.IsLoopback() && host != "localhost" && !strings.HasPrefix(host, "unix:")
}
