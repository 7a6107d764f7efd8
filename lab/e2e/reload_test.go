package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"spoofwall/agent/record"
	"spoofwall/lab"
)

func TestAllowEntryLiftsABanOnSIGHUP(t *testing.T) {
	s := newServer(t)
	s.start()
	s.ban(nameless, forged)
	s.configure(fmt.Sprintf("allow: [{address: %s, note: SEO audit}]", nameless.addr))
	s.must(s.Process().Signal(syscall.SIGHUP))
	s.awaitOutput("reloaded")
	s.served(nameless)
	s.dropped(forged)
	if r := s.await(record.UnbanEvent, nameless); r.Reason != record.AllowList || r.Detail != "SEO audit" {
		t.Errorf("the record is %+v", r)
	}
}

func TestAllowEntryEndsByItself(t *testing.T) {
	s := newServer(t)
	s.start()
	until := time.Now().Add(5 * time.Second).UTC().Truncate(time.Second)
	s.configure(fmt.Sprintf("allow: [{address: %s, until: %s}]", nameless.addr, until.Format(time.RFC3339)))
	s.do("reload")
	s.until("it is banned", func() bool {
		s.log(nameless)
		return len(onlyBans(s.records()[nameless.addr])) > 0
	})
	if r := s.await(record.BanEvent, nameless); r.Time.Before(until) {
		t.Errorf("banned at %s, and allowed until %s", r.Time, until)
	}
	s.dropped(nameless)
}

func TestReloadAppliesPortsRulesAndLogs(t *testing.T) {
	s := newServer(t)
	s.must(s.Host.Echo(lab.TCP, 8443))
	s.start()
	s.ban(nameless, foreign)
	s.must(s.Write("other.log", ""))
	s.must(s.Write("spoofwall.yaml", "logs: [access.log, other.log]\nports: [80, 8443]\n"))
	s.rule("yandex", "on_impostor: observe")
	s.contains(s.do("reload"), "Reloaded")
	if s.answers(lab.TCP, nameless, 8443) {
		t.Error("the ban does not cover the new port")
	}
	if r := s.await(record.UnbanEvent, foreign); r.Reason != record.RuleChanged {
		t.Errorf("the record is %+v", r)
	}
	s.must(s.Write("other.log", lines(time.Now(), nameless6, forged)))
	s.await("observe", nameless6)
	s.dropped(forged)
	s.served(foreign, nameless6)
}

func TestBadFileLeavesTheRunningRulesInForce(t *testing.T) {
	s := newServer(t)
	s.start()
	s.ban(nameless)
	// The good file must not be applied without the bad one.
	s.configure("allow: [203.0.113.0/24]")
	s.rule("google", "ban_time: [1h]")
	s.must(s.Process().Signal(syscall.SIGHUP))
	s.contains(s.warns("reload failed", 1), "rules/google.yaml:2")
	s.refuses(s.Command("reload"), 1, "rules/google.yaml:2", `"ban_times"`)
	s.dropped(nameless)
	s.ban(forged)
	if strings.Contains(s.Output(), "reloaded") {
		t.Error("the daemon says that it reloaded")
	}

	s.rule("google", "ban_times: [1h]")
	s.do("reload")
	s.served(nameless, forged)
	s.recovers("reload failed")
}
