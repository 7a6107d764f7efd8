// Package ranges owns the published address lists: downloading them, refusing
// the ones that cannot be right, and keeping the last good copy of each.
package ranges

import (
	"net/netip"
	"time"

	"go4.org/netipx"

	"spoofwall/agent/record"
	"spoofwall/rules"
)

// FreshFor is how long a list proves anything after its last good download.
const FreshFor = 48 * time.Hour

// List is the last good copy of a list. It never changes; a download makes a new one.
type List struct {
	Source  rules.List
	Set     *netipx.IPSet // nil if there has never been a good copy
	Size    int           // entries in the good copy
	Fetched time.Time
	Err     error // why the latest attempt failed

	etag, modified string
}

// Contains reports whether the list holds an address, however old it is.
func (l List) Contains(addr netip.Addr) bool {
	return l.Set != nil && l.Set.Contains(record.Untranslated(addr))
}

// Fresh reports whether the list is recent enough to be evidence. A download
// from the future means that the clock was wrong, then or now.
func (l List) Fresh(now time.Time) bool {
	age := now.Sub(l.Fetched)
	return l.Set != nil && age > -time.Hour && age < FreshFor
}

// Snapshot is all lists at one moment, by their ID.
type Snapshot map[string]List

// Get returns a list, which is empty if it was never loaded.
func (s Snapshot) Get(source rules.List) List {
	list := s[source.ID()]
	list.Source = source
	return list
}

// Union joins prefixes and lists into one set.
func (s Snapshot) Union(prefixes []netip.Prefix, lists ...rules.List) *netipx.IPSet {
	if len(prefixes) == 0 && len(lists) == 1 && s.Get(lists[0]).Set != nil {
		return s.Get(lists[0]).Set // Sets never change, so a long one needs no copy.
	}
	var b netipx.IPSetBuilder
	for _, p := range prefixes {
		b.AddPrefix(p)
	}
	for _, source := range lists {
		b.AddSet(s.Get(source).Set)
	}
	set, _ := b.IPSet() // Only invalid prefixes fail, and none are parsed.
	return set
}

// Networks returns an operator's own space: what its rule file says, and its
// downloads less the parts it rents out. A download counts only once those
// parts are known, or it would shelter every customer.
func (s Snapshot) Networks(rule *rules.Rule) *netipx.IPSet {
	var all netipx.IPSetBuilder
	all.AddSet(s.Union(rule.Networks))
	for _, n := range rule.NetworkLists {
		var unrented netipx.IPSetBuilder
		unrented.AddSet(s.Get(n.List).Set)
		for _, rented := range n.Minus {
			if set := s.Get(rented).Set; set != nil {
				unrented.RemoveSet(set)
			} else {
				unrented = netipx.IPSetBuilder{}
			}
		}
		set, _ := unrented.IPSet()
		all.AddSet(set)
	}
	set, _ := all.IPSet()
	return set
}
