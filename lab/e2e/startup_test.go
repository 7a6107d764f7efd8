package e2e

import (
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"spoofwall/agent/record"
	"spoofwall/lab/fakedns"
	"spoofwall/lab/rig"
)

func TestMistakeInAFileIsOneLine(t *testing.T) {
	s := install(t)
	s.configure("prots: [80]")
	s.refuses(s.Command("run"), 1, "spoofwall.yaml:2", `"prots"`, `"ports"`)
	s.configure("ports: [80")
	s.refuses(s.Command("run"), 1, "spoofwall.yaml:")
	s.configure("")
	s.rule("google", "on_impostor: banish")
	s.refuses(s.Command("run"), 1, "rules/google.yaml:2", "banish")
	if s.hasTable() {
		t.Error("a refused start left a table")
	}
}

func TestUnreadableLogIsOneLine(t *testing.T) {
	s := install(t)
	s.refuses(s.Command("run", s.Path("no/such.log")), 1, "no/such.log", "check the path")
	s.refuses(s.Command("run", s.Dir), 1, s.Dir, "directory")
	s.must(os.Chmod(s.Path("access.log"), 0))
	s.refuses(unprivileged(s.Command("run", "--dry-run")), 1, "access.log", "permission")
	if s.hasTable() {
		t.Error("a refused start left a table")
	}
}

func TestClosedBanLogNamesItsGroup(t *testing.T) {
	s := install(t)
	s.must(os.WriteFile(s.Path("closed.jsonl"), nil, 0))
	s.refuses(unprivileged(s.Command("history", "--file", s.Path("closed.jsonl"))), 1, "closed.jsonl", "group spoofwall")
}

func TestMissingPrivilegeIsOneLine(t *testing.T) {
	s := install(t)
	s.refuses(unprivileged(s.Command("run")), 1, "CAP_NET_ADMIN", "sudo")
}

func TestSecondDaemonIsRefused(t *testing.T) {
	s := newServer(t)
	s.start()
	s.ban(nameless)
	s.refuses(s.Command("run"), 1, "another spoofwall is running", s.Path("state"))
	s.dropped(nameless)
	s.ban(foreign)
	s.do("status")
}

// dryRun pipes the cast's requests through an unprivileged dry run, which must
// judge them all before it ends.
func (s *server) dryRun() {
	s.t.Helper()
	var stdout, stderr strings.Builder
	cmd := unprivileged(s.Command("run", "--dry-run", "--json", "-"))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(lines(time.Now(), everyone...)), &stdout, &stderr
	if err := s.Host.Do(cmd.Run); err != nil {
		s.t.Fatalf("%v:\n%s", err, &stderr)
	}
	records, err := rig.Decode[record.Record](stdout.String())
	s.must(err)
	held := 0
	for _, r := range records {
		if r.Decision == record.Observe && r.Held == record.DryRun {
			held++
		}
	}
	if held != len(impostors) || len(records) != len(impostors)+len(crawlers) {
		s.t.Errorf("the dry run printed:\n%s", &stdout)
	}
	s.contains(stderr.String(), "would ban "+forged.addr.String())
}

func TestDryRunNeedsNoPrivilegeAndLeavesNoStrike(t *testing.T) {
	s := newServer(t)
	s.dryRun()
	if s.hasTable() {
		t.Error("the dry run made a table")
	}
	s.start()
	s.served(everyone...)
	s.visit(everyone...)
	s.sortedOut()
}

func TestPrivilegedDryRunLeavesTheKernelAlone(t *testing.T) {
	s := newServer(t)
	s.start("--dry-run")
	s.visit(nameless)
	s.await("observe", nameless)
	s.refuses(s.Command("ban", foreign.addr.String()), 1, "dry run")
	if s.hasTable() {
		t.Error("the dry run made a table")
	}
}

