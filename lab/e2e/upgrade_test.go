package e2e

import (
	"fmt"
	"hash/crc32"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"spoofwall/agent/record"
	"spoofwall/lab/rig"
)

// Where and when the files of testdata/released were written. Its README has the cast.
const releasedDir = "/run/tmp/spoofwall"

var releasedStop = time.Date(2027, 1, 2, 19, 22, 14, 0, time.UTC)

// restamp moves every time in a stored file. Times in text keep their length,
// so that the state's offset into the ban log stays right.
func restamp(text string, by time.Duration) string {
	const layout = "2006-01-02T15:04:05"
	text = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d`).ReplaceAllStringFunc(text, func(stamp string) string {
		at, _ := time.Parse(layout, stamp)
		return at.Add(by).Format(layout)
	})
	// These are the Unix times of early 2027, in seconds, milliseconds or nanoseconds.
	text = regexp.MustCompile(`\b(179|180)\d{7}(\d{3}|\d{9})?\b`).ReplaceAllStringFunc(text, func(stamp string) string {
		seconds, _ := strconv.ParseInt(stamp[:10], 10, 64)
		return fmt.Sprint(seconds+int64(by/time.Second)) + stamp[10:]
	})
	hour := func(at time.Time) string { return fmt.Sprintf(" %d\n", at.Unix()/3600) }
	return strings.ReplaceAll(text, hour(releasedStop), hour(releasedStop.Add(by)))
}

// resum gives each entry of a state of format 1 the checksum of its present text.
func resum(state string) string {
	return regexp.MustCompile(`(?m)^[0-9a-f]{8} .*$`).ReplaceAllStringFunc(state, func(line string) string {
		_, entry, _ := strings.Cut(line, " ")
		return fmt.Sprintf("%08x %s", crc32.Checksum([]byte(entry), crc32.MakeTable(crc32.Castagnoli)), entry)
	})
}

func (s *server) stat(name string) *syscall.Stat_t {
	s.t.Helper()
	info, err := os.Stat(s.Path(name))
	s.must(err)
	return info.Sys().(*syscall.Stat_t)
}

// inheritReleasedFiles leaves the server as if the release had stopped on it a minute ago.
func (s *server) inheritReleasedFiles() {
	s.t.Helper()
	s.must(os.Remove(s.Path("access.log")))
	s.must(os.CopyFS(s.Dir, os.DirFS("testdata/released")))
	by := time.Since(releasedStop).Truncate(time.Second) - time.Minute
	lists, err := filepath.Glob(s.Path("state/lists/*.json"))
	s.must(err)
	for _, path := range append(lists, s.Path("state/bans.jsonl"), s.Path("state/state")) {
		text, err := os.ReadFile(path)
		s.must(err)
		s.must(os.WriteFile(path, []byte(restamp(string(text), by)), 0o640))
	}
	// With another inode the whole ban log would be replayed, which would hide a ban lost from the state.
	access, banLog := s.stat("access.log"), s.stat("state/bans.jsonl")
	moved := strings.NewReplacer(releasedDir, s.Dir, url.QueryEscape(releasedDir), url.QueryEscape(s.Dir),
		`%2345%3A5 `, fmt.Sprintf(`%%23%d%%3A%d `, access.Dev, access.Ino),
		`"device":45,"inode":5,`, fmt.Sprintf(`"device":%d,"inode":%d,`, access.Dev, access.Ino),
		// The shared address becomes one that the old log cannot teach anew.
		"shared 198.18.0.4 ", "shared 198.18.0.9 ",
		`{"inode":11,`, fmt.Sprintf(`{"inode":%d,`, banLog.Ino))
	s.must(s.Write("state/state", resum(moved.Replace(s.read("state/state")))))
}

func TestUpgradeFromTheFirstRelease(t *testing.T) {
	s := install(t)
	s.inheritReleasedFiles()
	s.must(s.Host.ServeWeb(s.Path("access.log"), 80))
	struck, byHand, fromFleet, shared, undecided := numbered(1), numbered(2), numbered(3), numbered(9), numbered(5)
	inNetwork := client{addr: ip("2001:db8:d::99")}
	oldLog, old := s.read("state/bans.jsonl"), s.records()
	// From here on, only the saved proof speaks for this crawler.
	s.zone.Forget(googlebot.addr)

	// The ban of each of these is its latest record, and must come back whole.
	banned := []client{nameless, byHand, fromFleet, {addr: ip("2001:db8:d::1")}, {addr: ip("2001:db8:d::2")}, {addr: ip("2001:db8:d::3")}}
	wantBans := func(more int) {
		t.Helper()
		bans := map[string]record.Record{}
		for _, r := range s.bans() {
			bans[r.IP.String()] = r
		}
		for _, c := range banned {
			if got, want := bans[c.addr.String()], old[c.addr][0]; !reflect.DeepEqual(got, want) {
				t.Errorf("the ban of %s is %+v, and was %+v", c.addr, got, want)
			}
		}
		if len(bans) != len(banned)+more {
			t.Errorf("the bans are %+v", bans)
		}
	}
	wantBans(0)

	s.log(foreign) // While no daemon runs.
	s.start()
	s.await(record.BanEvent, foreign, undecided)
	s.digested(1)
	if lines := s.status().Sources[0].Lines; lines != 1 {
		t.Errorf("%d lines were read, want the one after the saved offset", lines)
	}
	wantBans(2)
	s.dropped(append(banned, inNetwork, foreign, undecided)...)
	s.served(struck, forged, shared, googlebot, visitor)

	s.log(struck)
	s.until("the second ban is made", func() bool { return len(s.records()[struck.addr]) > 1 })
	if r := s.await(record.BanEvent, struck); r.Strike != 2 || r.Until.Sub(r.Time) != 4*time.Hour {
		t.Errorf("the second ban is %+v", r)
	}
	s.log(shared)
	if r := s.await("spare", shared); r.Reason != record.SharedAddress {
		t.Errorf("the shared address has the record %+v", r)
	}
	s.refuses(s.Command("ban", googlebot.addr.String()), 1, "is not banned", "crawl-192-0-2-1.googlebot.com")
	newlyListed := client{addr: ip("198.19.1.2"), agent: rig.Googlebot}
	s.log(newlyListed)
	if r := s.await("allow", newlyListed); r.Reason != record.Listed {
		t.Errorf("the listed crawler has the record %+v", r)
	}
	for path, list := range s.lists() {
		if list.Entries != 1 || !list.Fresh {
			t.Errorf("the saved list %s is %+v", path, list)
		}
	}
	if status := s.status(); !status.Healthy {
		t.Errorf("the daemon warns: %+v", status.Warnings)
	}

	// What this version has added to the old files opens too.
	s.kill()
	s.start()
	wantBans(3)
	if !strings.HasPrefix(s.read("state/bans.jsonl"), oldLog) {
		t.Error("the old part of the ban log has changed")
	}
	s.contains(s.do("history", forged.addr.String(), "--json"), `"event":"ban"`, `"event":"unban"`)
}
