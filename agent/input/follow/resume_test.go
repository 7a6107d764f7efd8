package follow

import (
	"os"
	"testing"
	"time"

	"spoofwall/agent/input/follow/find"
)

// stoppedAfter follows a log for one line and returns the positions.
func stoppedAfter(t *testing.T, log, pattern string) []Position {
	t.Helper()
	r := follow(t, pattern)
	write(t, log, "read")
	r.expect("read")
	return r.halt()
}

func TestResumeInPlace(t *testing.T) {
	log := newLog(t, "old")
	saved := stoppedAfter(t, log, log)
	write(t, log, "while stopped")
	r := prepare(t, Options{Sources: sources(log), Saved: saved, FromStart: true}).start()
	r.expect("while stopped")
	equal(t, r.sinks[0].history, []string{"old", "read"})
}

func TestResumeAcrossRotations(t *testing.T) {
	eachRotation(t, func(t *testing.T, rotate func(testing.TB, string)) {
		log := newLog(t, "older")
		rotate(t, log)
		saved := stoppedAfter(t, log, log)
		for _, line := range []string{"rest", "middle"} {
			write(t, log, line)
			rotate(t, log)
		}
		write(t, log, "new")
		r := resumeFrom(t, saved, log)
		r.expect("rest", "middle", "new")

		keys := map[string]bool{}
		for _, p := range r.Positions() {
			keys[p.Key()] = true
		}
		equal(t, len(keys), 3)
		resumeFrom(t, r.halt(), log).expect()
	})
}

func TestResumeBeforeTheNewFileExists(t *testing.T) {
	for _, pattern := range []string{"access.log", "*.log"} {
		log := newLog(t)
		saved := stoppedAfter(t, log, beside(log, pattern))
		write(t, log, "rest")
		check(t, os.Rename(log, log+".1"))
		r := resumeFrom(t, saved, beside(log, pattern))
		r.expect("rest")
		write(t, log, "new")
		r.expect("rest", "new")
	}
}

func TestReusedInodeIsAnotherFile(t *testing.T) {
	log := newLog(t)
	saved := stoppedAfter(t, log, log)
	check(t, os.WriteFile(log, []byte("same\ninode\n"), 0o644))
	resumeFrom(t, saved, log).expect("same", "inode")
}

func TestResumeAfterInodesAreRenumbered(t *testing.T) {
	log := newLog(t)
	saved := stoppedAfter(t, log, log)
	saved[0].Device++
	saved[0].Inode++
	write(t, log, "rest")
	resumeFrom(t, saved, log).expect("rest")
}

func TestPositionOutlastsAMissingFile(t *testing.T) {
	log := newLog(t)
	saved := stoppedAfter(t, log, log)
	write(t, log, "rest")
	check(t, os.Rename(log, beside(log, "away")))
	equal(t, resumeFrom(t, saved, log).halt(), saved)
	r := resumeFrom(t, saved, log)
	check(t, os.Rename(beside(log, "away"), log))
	r.expect("rest")
}

func TestFileBornWhileStoppedIsReadFromItsStart(t *testing.T) {
	log, moved := newLog(t), newLog(t, "born before the stop")
	if info, _ := find.Stat(log); info.Born == 0 {
		t.Skip("this file system does not record when files are made")
	}
	glob := beside(log, "*.log")
	saved := stoppedAfter(t, log, glob)
	time.Sleep(20 * time.Millisecond) // file times move in steps of a few milliseconds
	check(t, os.Rename(moved, beside(log, "moved.log")))
	write(t, beside(log, "shop.log"), "new site")
	other := newLog(t, "not followed then")
	resumeFrom(t, saved, glob, other).expect("new site")
}
