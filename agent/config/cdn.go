package config

import (
	"net/netip"

	"spoofwall/rules"
	"spoofwall/rules/syntax"
)

// CDN is a network of proxies that visitors and crawlers arrive through.
type CDN struct {
	Name         string         `key:"name" doc:"The name that trusted_proxies and the ban log use."`
	Networks     []netip.Prefix `key:"networks" doc:"Its long-held blocks."`
	Lists        []rules.List   `key:"lists" doc:"Downloads that extend them."`
	ForwardedFor ForwardedFor   `key:"forwarded_for" doc:"What it does to X-Forwarded-For besides adding its peer."`
	Origins      syntax.Origins
}

// ForwardedFor is how a CDN writes X-Forwarded-For.
type ForwardedFor struct {
	OwnEntries int            `key:"own_entries" doc:"How many entries it adds after its peer's address."`
	Customers  []netip.Prefix `key:"customers" doc:"Its addresses that stand for any customer's program. What is before one in the header is not believed."`
	Origins    syntax.Origins
}
