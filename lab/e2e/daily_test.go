package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"spoofwall/agent/record"
	"spoofwall/lab"
	"spoofwall/lab/rig"
)

func TestAllowTakesEffectAtOnceAndLasts(t *testing.T) {
	s := newServer(t)
	s.configure("allow: [198.51.100.0/28]")
	s.start()
	s.ban(nameless, foreign, forged)
	s.contains(s.do("allow", nameless.addr.String(), "--for", "7d", "--note", "our SEO agency"), "Allowed 203.0.113.1 until")
	s.served(nameless)
	if r := s.await(record.UnbanEvent, nameless); r.Reason != record.AllowList || r.Detail != "our SEO agency" {
		t.Errorf("the record is %+v", r)
	}
	s.do("reload")
	s.kill()
	s.do("allow", foreign.addr.String())
	s.served(foreign)
	s.start()
	s.log(nameless)
	s.await("spare", nameless)
	s.dropped(forged)
	s.contains(s.do("allow"), "our SEO agency", "203.0.113.2", "198.51.100.0/28", "spoofwall.yaml")
	s.contains(s.do("verify", nameless.addr.String()), "allow-list")

	s.refuses(s.Command("allow", "--remove", "198.51.100.0/28"), 1, "spoofwall.yaml")
	s.refuses(s.Command("allow", "--remove", forged.addr.String()), 1, "not on the allow list")
	s.refuses(s.Command("allow", "0.0.0.0/0"), 1, "too wide")
	s.do("allow", "--remove", nameless.addr.String())
	s.ban(nameless)

	s.do("allow", forged.addr.String(), "--for", "1s")
	s.until("the entry ends", func() bool {
		s.log(forged)
		return !s.answers(lab.TCP, forged, 80)
	})
}

func TestTheDryRunKeyMakesTheServiceOnlyWatch(t *testing.T) {
	s := newServer(t)
	s.start()
	s.ban(nameless)
	s.stop()
	s.configure(patientGate + "dry_run: true")
	s.start()
	s.log(foreign)
	if r := s.await("observe", foreign); r.Held != record.DryRun || !s.status().DryRun {
		t.Errorf("the record is %+v", r)
	}
	s.gateSays("200 impostor", foreign)
	s.served(nameless, foreign)
	s.stop()
	s.configure("")
	s.start()
	s.dropped(nameless)
}

func TestAnObservedSiteBansNobodyAndSheltersNobody(t *testing.T) {
	s := newServer(t)
	s.configure(patientGate + `observe_sites: [Shop.example, "*.dev.example"]`)
	s.start()
	visit := func(site string, c client) { s.must(s.Append(site + ":80 " + lines(time.Now(), c))) }
	visit("www.shop.example", nameless)
	visit("a.dev.example", foreign)
	if r := s.await("observe", nameless, foreign); r.Held != record.SiteObserves {
		t.Errorf("the record is %+v", r)
	}
	s.gateSays("200 impostor", forged)
	visit("blog.example", nameless)
	s.await(record.BanEvent, nameless)
	scanned, err := rig.Decode[record.Record](s.do("scan", "--json", s.Path("access.log")))
	if err != nil || len(scanned) != 2 || scanned[0].Decision != record.Ban || scanned[1].Held != record.SiteObserves {
		t.Errorf("scan found %+v, %v", scanned, err)
	}

	s.configure(patientGate + "observe_sites: [blog.example]")
	s.do("reload")
	s.served(nameless)
}

func TestAnObservedLogBansNobodyWhateverSiteItNames(t *testing.T) {
	s := newServer(t)
	s.start()
	visit := func(c client) { s.must(s.Append("shop.example:80 " + lines(time.Now(), c))) }
	visit(nameless)
	s.await(record.BanEvent, nameless)

	s.configure(fmt.Sprintf("observe_sites: [%q]", s.Path("access.log")))
	s.do("reload")
	s.served(nameless)
	visit(foreign)
	if r := s.await("observe", foreign); r.Held != record.SiteObserves {
		t.Errorf("the record is %+v", r)
	}
}

func TestManyLogsAreSummedUp(t *testing.T) {
	s := newServer(t)
	for i := range 200 {
		s.must(s.Write(fmt.Sprintf("logs/%d.log", i), lines(time.Now(), visitor)))
	}
	s.must(s.Write("logs/7.log", strings.Repeat("nonsense\n", 30)))
	s.must(s.Write("spoofwall.yaml", "logs: [logs/*.log]"))
	s.start("--from-start")
	s.warns("log not understood", 1)
	for _, command := range []string{"status", "check"} {
		brief, _ := s.Do(command)
		whole, _ := s.Do(command, "--all")
		if strings.Count(brief, "\n") > 25 || !strings.Contains(brief, "logs/7.log") || !strings.Contains(whole, "logs/199.log") {
			t.Errorf("%s printed:\n%s", command, brief)
		}
	}
}
