package config

import (
	"time"

	"spoofwall/agent/identity/ranges"
	"spoofwall/agent/serve/control"
	"spoofwall/rules"
)

// ListStatus describes every list, each once.
func (c *Config) ListStatus(snapshot ranges.Snapshot, now time.Time) []control.List {
	var lists []control.List
	seen := map[string]bool{}
	add := func(owner string, sources []rules.List) {
		for _, source := range sources {
			if seen[source.ID()] {
				continue
			}
			seen[source.ID()] = true
			list := snapshot.Get(source)
			l := control.List{Owner: owner, URL: source.Display(), Entries: list.Size, Fetched: list.Fetched, Fresh: list.Fresh(now)}
			if list.Err != nil {
				l.Error = list.Err.Error()
			}
			lists = append(lists, l)
		}
	}
	for _, rule := range c.Rules.Rules {
		add(rule.Operator, rule.Lists())
	}
	for _, cdn := range c.CDNs {
		add(cdn.Name, cdn.Lists)
	}
	return lists
}
