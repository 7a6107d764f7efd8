package follow

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"spoofwall/lab/need"
)

// compress replaces a file with its archive, made by the real program.
func compress(t testing.TB, program, path string) {
	t.Helper()
	if out, err := exec.Command(need.Program(t, program), "-q", path).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	check(t, os.RemoveAll(path))
}

func collect(lines *[]string) func([]byte) {
	return func(block []byte) {
		*lines = append(*lines, strings.Split(strings.TrimSuffix(string(block), "\n"), "\n")...)
	}
}

func olderExcerpt(t testing.TB, path string, logs int) (name string, lines []string) {
	t.Helper()
	name, err := OlderExcerpt(t.Context(), path, logs, collect(&lines))
	check(t, err)
	return name, lines
}

// recalled returns what the Sinks of older copies were given.
func (r *run) recalled() (lines []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.sinks {
		if s.older != "" {
			equal(r.t, len(s.lines), 0)
			lines = append(lines, s.history...)
		}
	}
	return lines
}

func TestNewestCopyComesBeforeTheFirstLine(t *testing.T) {
	for _, c := range []struct{ newest, older, program string }{
		{"access.log.1", "access.log.2", ""},
		{"access.log.9", "access.log.10", "gzip"},
		{"access.log.1", "access.log.2", "zstd"},
		{"access.log-20270102", "access.log-20261231", ""},
		{"access.log-20270102", "access.log-20261231", "gzip"},
		{"old/access.log.1", "old/access.log.2", "gzip"},
	} {
		for _, start := range []string{"end", "start", "empty", "missing"} {
			t.Run(fmt.Sprint(c, start), func(t *testing.T) {
				log := beside(newLog(t), "site/access.log")
				for name, line := range map[string]string{c.newest: "yesterday", c.older: "long ago"} {
					write(t, beside(log, name), line)
					if c.program != "" {
						compress(t, c.program, beside(log, name))
					}
				}
				switch start {
				case "end":
					write(t, log, "earlier")
				case "empty":
					write(t, log)
				case "start":
					write(t, log, "new")
				}
				r := prepare(t, Options{Sources: sources(log), FromStart: start == "start"})
				release := r.stall()
				r.start()
				if start != "start" {
					write(t, log, "new")
				}
				r.untilStalled()
				equal(t, r.recalled(), []string{"yesterday"})
				release()
				r.expect("new")
				equal(t, r.sinks[0].name, log)
				name, lines := olderExcerpt(t, log, 1)
				equal(t, name, r.sinks[0].older)
				equal(t, lines, []string{"yesterday"})
			})
		}
	}
}

func TestNoLineIsRecalledThatWasReadLive(t *testing.T) {
	eachRotation(t, func(t *testing.T, rotate func(testing.TB, string)) {
		log := newLog(t, "yesterday")
		rotate(t, log)
		r := follow(t, log)
		write(t, log, "one")
		r.expect("one")
		rotate(t, log)
		write(t, log, "two")
		r.expect("one", "two")
		equal(t, r.recalled(), []string{"yesterday"})
	})
}

func TestWhichCopyIsOlder(t *testing.T) {
	log := newLog(t, "live")
	for _, name := range []string{"access.log.2", "access.log.3", "access.log.3.gz", "192.0.2.1.log", "192.0.2.2.log",
		"shop-20270101.log", "shop-20270102.log", "archive/access.log", "archive/access.log.4", "blog/access.log.4"} {
		write(t, beside(log, name), name)
	}
	write(t, log+".1")
	compress(t, "gzip", log+".2")
	check(t, os.Symlink(log, beside(log, "link.log")))
	for name, want := range map[string][]string{
		"access.log":        {"access.log.2"}, // The first copy is empty.
		"link.log":          {"access.log.2"},
		"access.log.1":      {"access.log.2"},
		"access.log.2.gz":   {"access.log.3"}, // Its archive is unfinished.
		"access.log.3":      nil,              // Those below belong to other logs.
		"192.0.2.1.log":     nil,
		"shop-20270102.log": {"shop-20270101.log"},
		"missing.log":       nil,
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(filepath.Dir(log))
			_, lines := olderExcerpt(t, name, 1)
			equal(t, lines, want)
		})
	}
}

func TestExcerptIsWhatTheFollowerGives(t *testing.T) {
	all := numbered("a", 60_000)
	log := newLog(t, all...)
	write(t, log+".1", append([]string{"#Fields"}, all...)...)
	_, plain := olderExcerpt(t, log, 1)
	compress(t, "gzip", log+".1")
	r := follow(t, log)
	write(t, log, "new")
	r.expect("new")
	equal(t, r.recalled(), plain)
	equal(t, []string{plain[0], plain[len(plain)-1]}, []string{"#Fields", all[len(all)-1]})
	if len(plain) >= len(all) {
		t.Errorf("all %d lines were given", len(plain))
	}

	r.halt()
	var own []string
	check(t, os.Truncate(log, int64(len(all)*(len(all[0])+1))))
	check(t, Excerpt(log, 1, collect(&own)))
	equal(t, own, r.sinks[1].history)
}

func TestLargeArchiveIsUnpackedOnlySoFar(t *testing.T) {
	const logs = 1000
	log, all := newLog(t), numbered("a", 20_000)
	write(t, log+".1", all...)
	compress(t, "zstd", log+".1")
	_, lines := olderExcerpt(t, log, logs)
	size := len(all[0]) + 1
	equal(t, slices.Index(all, lines[len(lines)-1]), unpackBudget/logs/size-1)
	if len(lines)*size > 2*excerptBudget/logs {
		t.Errorf("%d lines are over the budget", len(lines))
	}
}
