package policy

import (
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"spoofwall/agent/record"
)

const (
	// ProofStands is how long a proof is used before it is checked again.
	ProofStands = 24 * time.Hour
	// ProofProtects is how long it keeps its address from being banned.
	ProofProtects = 7 * 24 * time.Hour
	// MaxProofs is how many are kept. The oldest gives way.
	MaxProofs = 200_000
)

// Proof is the fact that an address once belonged to some operator.
type Proof struct {
	At     time.Time `json:"at"`
	Detail string    `json:"detail"`
	// Names and Resolver are empty if a list gave the proof.
	Names    []string       `json:"names,omitempty"`
	Resolver netip.AddrPort `json:"resolver,omitzero"`
}

// Proofs are the addresses that have been proven. The zero value is empty. It
// is safe for concurrent use.
type Proofs struct {
	mu        sync.RWMutex
	byAddr    *simplelru.LRU[netip.Addr, Proof]
	byNetwork map[netip.Prefix]map[netip.Addr]struct{}
	// shift is how far the clock has been set. Proofs are kept as if it never had been.
	shift time.Duration
	// changes counts the calls of Put and Delete.
	changes uint64
}

// Put adds or renews a proof. It returns the address whose proof gave way, if any.
func (p *Proofs) Put(addr netip.Addr, proof Proof) (dropped netip.Addr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byAddr == nil {
		p.byAddr, _ = simplelru.NewLRU(MaxProofs, p.unindex)
		p.byNetwork = map[netip.Prefix]map[netip.Addr]struct{}{}
	}
	if p.byAddr.Len() == MaxProofs && !p.byAddr.Contains(addr) {
		dropped, _, _ = p.byAddr.RemoveOldest()
	}
	if network, ok := record.Network(addr); ok {
		if p.byNetwork[network] == nil {
			p.byNetwork[network] = map[netip.Addr]struct{}{}
		}
		p.byNetwork[network][addr] = struct{}{}
	}
	proof.At = proof.At.Add(-p.shift)
	p.byAddr.Add(addr, proof)
	p.changes++
	return dropped
}

func (p *Proofs) unindex(addr netip.Addr, _ Proof) {
	network, _ := record.Network(addr)
	delete(p.byNetwork[network], addr)
	if len(p.byNetwork[network]) == 0 {
		delete(p.byNetwork, network)
	}
}

// Delete forgets a proof.
func (p *Proofs) Delete(addr netip.Addr) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byAddr != nil {
		p.byAddr.Remove(addr)
	}
	p.changes++
}

// Changes returns a number that grows whenever a proof is added, renewed or forgotten.
func (p *Proofs) Changes() uint64 {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.changes
}

// Shift moves every proof along with a step of the clock.
func (p *Proofs) Shift(by time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.shift += by
}

// Within returns a proof that still protects an address in the target.
func (p *Proofs) Within(target netip.Prefix, now time.Time) (Proof, bool) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if target.IsSingleIP() {
		return p.protecting(target.Addr(), now)
	}
	for addr := range p.byNetwork[target] {
		if proof, ok := p.protecting(addr, now); ok {
			return proof, true
		}
	}
	return Proof{}, false
}

func (p *Proofs) protecting(addr netip.Addr, now time.Time) (Proof, bool) {
	if p.byAddr == nil {
		return Proof{}, false
	}
	proof, ok := p.byAddr.Peek(addr)
	if !ok || now.Sub(proof.At)-p.shift >= ProofProtects {
		return Proof{}, false
	}
	proof.At = proof.At.Add(p.shift)
	return proof, true
}

// Addrs returns every address that has a proof, expired ones too.
func (p *Proofs) Addrs() []netip.Addr {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if p.byAddr == nil {
		return nil
	}
	return p.byAddr.Keys()
}
