package config

import (
	"net/netip"
	"slices"
	"time"

	"go4.org/netipx"

	"spoofwall/agent/identity/ranges"
	"spoofwall/agent/identity/verify"
	"spoofwall/agent/input/sift"
	"spoofwall/agent/policy"
	"spoofwall/agent/record"
)

// Verification is the part of the configuration that a verifier needs.
func (c *Config) Verification() verify.Settings {
	return verify.Settings{Rules: c.Rules, Resolvers: c.ResolverAddrs(), Timeout: c.DNSTimeout}
}

// Sifting is what the per-line path needs.
func (c *Config) Sifting(lists ranges.Snapshot) *sift.Settings {
	s := &sift.Settings{Rules: c.Rules, Proxies: sift.Proxies{Trusted: c.trustedProxies(lists)}}
	for _, cdn := range c.CDNs {
		if how := cdn.ForwardedFor; s.Proxies.Trusted != nil && (how.OwnEntries > 0 || len(how.Customers) > 0) {
			s.Proxies.Habits = append(s.Proxies.Habits, sift.Habit{Edges: lists.Union(cdn.Networks, cdn.Lists...), OwnEntries: how.OwnEntries, Customers: how.Customers})
		}
	}
	return s
}

// trustedProxies is nil if there are none.
func (c *Config) trustedProxies(lists ranges.Snapshot) *netipx.IPSet {
	if len(c.TrustedProxies) == 0 {
		return nil
	}
	var proxies netipx.IPSetBuilder
	for _, proxy := range c.TrustedProxies {
		if proxy.Prefix.IsValid() {
			proxies.AddPrefix(proxy.Prefix)
		}
	}
	for _, cdn := range c.CDNs {
		if slices.Contains(c.TrustedProxies, Proxy{CDN: cdn.Name}) {
			proxies.AddSet(lists.Union(cdn.Networks, cdn.Lists...))
		}
	}
	set, _ := proxies.IPSet() // Only invalid prefixes fail.
	return set
}

// Guards builds the ranges that are never banned. The host's own addresses are in own.
func (c *Config) Guards(lists ranges.Snapshot, own []netip.Addr, now time.Time) *policy.Ranges {
	var listings []policy.Listing
	add := func(reason record.Reason, detail string, spans ...netipx.IPRange) {
		listings = append(listings, policy.Listing{Guard: policy.Guard{Reason: reason, Detail: detail}, Ranges: spans})
	}
	if proxies := c.trustedProxies(lists); proxies != nil {
		add(record.TrustedProxy, "", proxies.Ranges()...)
	}
	add(record.SpecialAddress, "", record.Special.Ranges()...)
	for _, addr := range own {
		add(record.OwnAddress, "this host", netipx.IPRangeFrom(addr, addr))
	}
	for _, resolver := range c.ResolverAddrs() {
		addr := resolver.Addr().Unmap().WithZone("")
		add(record.OwnAddress, "a resolver", netipx.IPRangeFrom(addr, addr))
	}
	for _, cdn := range c.CDNs {
		add(record.CDN, cdn.Name, lists.Union(cdn.Networks, cdn.Lists...).Ranges()...)
	}
	for _, entry := range c.Allow {
		if entry.Active(now) {
			add(record.AllowList, entry.Note, netipx.RangeOfPrefix(entry.Address))
		}
	}
	for _, rule := range c.Rules.Rules {
		for _, class := range rule.Classes {
			add(record.CrawlerList, rule.Operator+"/"+class.Name, lists.Union(nil, class.Lists...).Ranges()...)
		}
	}
	for _, rule := range c.Rules.Rules {
		add(record.OperatorNetwork, rule.Operator, lists.Networks(rule).Ranges()...)
	}
	return policy.NewRanges(listings)
}

// GuardsEnd is when the next entry of the allow list ends, or zero.
func (c *Config) GuardsEnd(now time.Time) (first time.Time) {
	for _, entry := range c.Allow {
		if entry.Until.After(now) && (first.IsZero() || entry.Until.Before(first)) {
			first = entry.Until
		}
	}
	return first
}
