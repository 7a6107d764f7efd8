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

func (a *Activity) countsOf(site *record.Site) *crawls.Counts {
	if len(a.Sites) <= fewSites {
		for i := range a.Sites {
			if a.Sites[i].Site.Name == site.Name {
				return &a.Sites[i].Counts
			}
		}
	} else if i, found := a.siteIndex[site.Name]; found {
		return &a.Sites[i].Counts
	}
	if len(a.Sites) >= crawls.MaxSites && !site.Known && site != OtherSites {
		return a.countsOf(OtherSites)
	}
	a.Sites = append(a.Sites, SiteCount{Site: site})
	if len(a.Sites) > fewSites {
		if a.siteIndex == nil {
			a.siteIndex = map[string]int{}
		}
		for i := len(a.siteIndex); i < len(a.Sites); i++ {
			a.siteIndex[a.Sites[i].Site.Name] = i
		}
	}
	return &a.Sites[len(a.Sites)-1].Counts
}
