package config

import (
	"net/netip"

	"spoofwall/rules"
	"spoofwall/rules/syntax"
)

// CDN is a network of proxies that visitors and crawlers arrive through.
type CDN struct {
	Name     string         `key:"name" doc:"The name that trusted_proxies and the ban log use."`
	Networks []netip.Prefix `key:"networks" doc:"Its long-held blocks."`
	Lists    []rules.List   `key:"lists" doc:"Downloads that extend them."`
	Origins  syntax.Origins
}
