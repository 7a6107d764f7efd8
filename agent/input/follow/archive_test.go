package follow

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"spoofwall/lab/need"
)

// eachCompression runs a test with the real logrotate, set up in each usual way.
func eachCompression(t *testing.T, test func(t *testing.T, log string, rotate func())) {
	for name, directives := range map[string]string{
		"gzip":         "create",
		"delayed":      "create\ndelaycompress",
		"copytruncate": "copytruncate",
		"zstd":         "create\ncompresscmd " + need.Program(t, "zstd") + "\ncompressext .zst",
		"dateext":      "create\ndateext\ndateformat -202701DAY",
		"olddir":       "create\nolddir old\ncreateolddir",
	} {
		t.Run(name, func(t *testing.T) {
			logrotate, log, own, day := need.Program(t, "logrotate"), newLog(t), t.TempDir(), 10
			test(t, log, func() {
				day++
				config := fmt.Sprintf("%s {\nrotate 50\ncompress\n%s\n}\n", log, strings.ReplaceAll(directives, "DAY", fmt.Sprint(day)))
				check(t, os.WriteFile(own+"/config", []byte(config), 0o644))
				if out, err := exec.Command(logrotate, "--force", "--state", own+"/state", own+"/config").CombinedOutput(); err != nil {
					t.Fatalf("%v\n%s", err, out)
				}
				time.Sleep(10 * time.Millisecond) // File times move in steps of a few milliseconds.
			})
		})
	}
}

func TestCompressedCopiesAreFinishedAfterAStop(t *testing.T) {
	for _, rotations := range []int{1, 2, 4} {
		for _, before := range [][]string{nil, numbered("read", 4000)} {
			t.Run(fmt.Sprintf("%d rotations after %d lines", rotations, len(before)), func(t *testing.T) {
				eachCompression(t, func(t *testing.T, log string, rotate func()) {
					write(t, log, "older")
					rotate()
					r := follow(t, log)
					write(t, log, before...)
					r.expect(before...)
					saved := r.halt()
					time.Sleep(10 * time.Millisecond)

					var want []string
					for i := range rotations {
						lines := numbered(fmt.Sprint("missed", i), 50)
						write(t, log, lines...)
						want = append(want, lines...)
						rotate()
					}
					write(t, log, "new")
					r = resumeFrom(t, saved, log)
					r.expect(append(want, "new")...)
					equal(t, r.Status(), []Status{{Name: log}})
					equal(t, r.recalled(), []string{"older"})
					resumeFrom(t, r.halt(), log).expect()
				})
			})
		}
	}
}

func TestCompressionWhileRunningRepeatsNothing(t *testing.T) {
	eachCompression(t, func(t *testing.T, log string, rotate func()) {
		r := follow(t, log)
		var want []string
		for i := range 12 {
			lines := numbered(fmt.Sprint("day", i), 20*(i%3))
			write(t, log, lines...)
			want = append(want, lines...)
			rotate()
		}
		r.expectAnyOrder(want...)
		resumeFrom(t, r.halt(), log).expect()
	})
}

func TestStopInsideAnArchive(t *testing.T) {
	log, rest := newLog(t), numbered("rest", 60_000)
	saved := stoppedAfter(t, log, log)
	write(t, log, rest...)
	renameAndCreate(t, log)
	compress(t, "gzip", log+".1")

	r := prepare(t, Options{Sources: sources(log), Saved: saved})
	r.stall()
	r.start().untilStalled()
	r.gate <- struct{}{}
	r.until("one block", func() bool { return len(r.got()) > 0 })
	saved = r.halt()
	first := r.got()
	if len(first) == len(rest) {
		t.Fatal("the archive was read in one block")
	}
	check(t, os.Rename(log+".1.gz", log+".2.gz"))
	resumeFrom(t, saved, log).expect(rest[len(first):]...)
}

// Caddy's archives have the time when they were made, not that of their last line.
func TestLateArchiveOfAFinishedFileIsNotReadAgain(t *testing.T) {
	log := newLog(t)
	r := follow(t, log)
	write(t, log, "read")
	r.expect("read")
	renameAndCreate(t, log)
	r.until("the new file", func() bool { return len(r.Positions()) == 2 })
	r.expect("read")
	saved := slices.DeleteFunc(r.halt(), func(p Position) bool { return p.Rotated })
	time.Sleep(10 * time.Millisecond)
	compress(t, "gzip", log+".1")
	check(t, os.Chtimes(log+".1.gz", time.Now(), time.Now()))
	write(t, log, "new")
	resumeFrom(t, saved, log).expect("new")
}

func TestDamagedArchiveYieldsWhatItCanAndHoldsNothingUp(t *testing.T) {
	log, rest := newLog(t), numbered("rest", 5000)
	saved := stoppedAfter(t, log, log)
	write(t, log, rest...)
	renameAndCreate(t, log)
	compress(t, "gzip", log+".1")
	info, err := os.Stat(log + ".1.gz")
	check(t, err)
	check(t, os.Truncate(log+".1.gz", info.Size()/2))
	write(t, log, "new")
	r := resumeFrom(t, saved, log)
	r.until("the live log", func() bool { return slices.Contains(r.got(), "new") })
	got := r.settled(2000)
	equal(t, got[:len(got)-1], rest[:len(got)-1])
	equal(t, r.Status(), []Status{{Name: log}})
}
