package config

import (
	"spoofwall/agent/crawls"
	"spoofwall/agent/record"
	"spoofwall/rules/syntax"
)

// checkSites also respells the sites as logs have them.
func checkSites(sites []string, at syntax.Pos, problems *syntax.Problems) {
	for i, site := range sites {
		pattern, err := record.SitePattern(site)
		if err != nil {
			problems.Add(at, "%v", err)
		}
		sites[i] = pattern
	}
}

// Concern says which sites and robots get crawler warnings.
func (c *Config) Concern() crawls.Concern {
	return crawls.Concern{Rules: c.Rules, Except: c.Unwatched}
}
