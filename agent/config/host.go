package config

import (
	"net"
	"net/netip"
	"slices"
)

// OwnAddrs returns the host's addresses, sorted.
func OwnAddrs() ([]netip.Addr, error) {
	found, err := net.InterfaceAddrs()
	var own []netip.Addr
	for _, a := range found {
		if p, err := netip.ParsePrefix(a.String()); err == nil {
			own = append(own, p.Addr())
		}
	}
	slices.SortFunc(own, netip.Addr.Compare)
	return own, err
}
