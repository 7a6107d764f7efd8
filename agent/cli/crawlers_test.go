package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func siteRequests(n int, site, ip, path string, status int, userAgent string) string {
	return strings.Repeat(site+":443 "+reviewRequest(ip, path, status, userAgent), n)
}

func twoSites(r *reviewRig) string {
	const layout = "02/Jan/2006"
	old := siteRequests(2, "blog.example", "192.0.2.1", "/", 429, "Googlebot/2.1")
	return r.write("sites.log",
		strings.ReplaceAll(old, time.Now().Format(layout), time.Now().AddDate(0, 0, -5).Format(layout)),
		siteRequests(30, "blog.example", "192.0.2.1", "/", 200, "Googlebot/2.1"),
		siteRequests(1, "blog.example", "192.0.2.1", "/gone", 404, "Googlebot/2.1"),
		siteRequests(1, "blog.example", "192.0.2.1", "/", 503, "Googlebot/2.1"),
		siteRequests(40, "blog.example", "203.0.113.7", "/", 403, "Googlebot/2.1"),
		siteRequests(10, "shop.example", "192.0.2.2", "/<script>\x1b", 403, "YandexBot/3.0"))
}

func TestCrawlersOfFinishedLogs(t *testing.T) {
	r := reviewSetUp(t)
	log, page := twoSites(r), filepath.Join(r.dir, "page.html")
	const names = "site operator robot requests refused throttled errors not_found warnings"
	reviewEqual(t, r.fields(names, "crawlers", log), "shop.example yandex YandexBot 10 10 0 0 0 [crawler refused]|blog.example google Googlebot 34 0 2 1 1 <nil>")
	reviewEqual(t, r.fields(names, "crawlers", log, "--site", "WWW.Blog.example", "--since", "2d"), "blog.example google Googlebot 32 0 0 1 1 <nil>")

	stdout, _ := r.run(0, "crawlers", log, "--html", page)
	reviewWants(t, stdout, "44 requests of proven crawlers to 2 sites", "1 site needs attention", "shop.example refuses the real YandexBot", `/<script>\x1b`, "shop.example YandexBot 10 100% - - -")
	html, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	attention, trends, _ := strings.Cut(string(html), "Each site by day")
	reviewWants(t, attention, "Needs attention", `<code>/&lt;script&gt;\x1b</code>`)
	reviewWants(t, trends, "<h3>blog.example</h3>", `<path class="refused" d="M85.7 100.0v-100.0h11.4v100.0z"/>`)

	stdout, _ = r.run(0, "crawlers", log, "--csv")
	reviewWants(t, stdout, "site,operator,robot,requests,refused,throttled,errors,not_found,last_seen,warnings shop.example,yandex,YandexBot,10,10,0,0,0,20")
	_, stderr := r.run(0, "crawlers", log, "--site", "shpo.example")
	reviewWants(t, stderr, "nothing matches --site shpo.example")
}

func TestCrawlersSaysWhatIsWrong(t *testing.T) {
	r := reviewSetUp(t)
	for _, c := range []struct {
		code       int
		args, want string
	}{
		{3, "", "has saved no counts"},
		{2, "--csv --json", "choose one"},
		{2, "--since soon", "--since"},
		{2, "--site https://shop.example", "is not a site"},
		{1, r.write("junk.log", "junk\n"), "no line could be read"},
	} {
		stdout, stderr := r.run(c.code, append([]string{"crawlers"}, strings.Fields(c.args)...)...)
		reviewEqual(t, stdout, "")
		reviewWants(t, stderr, c.want)
	}
}

func TestScanBySite(t *testing.T) {
	r := reviewSetUp(t)
	log := twoSites(r)
	stdout, _ := r.run(0, "scan", log)
	reviewWants(t, stdout, "ERRORS shop.example - - 10 100% - - blog.example 40 - 34 - 5.9% 2.9%")
	reviewEqual(t, r.fields("ip requests", "scan", log, "--site", "blog.*", "--since", "1d"), "203.0.113.7 40|192.0.2.1 32")
	stdout, _ = r.run(0, "scan", log, "--csv", "--site", "shop.example")
	reviewWants(t, stdout, "user_agent,ptr 192.0.2.2,yandex,YandexBot,genuine,dns-confirmed,,,allow,10,10000,")
}

func TestMadeUpHostsInALogHideNoSite(t *testing.T) {
	r := reviewSetUp(t)
	var flood strings.Builder
	request := reviewRequest("203.0.113.7", "/", 444, "Googlebot/2.1")
	for i := range 110_000 { // more than are read ahead of their lookups
		fmt.Fprintf(&flood, "h%d.invalid:80 %s", i, request)
	}
	shop := siteRequests(5, "shop.example", "192.0.2.2", "/", 403, "YandexBot/3.0")
	log := r.write("flood.log", shop, flood.String(), shop)
	reviewEqual(t, r.fields("site requests warnings", "crawlers", log), "shop.example 10 [crawler refused]")
	stdout, _ := r.run(0, "scan", log)
	reviewWants(t, stdout, "ERRORS shop.example - - 10 100% - - (other sites) 100,000")
}
