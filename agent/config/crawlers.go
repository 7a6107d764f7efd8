package config

import (
	"path"
	"strings"

	"spoofwall/agent/crawls"
	"spoofwall/rules/syntax"
)

func checkSites(sites []string, at syntax.Pos, problems *syntax.Problems) {
	for _, site := range sites {
		if _, err := path.Match(site, ""); err != nil || strings.Contains(site, "://") {
			problems.Add(at, "%q is not a site; write it as shop.example.com or \"*.example.com\"", site)
		}
	}
}

// Concern says which sites and robots get crawler warnings.
func (c *Config) Concern() crawls.Concern {
	return crawls.Concern{Rules: c.Rules, Except: c.Unwatched}
}
