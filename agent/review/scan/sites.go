package scan

import (
	"spoofwall/agent/crawls"
	"spoofwall/agent/record"
)

// fewSites are searched one by one, which spares most entries a map.
const fewSites = 8

// SiteCount is an entry's requests to one site.
type SiteCount struct {
	Site   *record.Site
	Counts crawls.Counts
}

// OtherSites stands for an entry's sites past the first crawls.MaxSites that are
// not the admin's. So a client that makes up names crowds out only its own.
var OtherSites = &record.Site{Name: "(other sites)"}

func (e *Entry) countsOf(site *record.Site) *crawls.Counts {
	if len(e.Sites) <= fewSites {
		for i := range e.Sites {
			if e.Sites[i].Site.Name == site.Name {
				return &e.Sites[i].Counts
			}
		}
	} else if i, found := e.siteIndex[site.Name]; found {
		return &e.Sites[i].Counts
	}
	if len(e.Sites) >= crawls.MaxSites && !site.Known && site != OtherSites {
		return e.countsOf(OtherSites)
	}
	e.Sites = append(e.Sites, SiteCount{Site: site})
	if len(e.Sites) > fewSites {
		if e.siteIndex == nil {
			e.siteIndex = map[string]int{}
		}
		for i := len(e.siteIndex); i < len(e.Sites); i++ {
			e.siteIndex[e.Sites[i].Site.Name] = i
		}
	}
	return &e.Sites[len(e.Sites)-1].Counts
}
