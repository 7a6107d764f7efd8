package verify

import (
	"net/netip"
	"slices"
	"time"

	"spoofwall/agent/record"
	"spoofwall/rules"
)

// maxShown is how many names and addresses a record keeps. Whoever runs a
// reverse zone can make the answer as long as they like.
const maxShown = 10

// Evidence returns the facts behind an identity: the DNS answers, the lists of
// the claimed class, and any other list of the operator that mattered.
func (f *Facts) Evidence(robot *rules.Robot, reason record.Reason) record.Evidence {
	e := record.Evidence{Checked: f.Now}
	if dns := f.DNS; !dns.Checked.IsZero() {
		e = record.Evidence{Checked: dns.Checked, Resolver: dns.Resolver.String(), Trusted: dns.Trust == Truthful, Witness: dns.Witness, Error: dns.Error,
			PTR:     append([]string{}, dns.PTR[:min(len(dns.PTR), maxShown)]...),
			Forward: append([]netip.Addr{}, dns.Forward[:min(len(dns.Forward), maxShown)]...)}
	}
	e.Checked = e.Checked.UTC().Truncate(time.Millisecond)
	if robot == nil {
		return e
	}
	add := func(source rules.List, relevant bool) {
		list := f.Lists.Get(source)
		if contains := list.Contains(f.Addr); list.Set != nil && (relevant || contains) {
			e.Lists = append(e.Lists, record.Listing{URL: source.Display(), Fetched: list.Fetched, Contains: contains, Stale: !list.Fresh(f.Now)})
		}
	}
	if reason == record.NotListed || reason == record.ReverseFails {
		for _, source := range robot.Rule().Lists() {
			add(source, true)
		}
		return e
	}
	for _, class := range robot.Rule().Classes {
		for _, source := range class.Lists {
			add(source, slices.Contains(robot.Class.Provers, class))
		}
	}
	return e
}
