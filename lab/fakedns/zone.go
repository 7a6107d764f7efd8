// Package fakedns stands in for a recursive resolver. It answers from records
// that a test puts in, in the shapes unbound uses, and misbehaves on demand.
package fakedns

import (
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"
)

// Zone is everything the resolver knows. It is safe for concurrent use, and
// may be changed while it is served. Names need no trailing dot.
type Zone struct {
	mu      sync.Mutex
	nodes   map[string]node         // by canonical name
	faults  map[string]Fault        // by canonical suffix
	cache   map[dns.Question]cached // nil unless Cache was called
	maxTTL  time.Duration
	delay   time.Duration
	asked   map[string]int // by canonical name
	queries int
	active  int
	peak    int
}

// node holds the records of one name.
type node struct {
	cname string
	ptrs  []string
	addrs []netip.Addr
}

// New returns a resolver for which no name exists.
func New() *Zone {
	return &Zone{nodes: map[string]node{}, faults: map[string]Fault{}, asked: map[string]int{}}
}

// ReverseName returns the name that holds the PTR records of addr.
func ReverseName(addr netip.Addr) string {
	name, err := dns.ReverseAddr(addr.WithZone("").String())
	if err != nil {
		panic(err) // Only the zero address has no reverse name.
	}
	return name
}

// Host makes name the only PTR name of addr, and adds addr to the addresses of name.
func (z *Zone) Host(addr netip.Addr, name string) {
	z.mu.Lock()
	defer z.mu.Unlock()
	key := dns.CanonicalName(name)
	if addrs := z.nodes[key].addrs; !slices.Contains(addrs, addr) {
		z.nodes[key] = node{addrs: append(addrs, addr)}
	}
	z.nodes[ReverseName(addr)] = node{ptrs: []string{name}}
}

// PTR replaces the PTR names of addr. With none, the answer is NODATA.
func (z *Zone) PTR(addr netip.Addr, names ...string) {
	z.PTRAt(ReverseName(addr), names...)
}

// PTRAt is PTR for any owner, such as the target of an RFC 2317 CNAME.
func (z *Zone) PTRAt(owner string, names ...string) {
	z.set(owner, node{ptrs: slices.Clone(names)})
}

// Forward replaces the addresses of name. With none, the answer is NODATA.
func (z *Zone) Forward(name string, addrs ...netip.Addr) {
	z.set(name, node{addrs: slices.Clone(addrs)})
}

// CNAME makes from an alias of to.
func (z *Zone) CNAME(from, to string) {
	z.set(from, node{cname: dns.Fqdn(to)})
}

func (z *Zone) set(name string, n node) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.nodes[dns.CanonicalName(name)] = n
}

// Forget removes the PTR names of addr, and removes addr from those names.
func (z *Zone) Forget(addr netip.Addr) {
	z.mu.Lock()
	defer z.mu.Unlock()
	reverse := ReverseName(addr)
	for _, name := range z.nodes[reverse].ptrs {
		key := dns.CanonicalName(name)
		n := z.nodes[key]
		switch i := slices.Index(n.addrs, addr); {
		case i < 0:
		case len(n.addrs) == 1:
			delete(z.nodes, key)
		default:
			z.nodes[key] = node{addrs: slices.Delete(n.addrs, i, i+1)}
		}
	}
	delete(z.nodes, reverse)
}

// Canaries adds the records of the canaries in the shipped rules. These real
// addresses are only ever the content of an answer.
func (z *Zone) Canaries() {
	for pattern, addrs := range map[string][]string{
		"crawl-*.googlebot.com":   {"66.249.66.1", "66.249.68.32"},
		"*.spider.yandex.com":     {"5.255.231.176", "87.250.224.83", "213.180.203.140"},
		"msnbot-*.search.msn.com": {"207.46.13.218", "52.167.144.84"},
		"*.applebot.apple.com":    {"17.58.101.179"},
	} {
		for _, addr := range addrs {
			z.Host(netip.MustParseAddr(addr), strings.Replace(pattern, "*", strings.ReplaceAll(addr, ".", "-"), 1))
		}
	}
}

// Witnesses adds names that every resolver on the internet knows, and a closed
// network's does not. They too are only ever the content of an answer.
func (z *Zone) Witnesses() {
	for addr, name := range map[string]string{
		"8.8.8.8": "dns.google", "2001:4860:4860::8888": "dns.google",
		"1.1.1.1": "one.one.one.one", "2606:4700:4700::1111": "one.one.one.one",
	} {
		z.Host(netip.MustParseAddr(addr), name)
	}
	for _, name := range []string{"google.com", "www.google.com", "www.googlebot.com", "lh3.googleusercontent.com",
		"yandex.ru", "yandex.com", "www.yandex.com", "avatars.mds.yandex.net", "www.msn.com", "www.apple.com"} {
		z.Forward(name, netip.MustParseAddr("198.51.100.80"))
	}
}

// Fail sets the fault for every name that has no narrower one.
func (z *Zone) Fail(fault Fault) { z.FailZone(".", fault) }

// FailAddr sets the fault for the reverse name of addr.
func (z *Zone) FailAddr(addr netip.Addr, fault Fault) { z.FailZone(ReverseName(addr), fault) }

// FailZone sets the fault for suffix and the names under it. The longest
// suffix wins. None removes the fault that was set for this suffix.
func (z *Zone) FailZone(suffix string, fault Fault) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.faults[dns.CanonicalName(suffix)] = fault
}

// Delay makes Serve hold every reply back for d. Answer never waits.
func (z *Zone) Delay(d time.Duration) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.delay = d
}

// Queries counts all questions so far, answered or not.
func (z *Zone) Queries() int {
	z.mu.Lock()
	defer z.mu.Unlock()
	return z.queries
}

// QueriesFor counts the questions about the reverse name of addr.
func (z *Zone) QueriesFor(addr netip.Addr) int {
	z.mu.Lock()
	defer z.mu.Unlock()
	return z.asked[ReverseName(addr)]
}

// PeakConcurrent returns the most queries that Serve has held at one time.
// It means little without a Delay.
func (z *Zone) PeakConcurrent() int {
	z.mu.Lock()
	defer z.mu.Unlock()
	return z.peak
}
