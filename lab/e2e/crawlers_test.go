package e2e

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

// fetch makes a request to one of the host's sites.
func (h webHost) fetch(c client, site, path string) {
	h.t.Helper()
	req, err := http.NewRequest(http.MethodGet, fmt.Sprintf("http://%s%s", h.Host.IPv4, path), nil)
	h.must(err)
	req.Host, req.Close = site, true
	req.Header.Set("User-Agent", c.agent)
	resp, err := h.site.Client.HTTPClient(c.addr).Do(req)
	h.must(err)
	h.must(resp.Body.Close())
}

func TestTheOneRefusingSiteIn200AndTheOneJailedCrawlerAreNamed(t *testing.T) {
	const sites, refusing = 200, "site137.example"
	var blocks strings.Builder
	for i := range sites {
		name := fmt.Sprintf("site%d.example", i)
		settings := "access_log /var/www/logs/" + name + "; location /staff/ { return 403; } if ($http_user_agent ~ bingbot) { return 403; }"
		if name == refusing {
			settings += "if ($http_user_agent ~ Yandex) { return 403; }"
		}
		blocks.WriteString(nginxSite(name, settings))
	}
	h := newWebHost(t, map[string]string{"/var/log/nginx/": "", "/var/www/logs/": "", nginxConf: nginxMain(blocks.String())})
	h.must(h.Write("spoofwall.yaml", "metrics: 127.0.0.1:9474"))
	h.serve("nginx")
	receivers := h.notifyLocally()
	fail2ban := h.fail2ban("[web]\naction = nftables[type=multiport, name=web, port=\"http,https\"]")
	h.start()
	began := time.Now()
	for i := range 10 {
		h.fetch(yandexbot, refusing, fmt.Sprint("/page/", i))
	}
	for i := range sites {
		h.fetch(googlebot, fmt.Sprintf("site%d.example", i), "/")
		h.fetch(yandexbot, fmt.Sprintf("site%d.example", i), "/")
	}
	// Bing's impostors are only observed, so this one goes on being refused.
	fakeBing := client{addr: nameless.addr, agent: "Mozilla/5.0 (compatible; bingbot/2.0)"}
	for i := range 20 {
		h.fetch(googlebot, "site1.example", fmt.Sprint("/staff/", i))
		h.fetch(fakeBing, "site2.example", "/")
	}

	fail2ban.run("fail2ban-client set web banip " + googlebot.addr.String())
	jailed := "fail2ban (table inet f2b-table) blocks a real crawler of "

	counts := func() string { return h.do("crawlers", "--csv") }
	h.until("all are counted", func() bool {
		return strings.Count(counts(), "\n") == 1+2*sites && strings.Contains(counts(), "Googlebot,21,20,")
	})
	h.until("the site is named", func() bool { return h.Warns("crawler refused") })
	h.until("the jailed crawler is named", func() bool { return len(h.blockWarnings()) == 1 })
	status := h.do("status") // It fails unless the daemon is healthy.
	h.contains(status, refusing+" refuses the real YandexBot", "/page/0 /page/1 /page/2", jailed)
	if n := strings.Count(status, " the real "); n != 1 {
		t.Errorf("%d crawler warnings in:\n%s", n, status)
	}

	h.toldOnce(receivers, began.Add(time.Minute), refusing+" refuses the real YandexBot", jailed, "fail2ban-client unban "+googlebot.addr.String())

	resp, err := h.Host.HTTPClient(ip("127.0.0.1")).Get("http://127.0.0.1:9474/metrics")
	h.must(err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	h.must(err)
	h.contains(string(body), `spoofwall_crawler_requests_total{operator="yandex",outcome="refused",robot="YandexBot"} 11`,
		`spoofwall_crawler_site_requests{outcome="refused",site="`+refusing+`"} 11`,
		`spoofwall_crawler_problem{name="crawler refused",robot="YandexBot",site="`+refusing+`"} 1`)

	live := counts()
	h.contains(live, "warnings\n"+refusing+",yandex,YandexBot,11,11,0,0,0,")
	h.kill()
	saved, ofLogs := counts(), h.do("crawlers", "--csv", "/var/www/logs/site*")
	h.start()
	for source, got := range map[string]string{"the saved file": saved, "the logs": ofLogs, "the restarted daemon": counts()} {
		if got != live {
			t.Errorf("%s gave:\n%.500s\nand the daemon:\n%.500s", source, got, live)
		}
	}
}
