package metrics

// MaxSites is how many sites get series of their own.
const MaxSites = 500

// Crawlers is what sites have answered to proven crawlers.
type Crawlers struct {
	Robots []Robot
	// Sites are the worst MaxSites.
	Sites        []Site
	SitesLeftOut int
}

// Outcomes counts requests by the name of their outcome.
type Outcomes map[string]int64

// Robot is one robot's requests since the daemon started.
type Robot struct {
	Operator, Name string
	Requests       Outcomes
}

// Site is one site's state. Its figures are gauges, since the worst sites change,
// and a counter that comes and goes gives wrong rates.
type Site struct {
	Name     string
	LastDay  Outcomes
	Problems []Problem
}

// Problem is a warning about a site and a robot.
type Problem struct{ Name, Robot string }

func (c Crawlers) collect(put func(name, help string, value float64, labelPairs ...string)) {
	for _, robot := range c.Robots {
		for outcome, n := range robot.Requests {
			put("crawler_requests_total", "Requests of proven crawlers.", float64(n), "operator", robot.Operator, "robot", robot.Name, "outcome", outcome)
		}
	}
	for _, site := range c.Sites {
		for outcome, n := range site.LastDay {
			put("crawler_site_requests", "Requests of proven crawlers in this hour and the 24 before.", float64(n), "site", site.Name, "outcome", outcome)
		}
		for _, p := range site.Problems {
			put("crawler_problem", "A warning about a site and an indexing robot.", 1, "site", site.Name, "robot", p.Robot, "name", p.Name)
		}
	}
	put("crawler_sites_left_out", "Crawled sites that have no series, because there are too many.", float64(c.SitesLeftOut))
}
