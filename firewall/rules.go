package firewall

import (
	"net"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// rules returns, for each chain, one rule for each kind of ban and each protocol.
func (b *built) rules() (rules []*nftables.Rule) {
	for _, c := range b.chains {
		rule := b.localRule
		if c == dnatChain {
			rule = b.dnatRule
		}
		for k := range kinds {
			for _, protocol := range []byte{unix.IPPROTO_TCP, unix.IPPROTO_UDP} {
				rules = append(rules, &nftables.Rule{Table: table, Chain: c, Exprs: rule(k, protocol)})
			}
		}
	}
	return rules
}

// localRule is, for example,
//
//	tcp dport @ports_1 ip saddr @banned_ipv4_1 ip saddr != @protected_ipv4_1
//	fib daddr type local counter name "dropped" drop
func (b *built) localRule(k kind, protocol byte) []expr.Any {
	return slices.Concat(isProtocol(protocol), []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
		&expr.Lookup{SourceRegister: 1, SetName: b.scope.ports.Name},
	}, b.isBanned(k), []expr.Any{
		// Prerouting also sees traffic that this host only routes.
		&expr.Fib{Register: 1, FlagDADDR: true, ResultADDRTYPE: true},
		&expr.Cmp{Register: 1, Data: binaryutil.NativeEndian.PutUint32(unix.RTN_LOCAL)},
	}, countAndDrop)
}

func isProtocol(protocol byte) []expr.Any {
	return []expr.Any{
		&expr.Meta{Register: 1, Key: expr.MetaKeyL4PROTO},
		&expr.Cmp{Register: 1, Data: []byte{protocol}},
	}
}

// isBanned matches a source that has a ban of one kind and is not protected.
func (b *built) isBanned(k kind) []expr.Any {
	family, protected := byte(unix.NFPROTO_IPV6), b.scope.protected6
	source := &expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: 8, Len: 16}
	if k == ipv4 {
		family, protected = unix.NFPROTO_IPV4, b.scope.protected4
		source.Offset, source.Len = 12, 4
	}
	match := []expr.Any{
		&expr.Meta{Register: 1, Key: expr.MetaKeyNFPROTO},
		&expr.Cmp{Register: 1, Data: []byte{family}},
		source,
	}
	if k == ipv6Net {
		match = append(match, &expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 16, Mask: net.CIDRMask(64, 128), Xor: make([]byte, 16)})
	}
	return append(match,
		&expr.Lookup{SourceRegister: 1, SetName: b.bans[k].Name},
		source,
		&expr.Lookup{SourceRegister: 1, SetName: protected.Name, Invert: true})
}

var countAndDrop = []expr.Any{
	&expr.Objref{Type: unix.NFT_OBJECT_COUNTER, Name: counter.Name},
	&expr.Verdict{Kind: expr.VerdictDrop},
}
