package agent_test

import "testing"

func TestAClientBehindNAT64IsJudgedByItsIPv4Address(t *testing.T) {
	inWorld(t, func(w *world) {
		w.zone.Host(ip("192.0.2.1"), "crawl-1.googlebot.com")
		w.write("spoofwall.yaml", "allow: [192.0.2.2]")
		for addr, story := range map[string]string{
			"192.0.2.1":    "allow:dns-confirmed",
			"192.0.2.2":    "spare:allow-list",
			"66.249.70.1":  "spare:operator-network",
			"172.64.0.1":   "spare:cdn",
			"203.0.113.99": "ban:no-ptr",
		} {
			w.request(ip("64:ff9b::"+addr), googlebot)
			w.expect(ip("64:ff9b::"+addr), story, story == "ban:no-ptr")
		}
	})
}
