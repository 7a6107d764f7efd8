package firewall_test

import (
	"errors"
	"net/netip"
	"slices"
	"testing"

	"spoofwall/firewall"
)

func TestOnlyOneHoldsTheClaim(t *testing.T) {
	run(t, func(r *rig) {
		r.must(r.Claim())
		r.must(r.Claim())
		second, err := firewall.Open()
		r.must(err)
		defer second.Close()

		saved := r.nft("list ruleset")
		r.nft("flush ruleset\n" + saved)
		r.expectUsual(80)
		if err := second.Claim(); !errors.Is(err, firewall.ErrClaimed) {
			t.Errorf("a second claim gave %v", err)
		}
		r.must(r.Close())
		r.must(second.Claim())
	})
}

func TestEachNamespaceHasItsClaim(t *testing.T) {
	t.Parallel()
	for range 2 {
		r := newRig(t)
		r.inServer(func() { r.must(r.Claim()) })
	}
}

func TestLiftInAnothersTable(t *testing.T) {
	run(t, func(r *rig) {
		r.must(r.Close())
		r.open()
		r.must(r.Lift([]netip.Prefix{single(bad4), single(bad4), badNet, single(good4)}))
		r.expect(served, 80, bad4, inBadNet, good4)
		r.expect(dropped, 80, bad6)

		r.must(r.Rebuild(spec, many(5000)))
		var all []netip.Prefix
		for _, ban := range slices.Collect(many(5000)) {
			all = append(all, ban.Prefix)
		}
		r.must(r.Lift(all))
		r.expect(served, 80, bad4, bad6, inBadNet, nth(0), nth(4999))
	})
}

func TestLiftMakesNoTable(t *testing.T) {
	run(t, func(r *rig) {
		r.must(r.Remove())
		r.must(r.Lift([]netip.Prefix{single(bad4)}))
		if left := r.nft("list ruleset"); left != "" {
			t.Errorf("the ruleset holds %s", left)
		}
	})
}
