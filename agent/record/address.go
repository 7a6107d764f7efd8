package record

import (
	"net/netip"

	"go4.org/netipx"
)

// translated is IPv6 space where one /64 stands for many unrelated IPv4
// clients: NAT64 and Teredo.
var translated = []netip.Prefix{netip.MustParsePrefix("64:ff9b::/32"), netip.MustParsePrefix("2001::/32")}

// Network returns the /64 that a ban on an address may widen to, if any.
func Network(addr netip.Addr) (netip.Prefix, bool) {
	if !addr.Is6() || translated[0].Contains(addr) || translated[1].Contains(addr) {
		return netip.Prefix{}, false
	}
	return netip.PrefixFrom(addr, 64).Masked(), true
}

// Single returns an address as a prefix of its own.
func Single(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

// Special is the space that no client on the internet can have: unspecified,
// private, CGNAT, loopback, link-local, multicast and reserved.
var Special = setOf("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16",
	"172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16", "224.0.0.0/3", "::/96", "fc00::/7", "fe80::/9", "ff00::/8")

var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// Untranslated returns the public IPv4 address that an address with NAT64's
// well-known prefix stands for, and any other address as it is.
func Untranslated(addr netip.Addr) netip.Addr {
	raw := addr.As16()
	if v4 := netip.AddrFrom4([4]byte(raw[12:])); nat64.Contains(addr) && !Special.Contains(v4) {
		return v4
	}
	return addr
}

func setOf(prefixes ...string) *netipx.IPSet {
	var b netipx.IPSetBuilder
	for _, text := range prefixes {
		b.AddPrefix(netip.MustParsePrefix(text))
	}
	set, _ := b.IPSet() // Only invalid prefixes fail.
	return set
}