func TestDryRunBesideADaemonChangesNothing(t *testing.T) {
	s := newServer(t)
	s.start()
	// Unlike a rule's ban, one by hand gives the daemon nothing to write later.
	s.do("ban", numbered(1).addr.String())
	before := s.read("state/state") + s.read("state/bans.jsonl")
	s.dryRun()
	files, err := filepath.Glob(s.Path("state/*"))
	s.must(err)
	if after := s.read("state/state") + s.read("state/bans.jsonl"); after != before || len(files) != 4 {
		t.Errorf("the state is now %s, and went from\n%s\nto\n%s", files, before, after)
	}
	s.served(everyone...)
	s.dropped(numbered(1))
	s.do("status")
}

func TestStandardInputIsEnforcedAndEndsTheRun(t *testing.T) {
	s := newServer(t)
	cmd := s.Command("run", "-")
	cmd.Stdin = strings.NewReader(lines(time.Now(), everyone...))
	_, err := s.Host.Run(cmd)
	s.must(err)
	s.sortedOut()
}

func TestSIGTERMStopsCleanlyInTheMiddleOfLookups(t *testing.T) {
	s := newServer(t)
	s.configure("dns_timeout: 30s")
	s.start()
	s.ban(nameless)
	s.zone.FailAddr(forged.addr, fakedns.Timeout)
	s.log(forged)
	s.until("the lookup hangs", func() bool { return s.zone.QueriesFor(forged.addr) > 0 })
	s.stop()
	s.contains(s.Output(), "stopped")
	s.dropped(nameless)
	if _, err := os.Stat(s.Path("state/control.sock")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the socket is left: %v", err)
	}

	s.log(foreign)
	s.zone.FailAddr(forged.addr, fakedns.None)
	s.start()
	s.dropped(forged, foreign)
}

func TestNoFileIsOpenToOthers(t *testing.T) {
	s := newServer(t)
	s.online().good()
	// With no mask, the modes are the ones that spoofwall asked for.
	s.onOwnThread(syscall.CLONE_FS, func() error {
		syscall.Umask(0)
		return s.Start()
	})
	s.ban(nameless)
	var seen []string
	s.must(filepath.Walk(s.Path("state"), func(path string, info fs.FileInfo, err error) error {
		seen = append(seen, path)
		if err == nil && info.Mode()&0o007 != 0 {
			t.Errorf("%s has mode %s", path, info.Mode())
		}
		return err
	}))
	s.contains(strings.Join(seen, "\n"), "state/state", "bans.jsonl", "control.sock", "lists/list-")
}

// onOwnThread calls fn on a thread that shares less with the other tests, and
// that ends with it.
func (s *server) onOwnThread(unshare int, fn func() error) {
	s.t.Helper()
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := syscall.Unshare(unshare)
		if err == nil {
			err = fn()
		}
		result <- err
	}()
	s.must(<-result)
}

func TestResolversComeFromResolvConf(t *testing.T) {
	s := newServer(t)
	serveAt := func(address string, zone *fakedns.Zone) {
		s.must(s.Host.Do(func() error {
			_, stop, err := fakedns.ListenAt(zone, netip.MustParseAddrPort(address))
			if err == nil {
				t.Cleanup(stop)
			}
			return err
		}))
	}
	serveAt("127.0.0.53:53", s.zone)
	serveAt("[::1]:53", s.zone)
	s.must(s.Write("etc/resolv.conf", "search example.net\nnameserver 127.0.0.53\noptions edns0\n"))
	s.useResolvers()
	s.onOwnThread(syscall.CLONE_NEWNS, func() error {
		if err := syscall.Mount(s.Path("etc"), "/etc", "", syscall.MS_BIND, ""); err != nil {
			return err
		}
		return s.Start()
	})
	if r := s.ban(nameless); r.Evidence.Resolver != "127.0.0.53:53" {
		t.Errorf("the resolver was %s", r.Evidence.Resolver)
	}

	s.must(s.Write("etc/resolv.conf", "nameserver ::1\n"))
	s.until("the new resolver is taken up", func() bool {
		resolvers := s.status().Resolvers
		return len(resolvers) > 0 && resolvers[0].Address == "[::1]:53"
	})
	if r := s.ban(forged); r.Evidence.Resolver != "[::1]:53" {
		t.Errorf("the resolver was %s", r.Evidence.Resolver)
	}
}
