package policy

import (
	"iter"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"spoofwall/agent/record"
)

const (
	// ProofStands is how long a proof is used before it is checked again.
	ProofStands = 24 * time.Hour
	// ProofProtects is how long it keeps its address from being banned.
	ProofProtects = 7 * 24 * time.Hour
)

// Proof is the fact that an address once belonged to some operator.
type Proof struct {
	At     time.Time `json:"at"`
	Detail string    `json:"detail"`
	// Names and Resolver are empty if a list gave the proof.
	Names    []string       `json:"names,omitempty"`
	Resolver netip.AddrPort `json:"resolver,omitzero"`
}

// Proofs are the addresses that have been proven. Only an operator can add to
// them, so they need no bound. The zero value is empty. It is safe for
// concurrent use.
type Proofs struct {
	mu        sync.RWMutex
	byAddr    map[netip.Addr]Proof
	byNetwork map[netip.Prefix][]netip.Addr
}

// Put adds or renews a proof.
func (p *Proofs) Put(addr netip.Addr, proof Proof) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byAddr == nil {
		p.byAddr, p.byNetwork = map[netip.Addr]Proof{}, map[netip.Prefix][]netip.Addr{}
	}
	if _, known := p.byAddr[addr]; !known {
		if network, ok := record.Network(addr); ok {
			p.byNetwork[network] = append(p.byNetwork[network], addr)
		}
	}
	p.byAddr[addr] = proof
}

// Delete forgets a proof.
func (p *Proofs) Delete(addr netip.Addr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.byAddr, addr)
	network, _ := record.Network(addr)
	if rest := slices.DeleteFunc(p.byNetwork[network], func(a netip.Addr) bool { return a == addr }); len(rest) > 0 {
		p.byNetwork[network] = rest
	} else {
		delete(p.byNetwork, network)
	}
}

// Within returns a proof that still protects an address in the target.
func (p *Proofs) Within(target netip.Prefix, now time.Time) (Proof, bool) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	addrs := []netip.Addr{target.Addr()}
	if !target.IsSingleIP() {
		addrs = p.byNetwork[target]
	}
	for _, addr := range addrs {
		if proof, ok := p.byAddr[addr]; ok && now.Sub(proof.At) < ProofProtects {
			return proof, true
		}
	}
	return Proof{}, false
}

// All yields every proof, expired ones too.
func (p *Proofs) All() iter.Seq2[netip.Addr, Proof] {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return maps.All(maps.Clone(p.byAddr))
}
