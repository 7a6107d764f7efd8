package agent_test

import (
	"testing"
	"time"
)

func TestAClockSetBackWhileStoppedRevivesNoBan(t *testing.T) {
	for name, end := range map[string]func(w *world){"stopped": (*world).stop, "killed": func(w *world) { w.kill() }} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				later := ip("203.0.113.8")
				w.request(impostor, googlebot)
				w.wait(10 * time.Minute)
				w.request(later, googlebot)
				w.wait(7 * time.Minute)
				end(w)
				w.skew.Store(int64(-400 * 24 * time.Hour))
				w.start()
				w.expect(impostor, "ban:no-ptr", false)
				w.expectLeft(later, 8*time.Minute)
				if !w.warns("clock jumped") {
					w.t.Error("no warning")
				}
			})
		})
	}
}

func TestACheckThatFellIntoAPauseIsMadeUp(t *testing.T) {
	inWorld(t, func(w *world) {
		checked, genuine := ip("203.0.113.8"), ip("192.0.2.1")
		w.write("rules/google.yaml", "ban_times: [4h]")
		w.request(checked, googlebot)
		w.wait(11 * time.Minute)
		w.request(genuine, googlebot)
		w.wait(time.Second)
		w.zone.Host(genuine, "crawl-1.googlebot.com")
		lookups := w.zone.QueriesFor(checked)
		w.skip(11 * time.Minute)
		w.wait(time.Second)
		w.expect(genuine, "ban:no-ptr unban:dns-confirmed", false)
		if w.zone.QueriesFor(checked) != lookups {
			w.t.Error("a ban that missed no check was looked up again")
		}
	})
}
