package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"spoofwall/agent/record"
	"spoofwall/lab/rig"
)

func TestOutputThatNobodyReadsHoldsNothingUp(t *testing.T) {
	s := newServer(t)
	unread, output, err := os.Pipe()
	s.must(err)
	defer unread.Close()
	cmd := s.Command("run", "--json")
	cmd.Stdout, cmd.Stderr = output, output
	s.must(s.Host.Start(cmd))
	output.Close()
	defer time.AfterFunc(3*rig.Patience, func() { _ = cmd.Process.Kill() }).Stop()
	s.until("the daemon answers", func() bool { _, err := s.Do("status"); return err == nil })

	many := crowd(1000) // Far more than a pipe holds.
	s.log(many...)
	s.await(record.BanEvent, many...)
	s.ban(nameless)
	s.do("unban", nameless.addr.String())
	s.served(nameless)
	s.do("status")
	s.must(cmd.Process.Signal(syscall.SIGTERM))
	s.must(cmd.Wait())
}

func TestUnbanWithNoDaemonTouchesOnlyItsOwnBan(t *testing.T) {
	s := newServer(t)
	s.configure("deny_files: [deny.txt]\nban_files: bans")
	s.start()
	s.ban(nameless, foreign, forged)
	s.until("the deny file is full", func() bool { return strings.Count(s.read("deny.txt"), "\n") == 3 })
	s.kill()

	s.do("unban", nameless.addr.String())
	s.served(nameless)
	s.dropped(foreign, forged)
	files, _ := filepath.Glob(s.Path("bans/*"))
	if denied := s.read("deny.txt"); denied != "203.0.113.2/32\n203.0.113.3/32\n" || len(files) != 2 {
		t.Errorf("the deny file has %q, and the ban files are %v", denied, files)
	}

	s.do("cleanup")
	s.do("unban", foreign.addr.String())
	s.served(foreign, forged)
	if tables := s.nft("list tables"); strings.Contains(tables, "spoofwall") || s.read("deny.txt") != "" {
		t.Errorf("enforcement is back: %q, %q", tables, s.read("deny.txt"))
	}
	s.start()
	s.dropped(forged)
	s.served(nameless, foreign)
}

func TestAnUnbanOnAFullDiskLastsOrSaysSo(t *testing.T) {
	s := newServer(t)
	s.smallDisk()
	s.start()
	many := crowd(300)
	s.ban(many...)
	s.fillDisk()
	for _, c := range many[:20] {
		s.do("unban", c.addr.String())
	}
	s.kill()
	s.start()
	s.served(many[:20]...)
	s.dropped(many[20])

	// This is more than the room that is kept for unbans.
	if _, err := s.Do("unban", "--all"); exitCode(err) != 1 || !strings.Contains(err.Error(), "not saved") {
		t.Errorf("got %v", err)
	}
	s.served(many[20], many[299])
}

func TestAnEmptiedStateIsRecoveredFromTheRotatedBanLogs(t *testing.T) {
	s := newServer(t)
	rotate := func(script string) {
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir = s.Path("state")
		s.must(cmd.Run())
	}
	s.start()
	s.ban(nameless, foreign)
	rotate("gzip < bans.jsonl > bans.jsonl.2.gz; rm bans.jsonl; touch bans.jsonl")
	s.ban(forged)
	s.do("unban", foreign.addr.String())
	rotate("mv bans.jsonl bans.jsonl.1; touch bans.jsonl")
	s.ban(nameless6)
	s.stop()
	s.reboot()
	s.must(s.Write("state/state", ""))

	s.start()
	s.warns("state was damaged", 0)
	s.dropped(nameless, forged, nameless6)
	s.served(foreign)
}
