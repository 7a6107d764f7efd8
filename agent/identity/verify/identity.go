package verify

import (
	"net/netip"
	"slices"
	"time"

	"spoofwall/agent/identity/ranges"
	"spoofwall/agent/record"
	"spoofwall/rules"
)

// Facts are all that is known about an address at one moment.
type Facts struct {
	Addr  netip.Addr
	Now   time.Time
	Lists ranges.Snapshot
	// DNS is the zero Lookup if DNS was not asked.
	DNS Lookup
	// Relay is true for a CDN or proxy, which sends other people's requests.
	Relay bool
	// KeepsFailing is true once the reverse lookup has failed several times,
	// over minutes, on a trusted resolver.
	KeepsFailing bool
}

// Identify judges a claim. It says Impostor only on a definite answer from a
// source that is known to be telling the truth; every doubt is Unknown.
func Identify(robot *rules.Robot, f Facts) (record.Identity, record.Reason) {
	provers, rule, dns := robot.Class.Provers, robot.Rule(), f.DNS
	switch {
	case f.listed(provers):
		return record.Genuine, record.Listed
	case f.confirmed(provers):
		return record.Genuine, record.Confirmed
	case f.Relay:
		return record.Unknown, record.Relay
	case f.listed(rule.Classes) || f.confirmed(rule.Classes):
		return record.Unknown, record.OtherClass

	case !rule.UsesDNS() && f.absentFromAll(rule):
		return record.Impostor, record.NotListed
	case !rule.UsesDNS():
		return record.Unknown, record.ListStale

	case dns.Checked.IsZero():
		return record.Unknown, record.NotChecked
	case dns.ZoneFailed() && f.KeepsFailing && rule.FailingReverse && f.absentFromAll(rule):
		return record.Impostor, record.ReverseFails
	case dns.Fault != "":
		return record.Unknown, dns.Fault
	case dns.Trust == NoTest:
		return record.Unknown, record.NoCanary
	case dns.Trust != Truthful:
		return record.Unknown, record.Untrusted

	case len(dns.PTR) == 0:
		return record.Impostor, record.NoPTR
	case slices.ContainsFunc(dns.PTR, rule.Owns):
		return record.Impostor, record.ForwardMismatch
	default:
		return record.Impostor, record.ForeignPTR
	}
}

// listed reports whether a fresh list of one of the classes holds the address.
func (f *Facts) listed(classes []*rules.Class) bool {
	for _, class := range classes {
		for _, source := range class.Lists {
			if list := f.Lists.Get(source); list.Contains(f.Addr) && list.Fresh(f.Now) {
				return true
			}
		}
	}
	return false
}

// confirmed reports whether a name that resolves back fits one of the classes.
func (f *Facts) confirmed(classes []*rules.Class) bool {
	return slices.ContainsFunc(classes, func(c *rules.Class) bool { return slices.ContainsFunc(f.DNS.Confirmed, c.Fits) })
}

// absentFromAll reports whether the operator has lists, all of them are fresh,
// and none holds the address.
func (f *Facts) absentFromAll(rule *rules.Rule) bool {
	lists := rule.Lists()
	return len(lists) > 0 && !slices.ContainsFunc(lists, func(source rules.List) bool {
		list := f.Lists.Get(source)
		return !list.Fresh(f.Now) || list.Contains(f.Addr)
	})
}
