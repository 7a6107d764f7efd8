package verify

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/miekg/dns"
	"golang.org/x/net/publicsuffix"
	"gopkg.in/yaml.v3"

	"spoofwall/agent/record"
	"spoofwall/configs"
	"spoofwall/rules"
)

// witness is a name that certainly has a record of some type.
type witness struct {
	label string // the address or host name, for messages
	zone  string // the reverse zone or registered domain that it speaks for
	name  string
	qtype uint16
}

func addressWitness(addr netip.Addr) witness {
	return witness{addr.String(), reverseZone(addr), reverseName(addr), dns.TypePTR}
}

func hostWitness(host string) witness {
	return witness{host, domainOf(host), dns.Fqdn(host), dns.TypeA}
}

// generalWitnesses is configs/witnesses.yaml.
type generalWitnesses struct {
	Addresses []netip.Addr
	Hosts     []string
	Pool      []netip.Prefix
}

var general = sync.OnceValue(func() (g generalWitnesses) {
	if err := yaml.Unmarshal(configs.Witnesses, &g); err != nil {
		panic(err) // The file is part of the binary.
	}
	return g
})

// fromPool picks an address that a cache is unlikely to hold.
func (g generalWitnesses) fromPool() witness {
	network := g.Pool[rand.IntN(len(g.Pool))]
	addr := network.Addr()
	for range rand.IntN(1 << (addr.BitLen() - network.Bits())) {
		addr = addr.Next()
	}
	return addressWitness(addr)
}

// witnessesOf returns the witnesses of each zone in which a denial could make
// one of the operator's robots look like an impostor.
func witnessesOf(rule *rules.Rule) map[string][]witness {
	byZone := map[string][]witness{}
	add := func(w witness) {
		if !slices.Contains(byZone[w.zone], w) {
			byZone[w.zone] = append(byZone[w.zone], w)
		}
	}
	for _, addr := range general().Addresses {
		add(addressWitness(addr))
	}
	for _, class := range rule.Classes {
		for _, mask := range class.Hosts {
			for _, host := range general().Hosts {
				add(hostWitness(strings.TrimPrefix(host+"."+domainOf(mask.Domain()), "@.")))
			}
		}
	}
	for _, host := range rule.Witnesses {
		add(hostWitness(host.Domain()))
	}
	return byZone
}

// domainOf returns the registered domain of a name that fits a host mask.
func domainOf(name string) string {
	domain, _ := publicsuffix.EffectiveTLDPlusOne(strings.ToLower(name)) // No mask fits a bare suffix.
	return domain
}

const (
	reverse4 = "in-addr.arpa"
	reverse6 = "ip6.arpa"
)

func reverseZone(addr netip.Addr) string {
	if record.Untranslated(addr).Is4() {
		return reverse4
	}
	return reverse6
}

func reverseName(addr netip.Addr) string {
	name, _ := dns.ReverseAddr(record.Untranslated(addr).String()) // A netip.Addr always has one.
	return name
}
