package agent_test

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"spoofwall/agent/record"
	"spoofwall/lab/fakedns"
)

var realBot, fakeBot = ip("192.0.2.1"), ip("203.0.113.1")

func (w *world) refuse(n int, addr netip.Addr, ago time.Duration) {
	w.feed(strings.Repeat(strings.Replace(line(addr, googlebot, w.now().Add(-ago)), " 200 ", " 403 ", 1), n))
}

func (w *world) wantCrawls(want int64) {
	w.t.Helper()
	w.wait(time.Second)
	if got := w.pipeline.CrawlerReport(time.Time{}).Counts.Requests(); got != want {
		w.t.Fatalf("%d requests of crawlers were counted, want %d", got, want)
	}
}

func (w *world) crawlerWarnings() (n int) {
	for _, warning := range w.pipeline.Warnings(func(string) string { return "" }) {
		if strings.HasPrefix(warning.Name, "crawler") {
			n++
		}
	}
	return n
}

func TestOnlyProvenRequestsCountAndTheFirstOnesToo(t *testing.T) {
	inWorld(t, func(w *world) {
		w.zone.Host(realBot, "crawl-1.googlebot.com")
		w.refuse(50, fakeBot, 0)
		w.wait(time.Minute)
		w.refuse(50, fakeBot, 0)
		w.wantCrawls(0)

		w.refuse(300, realBot, 0)
		w.wantCrawls(300)
		w.refuse(5, realBot, 0)
		w.wantCrawls(305)

		// Lines that are too old for a lookup count by what is known already.
		w.refuse(5, realBot, 3*time.Hour)
		w.refuse(50, ip("203.0.113.2"), 3*time.Hour)
		w.wantCrawls(310)

		for range 2 { // The second finds its case settled.
			_, err := w.pipeline.Observe([]record.Hit{{Addr: realBot, Robot: w.cfg.Rules.Robot("Googlebot"), Unix: w.now().Unix(), Site: new(record.SiteNamed("a.example")), FromHeader: true}})
			w.must(err)
			w.wantCrawls(310)
		}
	})
}

func TestRequestsInDoubtCountOnceDNSIsBack(t *testing.T) {
	inWorld(t, func(w *world) {
		w.zone.Host(realBot, "crawl-1.googlebot.com")
		w.zone.Fail(fakedns.DenyAll)
		for range 2 {
			w.refuse(10, realBot, 0)
			w.refuse(10, fakeBot, 0)
			w.wait(10 * time.Second)
		}
		w.wantCrawls(0)
		w.zone.Fail(0)
		w.wait(5 * time.Minute)
		w.wantCrawls(20)
	})
}

func TestCountsAndWarningsOutliveAKill(t *testing.T) {
	inWorld(t, func(w *world) {
		w.zone.Host(realBot, "crawl-1.googlebot.com")
		w.refuse(20, realBot, 0)
		w.wait(30 * time.Second)
		w.pipeline.Checkpoint(nil, false)
		w.refuse(7, realBot, 0)
		w.kill()
		w.start()
		w.refuse(7, realBot, 0) // These lie behind the saved offset, and are read again.
		w.wantCrawls(27)
		if n := w.crawlerWarnings(); n != 1 {
			t.Errorf("%d warnings", n)
		}
		w.write("spoofwall.yaml", "crawler_warnings_except: [access.log]")
		if n := w.crawlerWarnings(); n != 0 {
			t.Errorf("%d warnings about an excepted site", n)
		}
	})
}
