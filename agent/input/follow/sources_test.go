package follow

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestGlobPicksUpNewFilesFromTheirFirstLine(t *testing.T) {
	dir := t.TempDir()
	glob := filepath.Join(dir, "*", "logs", "*.log")
	r := follow(t, glob)
	mentions(t, r.problem(glob), "no live log matches")
	write(t, filepath.Join(dir, "shop", "logs", "a.log"), "one")
	r.until("the poll to find it", func() bool { return len(r.got()) == 1 })
	check(t, r.problem(glob))
}

func TestGlobReadsNoCopy(t *testing.T) {
	log := newLog(t, "old")
	r := prepare(t, Options{Sources: sources(beside(log, "*"))})
	r.linger = 0
	r.start()
	write(t, log, "one")
	rolled := beside(log, "access-2027-01-02T12-09-01.231.log")
	check(t, os.Rename(log, rolled))
	r.expect("one")
	write(t, log, "two")
	writeRaw(t, rolled+".gz", gzipped(t, "old\none\n"))
	check(t, os.Remove(rolled))
	write(t, beside(log, "gone.log.3"), "left behind")
	r.expect("one", "two")
	equal(t, r.Status(), []Status{{Name: log}})
}

func TestGlobFollowsDatedLogs(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "access-2027-01-01.log"), "old")
	r := follow(t, filepath.Join(dir, "*.log"))
	write(t, filepath.Join(dir, "access-2027-01-02.log"), "new day")
	r.expect("new day")
}

func TestLogRenamedWithinAGlobIsReadOnce(t *testing.T) {
	log := newLog(t)
	glob, renamed := beside(log, "*.log"), beside(log, "renamed.log")
	r := follow(t, glob)
	write(t, log, "one")
	check(t, os.Rename(log, renamed))
	write(t, renamed, "two")
	r.expect("one", "two")
	saved := r.halt()
	write(t, renamed, "three")
	check(t, os.Rename(renamed, beside(log, "again.log")))
	resumeFrom(t, saved, glob).expect("three")
}

func TestFileWithSeveralNamesIsReadOnce(t *testing.T) {
	log := newLog(t)
	check(t, os.Symlink(log, beside(log, "a-link.log")))
	r := prepare(t, Options{Sources: []Source{{Path: log, Tag: "first"}, {Path: beside(log, "*.log"), Tag: "second"}}}).start()
	write(t, log, "one")
	r.expect("one")
	equal(t, r.sinks[0].tag, "first")
	equal(t, r.Status(), []Status{{Name: log}})
	renameAndCreate(t, log)
	write(t, log, "two")
	r.expect("one", "two")
	equal(t, r.sinks[len(r.sinks)-1].tag, "first")
}

func TestMissingSourceIsReportedAndAwaited(t *testing.T) {
	absent := filepath.Join(t.TempDir(), "later", "access.log")
	r := follow(t, absent)
	mentions(t, r.problem(absent), absent, "no such file")
	write(t, absent, "one")
	r.expect("one")
}

func TestNewRefuses(t *testing.T) {
	log := newLog(t)
	fifo, packed := beside(log, "fifo"), beside(log, "packed")
	check(t, syscall.Mkfifo(fifo, 0o600))
	writeRaw(t, packed, "\x1f\x8b\x08")
	for want, paths := range map[string][]string{
		`close the "["`:  {log, beside(log, "a*[")},
		"is a directory": {log, filepath.Dir(log)},
		"pipe or device": {fifo, os.DevNull, beside(log, "absent")},
		"spoofwall scan": {packed},
		"is empty":       {""},
	} {
		_, err := New(Options{Sources: sources(paths...)})
		mentions(t, err, want)
	}
	mentions(t, follow(t, log, fifo).problem(fifo), "spoofwall run -")
}

func TestCauseLeavesOutTheName(t *testing.T) {
	statuses := follow(t, beside(newLog(t), "absent")).Status()
	equal(t, statuses[0].Cause(), "no such file or directory; check the path")
}

func TestRelativePathFromADeletedDirectory(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	check(t, os.Remove(dir))
	_, err := New(Options{Sources: sources("access.log")})
	mentions(t, err, "access.log", "full path")
}

