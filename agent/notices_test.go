package agent_test

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"spoofwall/agent/health"
	"spoofwall/agent/output/notices"
)

// notifying runs traffic, and then a minute, under a notifier. It returns what that sent.
func (w *world) notifying(traffic func()) (sent []string) {
	notifier := notices.New(notices.Options{Ledger: w.pipeline.Ledger, Board: new(health.Board),
		Crawlers: func(since time.Time) []string { return w.pipeline.CrawlerReport(since).Digest() },
		Send: func(_ context.Context, _ notices.Receiver, m notices.Message) error {
			sent = append(sent, m.Title+"\n"+strings.Join(m.Lines, "\n"))
			return nil
		}})
	notifier.Configure(notices.Settings{Receivers: w.cfg.Notify, Digest: w.cfg.NotifyDigest})
	ctx, stop := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	running.Go(func() { notifier.Run(ctx) })
	traffic()
	for range 60 {
		notifier.Observe(w.pipeline.Warnings(func(string) string { return "" }))
		w.wait(time.Second)
	}
	stop()
	running.Wait()
	return sent
}

func TestAnOrdinaryWeekOfTrafficSendsOnlyTheDigest(t *testing.T) {
	inWorld(t, func(w *world) {
		w.write("spoofwall.yaml", "notify: generic://hook.example/\nnotify_digest: weekly")
		w.zone.Host(realBot, "crawl.googlebot.com")
		crawl := func(addr netip.Addr, n int, path string, status int) {
			for i := range n {
				w.feed("shop.example:443 " + strings.Replace(line(addr, googlebot, w.now()), `/p?secret=1 HTTP/1.1" 200`, fmt.Sprintf(`%s%d HTTP/1.1" %d`, path, i, status), 1))
				w.wait(10 * roundTrip)
			}
		}
		var sent []string
		for round := range 7 * 4 {
			sent = append(sent, w.notifying(func() {
				crawl(netip.AddrFrom4([4]byte{203, 0, 113, byte(round + 1)}), 1, "/", 403)
				if day := w.now().UTC().Weekday(); day != time.Saturday && day != time.Sunday {
					crawl(realBot, 20, "/page/", 200)
					crawl(realBot, 3, "/gone/", 404)
					crawl(realBot, 2, "/wp-admin/", 403)
					crawl(realBot, 1, "/page/", 503)
				}
			})...)
			w.skip(6 * time.Hour)
		}
		if len(sent) != 1 || !strings.Contains(sent[0], "weekly digest") || !strings.Contains(sent[0], "claimed: google") || !strings.Contains(sent[0], "- Googlebot: ") {
			t.Errorf("the week sent %q", sent)
		}

		// The same watch does speak when there is a reason.
		sent = w.notifying(func() { crawl(realBot, 20, "/page/", 403) })
		if len(sent) != 1 || !strings.Contains(sent[0], "shop.example refuses the real Googlebot") {
			t.Errorf("a refusing site sent %q", sent)
		}
	})
}
