package policy

import (
	"math/rand/v2"
	"net/netip"
	"reflect"
	"testing"
	"time"

	"go4.org/netipx"

	"spoofwall/agent/record"
)

// The plain way finds every site's leader and asks every guard, for each claim.
func TestLearnClaimsAgreesWithThePlainWay(t *testing.T) {
	random, now := rand.New(rand.NewPCG(1, 1)), time.Unix(1_800_000_000, 0)
	addr := func() netip.Addr {
		return netip.AddrFrom4([4]byte{198, 18, byte(random.IntN(3)), byte(random.IntN(3))})
	}
	sites := []*record.Site{{Name: "a", Group: "a"}, {Name: "b", Group: "b"}}
	gate, plain := Gate{Proofs: new(Proofs), Traffic: NewTraffic()}, NewTraffic()
	gate.Proofs.Put(addr(), Proof{At: now})
	hour, busiest, led := record.HourOf(now.Unix())-5000, addr(), 0
	for round := range 3000 {
		if round%50 == 0 {
			listed := []netipx.IPRange{netipx.RangeOfPrefix(record.Single(addr()))}
			gate.Ranges, busiest = NewRanges([]Listing{{Guard{Reason: record.CDN}, listed}}), addr()
		}
		hour += record.Hour(random.IntN(30) * (random.IntN(10) / 9))
		var batch record.Batch
		for range random.IntN(40) {
			s := record.Sighting{Addr: addr(), Site: sites[random.IntN(2)], Hour: hour - record.Hour(random.IntN(2)), Requests: 1}
			if random.IntN(5) > 0 {
				s.Addr, s.Requests = busiest, uint32(1+random.IntN(4))
			}
			batch.Sightings = append(batch.Sightings, s)
		}
		gate.Traffic.Learn(batch.Sightings)
		plain.Learn(batch.Sightings)
		for i := range random.IntN(4) {
			hit := record.Hit{Addr: addr(), Site: sites[random.IntN(2)], Unix: int64(hour) * 3600}
			batch.Hits, batch.FirstHits = append(batch.Hits, hit), append(batch.FirstHits, i)
			plain.sites.findLeaders()
			plain.Claimed(hit.Site, gate.Guard(record.Single(hit.Addr), false, now), Relayed{Addr: hit.Addr, Hour: min(hour, record.HourOf(now.Unix()))})
		}
		gate.LearnClaims(&batch, now)
		gate.Traffic.sites.findLeaders()
		plain.sites.findLeaders()
		if !reflect.DeepEqual(gate.Traffic.sites.byGroup, plain.sites.byGroup) {
			t.Fatalf("the sites differ after round %d", round)
		}
		for _, s := range plain.sites.byGroup {
			if want := s.recent(leaderNeeds).leader(); s.leader != want {
				t.Fatalf("after round %d the leader is %v, want %v", round, s.leader, want)
			}
		}
		if a := plain.sites.byGroup["a"]; a != nil && a.leader.IsValid() && a.leader == a.claimant {
			led++
		}
	}
	if led < 100 {
		t.Errorf("a claimant led its site only %d times", led)
	}
}
