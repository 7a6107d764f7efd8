package agent_test

import (
	"testing"
	"time"

	"spoofwall/lab/fakedns"
)

func TestACheckThatIsOwedOutlastsARestart(t *testing.T) {
	const rule = "ban_times: [4h]\n"
	for name, arrange := range map[string]func(w *world){
		"DNS failed at the earlier ones": func(w *world) {
			w.zone.Fail(fakedns.ServFail)
			w.zone.Host(impostor, "crawl-1.googlebot.com")
			w.wait(20 * time.Minute)
		},
		"the hosts have just changed": func(w *world) {
			w.wait(20 * time.Minute)
			w.zone.Host(impostor, "a.crawl.example.com")
			w.write("rules/google.yaml", rule+`classes: [{name: common, hosts+: ["*.crawl.example.com"]}]`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.write("rules/google.yaml", rule)
				w.request(impostor, googlebot)
				w.wait(time.Second)
				arrange(w)
				w.stop()
				w.zone.Fail(fakedns.None)
				w.start()
				w.wait(time.Second)
				w.expect(impostor, "ban:no-ptr unban:dns-confirmed", false)
			})
		})
	}
}
