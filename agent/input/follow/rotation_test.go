package follow

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"spoofwall/agent/input/follow/find"
)

func TestRotationGivesTheNewTextItsOwnSink(t *testing.T) {
	eachRotation(t, func(t *testing.T, rotate func(testing.TB, string)) {
		log := newLog(t, "old")
		r := follow(t, log)
		write(t, log, "one")
		rotate(t, log)
		write(t, log, "two")
		r.expect("one", "two")
		equal(t, len(r.sinks), 2)
		equal(t, r.sinks[1].lines, []string{"two"})
	})
}

func TestRotationsWhileTheSinkIsStalled(t *testing.T) {
	eachRotation(t, func(t *testing.T, rotate func(testing.TB, string)) {
		log := newLog(t)
		r := follow(t, log)
		release := r.stall()
		want := []string{"first"}
		write(t, log, "first")
		r.untilStalled()
		for i := range 12 {
			lines := numbered(fmt.Sprint(i), 1000+i)
			want = append(want, lines...)
			write(t, log, lines...)
			rotate(t, log)
		}
		release()
		r.expectAnyOrder(want...)
	})
}

func TestFilesThatComeAndGoUnseen(t *testing.T) {
	eachRotation(t, func(t *testing.T, rotate func(testing.TB, string)) {
		log := newLog(t, "rotated before the start")
		rotate(t, log)
		r := prepare(t, Options{Sources: sources(log)})
		for _, line := range []string{"one", "two", "three"} {
			write(t, log, line)
			rotate(t, log)
		}
		write(t, log, "four")
		r.start().expect("one", "two", "three", "four")
	})
}

func TestLateWritesToTheRenamedFile(t *testing.T) {
	log := newLog(t)
	r := follow(t, log)
	renameAndCreate(t, log)
	write(t, log, "new")
	r.expect("new")
	write(t, log+".1", "late")
	r.until("the late line", func() bool { return len(r.got()) == 2 })
	r.expect("new", "late")
}

func TestRotatedFileIsClosedOnlyOnceItsWriterHasMovedOn(t *testing.T) {
	log := newLog(t, "old")
	r := prepare(t, Options{Sources: sources(log)})
	r.linger = 0
	r.start()
	renameAndCreate(t, log)
	r.expect()
	write(t, log+".1", "never reopened")
	r.expect("never reopened")
	write(t, log, "reopened")
	r.until("the old file to close", func() bool { return len(r.Positions()) == 1 })
	r.expect("never reopened", "reopened")
}

func TestFileRotatedBeforeTheStartIsNotRead(t *testing.T) {
	log := newLog(t, "old")
	if info, _ := find.Stat(log); info.Born == 0 {
		t.Skip("this file system does not record when files are made")
	}
	time.Sleep(20 * time.Millisecond) // file times move in steps of a few milliseconds
	renameAndCreate(t, log)
	r := follow(t, log)
	write(t, log+".1", "late")
	write(t, log, "new")
	r.expect("new")
}

func TestTruncatedAndRegrownWithoutACopy(t *testing.T) {
	log := newLog(t, numbered("old", 10)...)
	r := prepare(t, Options{Sources: sources(log)})
	check(t, os.Truncate(log, 0))
	want := numbered("new", 20)
	write(t, log, want...)
	r.start().expect(want...)
}

func TestCopyShorterThanWhatWasReadIsNotReadAgain(t *testing.T) {
	log := newLog(t)
	r := follow(t, log)
	write(t, log, "one", "written between copy and truncation")
	r.settled(2)
	write(t, log+".1", "one")
	check(t, os.Truncate(log, 0))
	write(t, log, "two")
	r.expect("one", "written between copy and truncation", "two")
}

func TestCopyOverwrittenInPlace(t *testing.T) {
	log := newLog(t)
	r := follow(t, log)
	var want []string
	for i := range 3 {
		lines := numbered(fmt.Sprint(i), 3)
		want = append(want, lines...)
		write(t, log, lines...)
		text, err := os.ReadFile(log)
		check(t, err)
		check(t, os.WriteFile(log+".1", text, 0o644))
		check(t, os.Truncate(log, 0))
		r.expect(want...)
	}
}

func TestDeletedAndCreatedLater(t *testing.T) {
	for name, doomed := range map[string]func(string) string{"file": filepath.Clean, "directory": filepath.Dir} {
		t.Run(name, func(t *testing.T) {
			log := newLog(t)
			r := follow(t, log)
			write(t, log, "one")
			check(t, os.RemoveAll(doomed(log)))
			r.expect("one")
			mentions(t, r.problem(log), log, "no such file")
			write(t, log, "two")
			r.expect("one", "two")
			check(t, r.problem(log))
		})
	}
}

func TestAnotherFileRenamedOverTheLog(t *testing.T) {
	log := newLog(t, "old")
	r := follow(t, log)
	write(t, beside(log, "next"), "new")
	check(t, os.Rename(beside(log, "next"), log))
	r.expect("new")
}

func retarget(t *testing.T, link, target string) {
	t.Helper()
	check(t, os.Symlink(target, link+".tmp"))
	check(t, os.Rename(link+".tmp", link))
}

func TestSymlinkRotation(t *testing.T) {
	first, second, link := newLog(t, "old"), newLog(t, "three"), filepath.Join(t.TempDir(), "current")
	retarget(t, link, first)
	r := follow(t, link)
	write(t, first, "one")
	renameAndCreate(t, first)
	write(t, first, "two")
	r.expect("one", "two")
	retarget(t, link, second)
	r.expect("one", "two", "three")

	saved := r.halt()
	write(t, second, "four")
	retarget(t, link, newLog(t, "five"))
	resumeFrom(t, saved, link).expect("four", "five")
}

func TestEveryLineOnceWhateverHappens(t *testing.T) {
	eachRotation(t, func(t *testing.T, rotate func(testing.TB, string)) {
		for seed := range 20 {
			steps := rapid.SliceOfN(rapid.SampledFrom([]string{"write", "write", "rotate", "rotate", "stop", "start", "wait"}), 30, 40).Example(seed)
			log := newLog(t, "old")
			pattern := []string{log, beside(log, "*")}[seed%2]
			r := follow(t, pattern)
			var want, got []string
			var saved []Position
			for i, step := range append(steps, "start") {
				switch {
				case step == "write":
					lines := numbered(fmt.Sprint(i), 1+i%3*20)
					want = append(want, lines...)
					write(t, log, lines...)
				case step == "rotate":
					rotate(t, log)
				case step == "stop" && r != nil:
					saved = r.halt()
					got, r = append(got, r.got()...), nil
				case step == "start" && r == nil:
					r = resumeFrom(t, saved, pattern)
				case step == "wait" && r != nil:
					r.settled(len(want) - len(got))
				}
			}
			got = append(got, r.settled(len(want)-len(got))...)
			r.halt()
			if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))) {
				t.Fatalf("got %d lines for %d after %v", len(got), len(want), steps)
			}
		}
	})
}
