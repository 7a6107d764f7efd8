package firewall

import (
	"bytes"
	"encoding/binary"
	"net"
	"net/netip"

	"github.com/google/nftables/expr"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// packet is the first one of a TCP connection to a port, from any source of a family.
type packet struct {
	family byte
	port   uint16
}

const flagSYN = 0x02

// field is what a rule has loaded into a register. The zero value is unknown.
type field struct {
	// known are its bytes, if they are the same for every source.
	known []byte
	// source is set if it is the source address, or the start of that.
	source sourceBits
	// loopback is set if it names the interface. It is the value that lo would have.
	loopback []byte
}

// sourceBits says how much of the source address a field holds.
type sourceBits struct {
	addrLen, keyLen int // in bytes
	prefix          int // in bits; the rest of the key is masked out
}

func (b sourceBits) is4() bool { return b.addrLen == net.IPv4len }

// key returns the field's value for an address.
func (b sourceBits) key(addr netip.Addr) []byte {
	return netip.PrefixFrom(addr, b.prefix).Masked().Addr().AsSlice()[:b.keyLen]
}

// addresses returns the sources for which the field lies in a span.
func (b sourceBits) addresses(s span) netipx.IPRange {
	network := func(key []byte) netip.Prefix {
		padded := make([]byte, b.addrLen)
		copy(padded, key)
		addr, _ := netip.AddrFromSlice(padded)
		return netip.PrefixFrom(addr, b.prefix)
	}
	return netipx.IPRangeFrom(network(s.first).Addr(), netipx.PrefixLastIP(network(s.last)))
}

// layout gives the places of the protocol and the source in the network header.
func (p packet) layout() (protocolAt, sourceAt, addrLen int) {
	if p.family == unix.NFPROTO_IPV4 {
		return 9, 12, net.IPv4len
	}
	return 6, 8, net.IPv6len
}

func (p packet) everySource() *netipx.IPSet {
	_, _, addrLen := p.layout()
	return setOfRanges(sourceBits{addrLen: addrLen}.addresses(span{}))
}

func (p packet) payload(base uint64, offset, length int) field {
	const portAt, flagsAt = 2, 13 // in the TCP header
	protocolAt, sourceAt, addrLen := p.layout()
	network, transport := base == unix.NFT_PAYLOAD_NETWORK_HEADER, base == unix.NFT_PAYLOAD_TRANSPORT_HEADER
	switch {
	case network && offset == sourceAt && length <= addrLen:
		return field{source: sourceBits{addrLen, length, 8 * length}}
	case network && offset == protocolAt && length == 1:
		return field{known: []byte{unix.IPPROTO_TCP}}
	case transport && offset == portAt && length == 2:
		return field{known: binary.BigEndian.AppendUint16(nil, p.port)}
	case transport && offset == flagsAt && length == 1:
		return field{known: []byte{flagSYN}}
	}
	return field{}
}

func (p packet) meta(key uint64) field {
	switch key {
	case unix.NFT_META_NFPROTO:
		return field{known: []byte{p.family}}
	case unix.NFT_META_L4PROTO:
		return field{known: []byte{unix.IPPROTO_TCP}}
	case unix.NFT_META_PROTOCOL:
		etherTypes := map[byte]uint16{unix.NFPROTO_IPV4: unix.ETH_P_IP, unix.NFPROTO_IPV6: unix.ETH_P_IPV6}
		return field{known: binary.BigEndian.AppendUint16(nil, etherTypes[p.family])}
	case unix.NFT_META_IIF:
		return field{loopback: binary.NativeEndian.AppendUint32(nil, 1)}
	case unix.NFT_META_IIFNAME:
		return field{loopback: append([]byte("lo"), make([]byte, unix.IFNAMSIZ-len("lo"))...)}
	}
	return field{}
}

func (p packet) conntrack(key uint64) field {
	if key == unix.NFT_CT_STATE {
		return field{known: binary.NativeEndian.AppendUint32(nil, expr.CtStateBitNEW)}
	}
	return field{}
}

// masked returns (f & mask) ^ xor.
func (f field) masked(mask, xor []byte) field {
	prefix, size := net.IPMask(mask).Size()
	switch {
	case len(mask) == 0 || len(mask) != len(xor):
	case len(f.known) == len(mask):
		result := make([]byte, len(mask))
		for i := range result {
			result[i] = f.known[i]&mask[i] ^ xor[i]
		}
		return field{known: result}
	case size == 8*f.source.keyLen && size > 0 && bytes.Equal(xor, make([]byte, len(xor))):
		f.source.prefix = min(f.source.prefix, prefix)
		return f
	}
	return field{}
}
