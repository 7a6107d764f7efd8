package e2e

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"spoofwall/agent/record"
	"spoofwall/lab"
	"spoofwall/lab/rig"
)

// smallDisk gives the state directory a file system of its own.
func (s *server) smallDisk() {
	s.t.Helper()
	s.must(os.Mkdir(s.Path("state"), 0o750))
	s.must(syscall.Mount("tmpfs", s.Path("state"), "tmpfs", 0, "size=1m,mode=750"))
	s.t.Cleanup(func() { _ = syscall.Unmount(s.Path("state"), syscall.MNT_DETACH) })
}

func (s *server) fillDisk() {
	s.t.Helper()
	if err := os.WriteFile(s.Path("state/ballast"), make([]byte, 2<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
		s.t.Fatalf("the disk did not fill: %v", err)
	}
}

// outlastFullDisk brings more impostors than the files' last blocks have room
// for, and then frees the disk.
func (s *server) outlastFullDisk() {
	s.t.Helper()
	many := crowd(30)
	s.log(many...)
	s.log(innocent...)
	s.digested(len(many) + len(innocent))
	s.contains(s.warns("ban log not writable", 1), "no space left")
	s.contains(s.warns("state not writable", 1), "no space left")
	s.served(innocent...)
	for _, c := range many {
		if !s.answers(lab.TCP, c, 80) {
			s.banCount(1, c)
		}
	}

	s.must(os.Remove(s.Path("state/ballast")))
	s.await(record.BanEvent, many...)
	s.recovers("ban log not writable")
	s.kill()
	s.reboot()
	s.start()
	s.dropped(many...)
	s.banCount(1, many...)
	_, err := rig.Decode[record.Record](s.read("state/bans.jsonl"))
	s.must(err)
	if w, up := s.warning("state was damaged"); up {
		s.t.Error(w.Detail)
	}
}

func TestDiskFillsUp(t *testing.T) {
	s := newServer(t)
	s.smallDisk()
	s.start()
	s.ban(nameless)
	s.fillDisk()
	s.outlastFullDisk()
	s.dropped(nameless)
}

func TestFirstStartOnAFullDisk(t *testing.T) {
	s := newServer(t)
	s.smallDisk()
	s.fillDisk()
	s.start()
	s.outlastFullDisk()
}

func TestBansAreRestoredAndLiftedOnAFullDisk(t *testing.T) {
	s := newServer(t)
	s.smallDisk()
	s.start()
	s.ban(impostors...)
	s.stop()
	s.reboot()
	s.fillDisk()
	s.start()
	s.dropped(impostors...)
	s.do("unban", "--all")
	s.served(impostors...)
	s.outlastFullDisk()
	s.served(impostors...)
}
