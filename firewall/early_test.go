package firewall_test

import (
	"strings"
	"testing"

	"spoofwall/firewall"
)

func TestBansAreInForceBeforeTheRebuildEnds(t *testing.T) {
	run(t, func(r *rig) {
		r.must(r.Rebuild(spec, func(yield func(firewall.Ban) bool) {
			yield(ban(good4))
			yield(ban(safe6))
			many(2000)(yield)
			if r.Close() == nil {
				t.Error("Close took the socket from a call that is under way")
			}
			r.expect(dropped, 80, good4, bad4, bad6)
			r.expect(served, 80, good6, safe6)
			r.expect(served, 22, good4)
		}))
		r.must(r.Check())
		if listing := r.nft("list chains"); strings.Contains(listing, "early") {
			t.Errorf("a chain was left behind: %s", listing)
		}
	})
}