func TestUnreadableSources(t *testing.T) {
	if os.Getuid() == 0 {
		// Root may read anything, so the test runs again as nobody.
		cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
		cmd.Dir, cmd.Env = "/", []string{"TMPDIR=/tmp"}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	file, inDir, good := newLog(t, "old"), newLog(t, "old"), newLog(t)
	glob := beside(inDir, "*.log")
	check(t, os.Chmod(file, 0))
	check(t, os.Chmod(filepath.Dir(inDir), 0))
	for _, path := range []string{file, glob} {
		_, err := New(Options{Sources: sources(path)})
		mentions(t, err, path, "permission denied", "run as root")
	}
	r := follow(t, file, glob, good)
	mentions(t, r.problem(file), "permission denied")
	check(t, os.Chmod(file, 0o644))
	check(t, os.Chmod(filepath.Dir(inDir), 0o755))
	r.expect()
	write(t, file, "one")
	write(t, inDir, "two")
	r.expectAnyOrder("one", "two")

	check(t, os.Chmod(filepath.Dir(file), 0))
	r.expectAnyOrder("one", "two")
	mentions(t, r.problem(file), "permission denied")
	check(t, os.Chmod(filepath.Dir(file), 0o755))
	write(t, file, "three")
	r.expectAnyOrder("one", "two", "three")
}

func TestUpdate(t *testing.T) {
	kept, dropped, added := newLog(t), newLog(t), newLog(t, "old")
	r := follow(t, kept, dropped)
	write(t, kept, "one")
	r.expect("one")
	r.Update([]Source{{Path: beside(kept, "*.log"), Tag: "json"}, {Path: added}, {Path: "/["}})
	write(t, dropped, "unwanted")
	write(t, kept, "two")
	r.expect("one", "two")
	r.mu.Lock()
	retagged := r.sinks[slices.IndexFunc(r.sinks, func(s *recorder) bool { return s.tag == "json" })]
	r.mu.Unlock()
	equal(t, [][]string{retagged.history, retagged.lines}, [][]string{{"one"}, {"two"}})
	write(t, added, "three")
	r.expect("one", "two", "three")
	equal(t, len(r.Positions()), 2)
	mentions(t, r.problem("/["), "syntax error")
}

func TestDiscover(t *testing.T) {
	root = t.TempDir()
	t.Cleanup(func() { root = "/" })
	equal(t, Discover(), nil)
	logs := []string{
		"var/log/nginx/access.log", "var/log/nginx/shop.log", "var/log/httpd/ssl_access_log",
		"var/log/apache2/domlogs/example.com", "var/log/apache2/domlogs/example.com-ssl_log",
		"var/www/vhosts/system/example.com/logs/proxy_access_ssl_log",
	}
	for _, name := range append(logs,
		"var/log/nginx/error.log", "var/log/nginx/access.log.1", "var/log/httpd/ssl_error_log", "var/log/httpd/ssl_request_log",
		"var/log/apache2/domlogs/example.com-bytes_log", "var/log/apache2/domlogs/user/example.com", "home/ann/logs/nginx/access.log",
	) {
		write(t, filepath.Join(root, name), name)
	}
	r := prepare(t, Options{Sources: Discover(), FromStart: true}).start()
	r.expectAnyOrder(logs...)
	write(t, filepath.Join(root, "var/log/nginx/new.error.log"), "error")
	write(t, filepath.Join(root, "var/log/nginx/new.access.log"), "new site")
	r.expectAnyOrder(append(logs, "new site")...)
}

func pipeToStdin(t *testing.T) *os.File {
	t.Helper()
	in, out, err := os.Pipe()
	check(t, err)
	old := os.Stdin
	os.Stdin = in
	t.Cleanup(func() {
		os.Stdin = old
		out.Close()
		in.Close()
	})
	return out
}

func TestStdinAloneEndsTheRun(t *testing.T) {
	out := pipeToStdin(t)
	r := follow(t, "-")
	_, err := out.WriteString("a\n")
	check(t, err)
	r.expect("a")
	_, err = out.WriteString(strings.Repeat("x", 3*MaxLine) + "\nlast")
	check(t, err)
	out.Close()
	check(t, <-r.done)
	r.expect("a", "last")
	equal(t, r.tooLong, 1)
	equal(t, r.sinks[0].name, "stdin")
}

func TestStdinBesideAFile(t *testing.T) {
	log := newLog(t)
	pipeToStdin(t).Close()
	r := follow(t, "-", log)
	r.until("the input to end", func() bool { return r.problem("stdin") != nil })
	write(t, log, "one")
	r.expect("one")
}

func TestBlockedStdinDoesNotDelayTheStop(t *testing.T) {
	pipeToStdin(t)
	equal(t, follow(t, "-").halt(), []Position{})
}

func TestANewTagOpensSinksBeforeTheNextLine(t *testing.T) {
	log := newLog(t)
	pipeToStdin(t)
	r := follow(t, "-", log)
	r.Update([]Source{{Path: "-", Tag: "new"}, {Path: log, Tag: "new"}})
	for _, name := range []string{"stdin", log} {
		r.until("a new sink for "+name, func() bool {
			r.mu.Lock()
			defer r.mu.Unlock()
			return slices.ContainsFunc(r.sinks, func(s *recorder) bool { return s.name == name && s.tag == "new" })
		})
	}
}
