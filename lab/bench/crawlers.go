package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"spoofwall/agent/config"
	"spoofwall/agent/crawls"
	"spoofwall/agent/record"
)

// crawlerReports times "spoofwall crawlers" on a daemon whose 2,000 sites three
// robots have visited in every hour of 30 days.
func crawlerReports() {
	const sites = 2000
	robots := []string{"Googlebot", "YandexBot", "bingbot"}
	a := newArena(spoofwall, "--offline")
	defer a.close()
	set := try(config.Load(config.Flags{Path: os.DevNull})).Rules
	var visits []record.Visit
	for i := range sites {
		site := record.SiteNamed(fmt.Sprintf("site-%d.example", i))
		for _, robot := range robots {
			visits = append(visits, record.Visit{Site: &site, Robot: set.Robot(robot), Status: 200, Proven: true})
		}
	}
	var book crawls.Book
	for ago := crawls.Days * 24 * time.Hour; ago >= 0; ago -= time.Hour {
		for i := range visits {
			visits[i].Unix = time.Now().Add(-ago).Unix()
		}
		book.Count(visits)
	}
	must(os.MkdirAll(a.Path("state"), 0o700))
	saved := try(os.Create(a.Path("state/crawls")))
	must(errors.Join(book.Write(saved), saved.Close()))
	spoofwall.start(a)

	for _, flags := range [][]string{nil, {"--json"}, {"--html", a.Path("crawlers.html")}} {
		var times []time.Duration
		for range 5 {
			var output strings.Builder
			times = append(times, a.timed(a.Command(append([]string{"crawlers"}, flags...)...), &output))
			if rows := strings.Count(output.String(), "\n"); len(flags) == 1 && rows != sites*len(robots) {
				must(fmt.Errorf("crawlers gave %d rows", rows))
			}
		}
		row(fmt.Sprintf("crawlers %s", strings.Join(flags[:min(len(flags), 1)], "")), "%s", round(percentile(times, 50)))
	}
}
