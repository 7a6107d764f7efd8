package firewall

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"go4.org/netipx"
)

const (
	// batchSize keeps the three messages of a transaction within the default socket buffer.
	batchSize = 1000

	// A timeout under one kernel tick would mean "for ever".
	minTimeout = 100 * time.Millisecond
	maxTimeout = 10 * 365 * 24 * time.Hour
)

// kind is a shape of ban. Each has a hash set of its own, because adding to an
// interval set gets slower as it grows.
type kind int

const (
	ipv4 kind = iota
	ipv6
	ipv6Net
	kinds
)

// classify returns the set and the key under which a prefix is banned.
func classify(prefix netip.Prefix) (kind, netip.Addr, error) {
	addr := prefix.Masked().Addr().Unmap()
	switch {
	case prefix.IsSingleIP() && addr.Is4():
		return ipv4, addr, nil
	case prefix.IsSingleIP():
		return ipv6, addr, nil
	case prefix.Bits() == 64:
		return ipv6Net, addr, nil
	}
	return 0, addr, fmt.Errorf("%s is neither one address nor an IPv6 /64", prefix)
}

// marker is in every set of bans, so that one lookup shows whether the set was
// flushed. It is a multicast address, which no client can have.
func (k kind) marker() netip.Addr {
	if k == ipv4 {
		return netip.AddrFrom4([4]byte{224})
	}
	return netip.AddrFrom16([16]byte{0xff})
}

func newSet(name string, serial int, key nftables.SetDatatype) *nftables.Set {
	return &nftables.Set{Table: table, Name: fmt.Sprintf("%s_%d", name, serial), KeyType: key}
}

type banSets [kinds]*nftables.Set

// banSetNames are followed by a serial number.
var banSetNames = [kinds]string{ipv4: "banned_ipv4", ipv6: "banned_ipv6", ipv6Net: "banned_ipv6_nets"}

func newBanSets(serial int) banSets {
	sets := banSets{
		ipv4:    newSet(banSetNames[ipv4], serial, nftables.TypeIPAddr),
		ipv6:    newSet(banSetNames[ipv6], serial, nftables.TypeIP6Addr),
		ipv6Net: newSet(banSetNames[ipv6Net], serial, nftables.TypeIP6Addr),
	}
	for _, set := range sets {
		set.HasTimeout = true
	}
	return sets
}

func (sets banSets) create(c *nftables.Conn) error {
	for k := range kinds {
		marker := nftables.SetElement{Key: k.marker().AsSlice(), Comment: "marker, not a ban"}
		if err := c.AddSet(sets[k], []nftables.SetElement{marker}); err != nil {
			return err
		}
	}
	return nil
}

// writer sends any number of bans to the kernel, a batch at a time.
type writer struct {
	kernel  *kernel
	built   *built
	queue   func(*nftables.Conn, *nftables.Set, []nftables.SetElement) error
	lifts   bool
	pending [kinds]map[netip.Addr]time.Duration // a key deleted twice would fail its batch
}

func (w *writer) write(ban Ban) error {
	k, addr, err := classify(ban.Prefix)
	if err != nil {
		return err
	}
	if w.pending[k] == nil {
		w.pending[k] = map[netip.Addr]time.Duration{}
	}
	w.pending[k][addr] = min(max(ban.For, minTimeout), maxTimeout)
	if len(w.pending[k]) == batchSize {
		return w.flush()
	}
	return nil
}

func (w *writer) flush() error {
	for k := range kinds {
		if len(w.pending[k]) == 0 {
			continue
		}
		now := time.Now()
		elements := make([]nftables.SetElement, 0, len(w.pending[k]))
		for addr, timeout := range w.pending[k] {
			elements = append(elements, nftables.SetElement{Key: addr.AsSlice(), Timeout: timeout})
			if w.lifts {
				delete(w.built.roster, entry{k, addr})
			} else {
				w.built.roster.record(entry{k, addr}, now.Add(timeout))
			}
		}
		clear(w.pending[k])
		err := w.kernel.commit(func(c *nftables.Conn) error { return w.queue(c, w.built.bans[k], elements) })
		if err != nil {
			return err
		}
	}
	return nil
}

var queueAdd = (*nftables.Conn).SetAddElements

// queueLift adds before it deletes, because deleting an absent or expired
// element fails the whole transaction.
func queueLift(c *nftables.Conn, set *nftables.Set, elements []nftables.SetElement) error {
	keys := make([]nftables.SetElement, len(elements))
	for i, element := range elements {
		keys[i].Key = element.Key
	}
	if err := c.SetAddElements(set, keys); err != nil {
		return err
	}
	return c.SetDeleteElements(set, keys)
}

// queueRestart deletes before it adds, because adding an element again does not
// restart its clock.
func queueRestart(c *nftables.Conn, set *nftables.Set, elements []nftables.SetElement) error {
	if err := queueLift(c, set, elements); err != nil {
		return err
	}
	return c.SetAddElements(set, elements)
}

// fixedSet is a set whose elements never change.
type fixedSet struct {
	*nftables.Set
	// elements makes them anew, since keeping thousands would take megabytes.
	elements func() []nftables.SetElement
}

// scope is a Spec in the form of sets.
type scope struct {
	ports, protected4, protected6 fixedSet
}

func newScope(serial int, spec Spec) scope {
	s := scope{
		ports:      fixedSet{newSet("ports", serial, nftables.TypeInetService), spec.portElements},
		protected4: fixedSet{newSet("protected_ipv4", serial, nftables.TypeIPAddr), func() []nftables.SetElement { return spec.rangeElements(netip.Addr.Is4) }},
		protected6: fixedSet{newSet("protected_ipv6", serial, nftables.TypeIP6Addr), func() []nftables.SetElement { return spec.rangeElements(netip.Addr.Is6) }},
	}
	s.protected4.Interval, s.protected6.Interval = true, true
	return s
}

func (spec Spec) portElements() (elements []nftables.SetElement) {
	for _, port := range spec.Ports {
		elements = append(elements, nftables.SetElement{Key: binaryutil.BigEndian.PutUint16(port)})
	}
	return elements
}

func (spec Spec) rangeElements(inFamily func(netip.Addr) bool) (elements []nftables.SetElement) {
	if spec.Protected == nil {
		return nil
	}
	ranges := slices.DeleteFunc(spec.Protected.Ranges(), func(r netipx.IPRange) bool { return !inFamily(r.From()) })
	elements = make([]nftables.SetElement, 0, 2*len(ranges))
	for _, r := range ranges {
		elements = append(elements, nftables.SetElement{Key: r.From().AsSlice()})
		// A range that reaches the last address has no end element.
		if end := r.To().Next(); end.IsValid() {
			elements = append(elements, nftables.SetElement{Key: end.AsSlice(), IntervalEnd: true})
		}
	}
	return elements
}

func (s scope) sets() []fixedSet { return []fixedSet{s.ports, s.protected4, s.protected6} }

func (s fixedSet) create(k *kernel) error {
	if err := k.commit(func(c *nftables.Conn) error { return c.AddSet(s.Set, nil) }); err != nil {
		return err
	}
	for batch := range slices.Chunk(s.elements(), batchSize) {
		if err := k.commit(func(c *nftables.Conn) error { return c.SetAddElements(s.Set, batch) }); err != nil {
			return err
		}
	}
	return nil
}
