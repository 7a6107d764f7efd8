package verify

import (
	"net/netip"
	"slices"
	"time"

	"spoofwall/rules"
)

// maxShown is how many names and addresses a record keeps. Whoever runs a
// reverse zone can make the answer as long as they like.
const maxShown = 10

// Evidence is what an identity rests on, as the ban log keeps it.
type Evidence struct {
	Checked  time.Time    `json:"checked,omitzero"`
	Resolver string       `json:"resolver,omitempty"`
	Trusted  bool         `json:"trusted,omitempty"`
	Witness  string       `json:"witness,omitempty"`
	PTR      []string     `json:"ptr,omitzero"`
	Forward  []netip.Addr `json:"forward,omitzero"`
	Error    string       `json:"error,omitempty"`
	Lists    []Listing    `json:"lists,omitempty"`
}

// Listing is what one list said about an address.
type Listing struct {
	URL      string    `json:"url"`
	Fetched  time.Time `json:"fetched"`
	Contains bool      `json:"contains"`
	Stale    bool      `json:"stale,omitempty"`
}

// Evidence returns the facts behind an identity: the DNS answers, the lists of
// the claimed class, and any other list of the operator that mattered.
func (f *Facts) Evidence(robot *rules.Robot, reason Reason) Evidence {
	e := Evidence{Checked: f.Now}
	if dns := f.DNS; !dns.Checked.IsZero() {
		e = Evidence{Checked: dns.Checked, Resolver: dns.Resolver.String(), Trusted: dns.Trust == Truthful, Witness: dns.Witness, Error: dns.Error,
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
			e.Lists = append(e.Lists, Listing{source.Display(), list.Fetched, contains, !list.Fresh(f.Now)})
		}
	}
	if reason == NotListed || reason == ReverseFails {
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
