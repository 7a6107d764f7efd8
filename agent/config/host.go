package config

import (
	"net"
	"net/netip"
	"slices"
)

// HostAddrs returns the host's addresses, sorted.
func HostAddrs() ([]netip.Addr, error) {
	found, err := net.InterfaceAddrs()
	var addrs []netip.Addr
	for _, a := range found {
		if p, err := netip.ParsePrefix(a.String()); err == nil {
			addrs = append(addrs, p.Addr())
		}
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return addrs, err
}
