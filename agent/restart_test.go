package agent_test

import (
	"testing"
	"time"

	"spoofwall/agent/record"
	"spoofwall/lab/fakedns"
)

func TestAWaitingClaimIsSavedWithItsLatestRequests(t *testing.T) {
	for name, c := range map[string]struct {
		rule  string
		pause time.Duration
	}{
		"the first is too old by now":  {"requests: 1", 31 * time.Minute},
		"together they reach the rule": {"requests: 2", time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.write("rules/google.yaml", c.rule)
				w.zone.FailAddr(impostor, fakedns.ServFail)
				for range 2 {
					w.request(impostor, googlebot)
					w.pipeline.Checkpoint(nil, false)
					w.wait(c.pause)
				}
				w.kill()
				w.zone.FailAddr(impostor, fakedns.None)
				w.start()
				w.wait(time.Second)
				w.expect(impostor, "wait:dns-servfail ban:no-ptr", true)
			})
		})
	}
}

func TestAWaitingClaimFromALogThatShowedAHeaderIsNotBannedAfterARestart(t *testing.T) {
	inWorld(t, func(w *world) {
		w.zone.Fail(fakedns.Refused)
		w.request(impostor, googlebot)
		w.pipeline.Checkpoint(nil, false)
		w.pipeline.MarkFlawedLog("access.log", record.FlawedLog{Flaw: record.HeaderAsPeer})
		w.kill()
		w.zone.Fail(fakedns.None)
		w.start()
		w.wait(time.Second)
		w.expect(impostor, "wait:dns-refused observe:no-ptr", false)
	})
}

func TestTermsThatChangeDuringAStopLiftBans(t *testing.T) {
	for _, change := range [][2]string{
		{"rules/google.yaml", "on_impostor: observe"},
		{"rules/google.yaml", "except+: [bot.html]"},
		{"spoofwall.yaml", "observe_sites: [access.log]"},
	} {
		inWorld(t, func(w *world) {
			w.request(impostor, googlebot)
			w.skip(time.Second)
			w.expect(impostor, "ban:no-ptr", true)
			w.stop()
			w.write(change[0], change[1])
			w.start()
			w.wait(time.Second)
			w.expect(impostor, "ban:no-ptr unban:rule-changed", false)
		})
	}
}
