package ledger

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"time"

	"spoofwall/agent/ledger/state"
	"spoofwall/agent/policy"
	"spoofwall/agent/record"
)

// sharedKept is how long the note of a shared address outlasts its last crowd.
const sharedKept = 48 * time.Hour

// Evidence is what the daemon has learnt and saved about whom not to ban.
type Evidence struct {
	Proofs map[netip.Addr]policy.Proof
	Crowds []policy.Crowd
	// FlawedLogs are keyed by the log's name.
	FlawedLogs map[string]record.FlawedLog
	// Resolvers is the note ResolversNote, as its writer encoded it.
	Resolvers json.RawMessage
}

// ResolversNote names what has been learnt about the resolvers' ways.
const ResolversNote = "resolvers"

// ReadEvidence reads it from a state file, beside a running daemon or none.
// Of a damaged file it returns the good beginning, and an error.
func ReadEvidence(statePath string) (Evidence, error) {
	store, err := state.Read(statePath)
	if err != nil {
		return Evidence{}, err
	}
	defer store.Close()
	return evidenceIn(store), store.Damage
}

// evidenceIn moves the times along with the clock, since they are saved as if it had never been set.
func evidenceIn(s *state.Store) Evidence {
	shift, _ := s.Shifted()
	e := Evidence{Proofs: map[netip.Addr]policy.Proof{}, FlawedLogs: maps.Collect(s.Notes[record.FlawedLog](state.FlawedLog)),
		Resolvers: s.Get[json.RawMessage](state.Meta, ResolversNote)}
	for name, proof := range s.Notes[policy.Proof](state.Proof) {
		if addr, err := netip.ParseAddr(name); err == nil {
			proof.At = proof.At.Add(shift)
			e.Proofs[addr] = proof
		}
	}
	for name, hour := range s.Notes[record.Hour](state.Shared) {
		if addr, err := netip.ParseAddr(name); err == nil {
			e.Crowds = append(e.Crowds, policy.Crowd{Addr: addr, Hour: hour + hours(shift)})
		}
	}
	return e
}

// hours wraps around for a step back, and so does a sum with it.
func hours(d time.Duration) record.Hour { return record.Hour(d / time.Hour) }

// Teach gives the evidence to a gate's guards.
func (e Evidence) Teach(gate policy.Gate) {
	oldestFirst := slices.SortedFunc(maps.Keys(e.Proofs), func(a, b netip.Addr) int { return e.Proofs[a].At.Compare(e.Proofs[b].At) })
	for _, addr := range oldestFirst {
		gate.Proofs.Put(addr, e.Proofs[addr])
	}
	for _, crowd := range e.Crowds {
		gate.Traffic.Mark(crowd)
	}
}

// Prove guards an address from now on. The caller lifts any ban that covers it.
func (l *Ledger) Prove(addr netip.Addr, proof policy.Proof) {
	l.mu.Lock()
	defer l.mu.Unlock()
	proof.At = record.Stamp(l.readClock())
	if dropped := l.gate.Proofs.Put(addr, proof); dropped.IsValid() {
		l.state.Delete(state.Proof, dropped.String())
	}
	shift, _ := l.state.Shifted()
	proof.At = proof.At.Add(-shift)
	l.state.Put(state.Proof, addr.String(), proof)
	_ = l.flush() // A warning is up.
}

// ForgetProofs drops the proofs that have run out, and those that are void.
func (l *Ledger) ForgetProofs(void func(policy.Proof) bool) {
	for _, addr := range l.proofs.Addrs() {
		l.mu.Lock()
		if proof, protects := l.proofs.Within(record.Single(addr), l.readClock()); !protects || void(proof) {
			l.proofs.Delete(addr)
			l.state.Delete(state.Proof, addr.String())
		}
		l.mu.Unlock()
	}
}

// SaveCrowd keeps a shared address over a restart.
func (l *Ledger) SaveCrowd(crowd policy.Crowd) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state.Count(state.Shared) < policy.MaxShared {
		shift, _ := l.state.Shifted()
		l.state.Put(state.Shared, crowd.Addr.String(), crowd.Hour-hours(shift))
	}
}

func (l *Ledger) forgetCrowds() {
	now, shift := l.Now()
	oldest := record.HourOf(now.Add(-sharedKept).Unix())
	for name := range l.state.Names(state.Shared, &l.mu) {
		l.mu.Lock()
		if l.state.Get[record.Hour](state.Shared, name)+hours(shift) <= oldest {
			l.state.Delete(state.Shared, name)
		}
		l.mu.Unlock()
	}
}
