package agent_test

import (
	"net/netip"
	"os"
	"testing"
	"time"

	"spoofwall/agent/record"
	"spoofwall/agent/serve/control"
)

func TestAStepOfTheClockDuringAWalkChangesNoBan(t *testing.T) {
	for _, step := range []time.Duration{-time.Hour, 48 * time.Hour} {
		inWorld(t, func(w *world) {
			const bans = 2000 // More than a walk takes at a time.
			w.flood(bans, func(i int) netip.Addr { return netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)}) })
			w.wait(5 * time.Second)
			right := 0
			for _, left := range w.pipeline.Ledger.InForce() {
				w.skew.Store(int64(step))
				w.pipeline.Ledger.Now()
				if left > 14*time.Minute && left < 15*time.Minute {
					right++
				}
			}
			if right != bans {
				w.t.Errorf("after a step of %s, %d of %d bans have the time they had left", step, right, bans)
			}
		})
	}
}

func TestDamageRevivesNoBanThatWasLiftedAfterTheClockWasSetBack(t *testing.T) {
	inWorld(t, func(w *world) {
		w.request(impostor, googlebot)
		w.skew.Store(int64(-time.Minute))
		_, err := w.pipeline.Unban(control.UnbanRequest{Target: record.Single(impostor)})
		w.must(err)
		w.kill()
		text, err := os.ReadFile(w.path("state"))
		w.must(err)
		w.must(os.WriteFile(w.path("state"), append(text, "a torn line"...), 0o600))
		w.start()
		w.expect(impostor, "ban:no-ptr unban:manual", false)
	})
}
