package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"spoofwall/agent/record"
	"spoofwall/lab/fakedns"
	"spoofwall/lab/rig"
)

func forwarded(peer client, forwardedFor string) string {
	return strings.TrimSuffix(lines(time.Now(), peer), "\n") + ` "` + forwardedFor + "\"\n"
}

func TestADaemonThatCannotStopImpostorsIsNotHealthy(t *testing.T) {
	balancer, cloudflare := client{addr: ip("10.0.0.5"), agent: rig.Googlebot}, client{addr: ip("162.158.1.1"), agent: rig.Googlebot}
	for name, c := range map[string]struct{ config, line, remedy string }{
		"behind a private address":      {"", forwarded(balancer, "203.0.113.1"), `trusted_proxies+: ["10.0.0.5"]`},
		"traffic arrives through a CDN": {"", forwarded(cloudflare, "203.0.113.1"), "trusted_proxies+: [cloudflare]"},
		"X-Forwarded-For not logged":    {"trusted_proxies: [10.0.0.5]", lines(time.Now(), balancer), "$http_x_forwarded_for"},
		"bans not enforced":             {"trusted_proxies: [10.0.0.5]", forwarded(balancer, "203.0.113.1"), "deny_files"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			s.configure(c.config)
			s.start()
			s.must(s.Append(c.line))
			s.warns(name, 1)
			w, _ := s.warning(name)
			s.contains(w.Remedy, c.remedy)
		})
	}
}

func TestAnAdminsOwnTestLeavesTheDaemonHealthy(t *testing.T) {
	s := newServer(t)
	s.start()
	office := client{addr: ip("192.168.1.7"), agent: rig.Googlebot}
	s.log(visitor, office)
	s.await("spare", office)
	s.do("status")
}

func TestALogThatShowedAHeaderBansNobodyForGood(t *testing.T) {
	s := newServer(t)
	s.start()
	s.ban(nameless)
	s.must(s.Append(strings.Replace(lines(time.Now(), visitor), visitor.addr.String(), "-", 1)))
	if r := s.await(record.UnbanEvent, nameless); r.Reason != record.HeaderAddress {
		t.Errorf("the record is %+v", r)
	}
	s.released(nameless)

	s.stop()
	s.must(s.Write("access.log", ""))
	s.start()
	s.log(foreign)
	if r := s.await("observe", foreign); r.Held != record.HeaderAddress {
		t.Errorf("the record is %+v", r)
	}
	s.warns("address from a header", 1)

	s.must(s.Write("spoofwall.yaml", "logs: [{path: access.log, format: combined}]"))
	s.do("reload")
	s.ban(forged)
	s.recovers("address from a header")
}

func TestEveryRecordHasItsSite(t *testing.T) {
	s := newServer(t)
	s.start()
	s.must(s.Append("Shop.Example:443 " + lines(time.Now(), nameless) + "blog.example:80 " + lines(time.Now(), foreign)))
	if r := s.await(record.BanEvent, foreign, nameless); r.Site != "shop.example" || r.Log != s.Path("access.log") {
		t.Errorf("the record is %+v", r)
	}
	records, err := rig.Decode[record.Record](s.do("history", "--json", "--site", "BLOG.example"))
	if err != nil || len(records) != 1 || records[0].IP != foreign.addr {
		t.Errorf("got %+v, %v", records, err)
	}
	s.contains(s.do("history", nameless.addr.String()), "to shop.example")
	s.contains(s.do("explain", s.Path("access.log")), "site        blog.example")
}

func TestABanByHandSaysWhenItCouldNotCheck(t *testing.T) {
	s := newServer(t)
	s.start()
	for fault, warns := range map[fakedns.Fault]bool{fakedns.None: false, fakedns.ServFail: true, fakedns.DenyAll: true} {
		s.stop()
		s.zone.Fail(fault)
		s.start()
		output, err := s.Host.Run(s.Command("ban", nameless.addr.String()))
		s.must(err)
		if strings.Contains(output, "could not check") != warns {
			t.Errorf("with the fault %v:\n%s", fault, output)
		}
	}
}

func TestANewFormatIsJudgedBeforeTheNextLine(t *testing.T) {
	s := newServer(t)
	s.start()
	s.log(slices.Repeat([]client{visitor}, 50)...)
	for _, format := range []string{"json", "combined"} {
		s.must(s.Write("spoofwall.yaml", "logs: [{path: access.log, format: "+format+"}]"))
		s.do("reload")
		if format == "json" {
			s.warns("log not understood", 1)
		}
	}
	s.recovers("log not understood")
}
