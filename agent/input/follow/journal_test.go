package follow

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"spoofwall/lab/need"
)

// privateJournal is a journal file that the real journalctl is pointed at.
type privateJournal struct {
	t           *testing.T
	dir, remote string
	n           int
}

var caddy = []Source{{Journal: "caddy.service"}}

func newJournal(t *testing.T) *privateJournal {
	j := &privateJournal{t: t, dir: t.TempDir(), remote: need.Program(t, "systemd-journal-remote")}
	script := fmt.Sprintf("#!/bin/sh\necho $$ >%[1]s/pid\nexec %s --directory=%[1]s \"$@\"\n", j.dir, need.Program(t, "journalctl"))
	check(t, os.WriteFile(filepath.Join(j.dir, "journalctl"), []byte(script), 0o755))
	t.Setenv("PATH", j.dir+":"+os.Getenv("PATH"))
	j.log("old")
	return j
}

func (j *privateJournal) log(messages ...string) {
	for _, message := range messages {
		j.entry("caddy.service", "MESSAGE", message)
	}
}

// entry appends one record, given as field names and values in turn.
func (j *privateJournal) entry(unit string, fields ...string) {
	j.n++
	text := fmt.Appendf(nil, "__REALTIME_TIMESTAMP=%d\n__MONOTONIC_TIMESTAMP=%d\n_BOOT_ID=%s\n_SYSTEMD_UNIT=%s\n",
		time.Now().UnixMicro(), j.n, strings.Repeat("a", 32), unit)
	for i := 0; i < len(fields); i += 2 {
		text = binary.LittleEndian.AppendUint64(append(text, fields[i]+"\n"...), uint64(len(fields[i+1])))
		text = append(text, fields[i+1]+"\n"...)
	}
	cmd := exec.Command(j.remote, "--output="+filepath.Join(j.dir, "test.journal"), "-")
	cmd.Stdin = strings.NewReader(string(text) + "\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		j.t.Fatalf("%v\n%s", err, out)
	}
}

func TestJournalResumesAndSurvivesJournalctl(t *testing.T) {
	j := newJournal(t)
	r := prepare(t, Options{Sources: caddy})
	j.log("one")
	r.start().expect("one")
	equal(t, r.sinks[0].name, "journal:caddy.service")
	equal(t, r.sinks[0].history, []string{"old"})

	text, err := os.ReadFile(filepath.Join(j.dir, "pid"))
	check(t, err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	check(t, err)
	check(t, syscall.Kill(pid, syscall.SIGKILL))
	j.entry("other.service", "MESSAGE", "not ours")
	j.log("two")
	r.expect("one", "two")

	saved := r.halt()
	missed := numbered("a", 12)
	j.log(missed...)
	r = prepare(t, Options{Sources: caddy, Saved: saved}).start()
	r.expect(missed...)
	r.halt()

	saved[0].Cursor = "damaged"
	prepare(t, Options{Sources: caddy, Saved: saved}).start().expect(missed...)
}

func TestJournalThatIsSilentAtFirst(t *testing.T) {
	j := newJournal(t)
	quiet := []Source{{Journal: "quiet.service"}}
	r := prepare(t, Options{Sources: append(quiet, caddy...)}).start()
	time.Sleep(300 * time.Millisecond) // lets journalctl reach the end first
	j.log("one")
	r.expect("one")
	saved := r.halt()
	j.entry("quiet.service", "MESSAGE", "two")
	prepare(t, Options{Sources: quiet, Saved: saved}).start().expect("two")
}

func TestJournalMessages(t *testing.T) {
	j := newJournal(t)
	long, binary := strings.Repeat("x", MaxLine), strings.Repeat("\xff", BlockSize)
	j.log("caf\xe9 \x1b[0m", "two\nlines\n", binary, long, long+"x", strings.Repeat(long, 2))
	j.entry("caddy.service", "MESSAGE", "first", "MESSAGE", "second")
	j.entry("caddy.service", "MESSAGE", "in ", "_STREAM_ID", "1", "_LINE_BREAK", "line-max")
	j.entry("caddy.service", "MESSAGE", "between", "_STREAM_ID", "2")
	j.entry("caddy.service", "MESSAGE", "pieces", "_STREAM_ID", "1")
	j.entry("caddy.service", "MESSAGE", "cut by ", "_STREAM_ID", "1", "_LINE_BREAK", "line-max")
	r := prepare(t, Options{Sources: caddy, FromStart: true}).start()
	r.expect("old", "caf\xe9 \x1b[0m", "two lines", binary, long, "first", "between", "in pieces")
	equal(t, r.tooLong, 2)

	saved := r.halt()
	j.entry("caddy.service", "MESSAGE", "a stop", "_STREAM_ID", "1")
	prepare(t, Options{Sources: caddy, Saved: saved}).start().expect("cut by a stop")
}

func TestMissingJournalctlIsReported(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	r := prepare(t, Options{Sources: caddy}).start()
	r.until("the failure", func() bool { return r.problem("journal:caddy.service") != nil })
	mentions(t, r.problem("journal:caddy.service"), "caddy.service", "install")
}

func TestOnlyTheUnitsOwnOutputIsLogText(t *testing.T) {
	j := newJournal(t)
	about := func() {
		j.entry("init.scope", "MESSAGE", "Started caddy.service.", "_PID", "1", "UNIT", "caddy.service")
		j.entry("systemd-journald.service", "MESSAGE", "Suppressed 9 messages", "_UID", "0", "OBJECT_SYSTEMD_UNIT", "caddy.service")
	}
	about()
	var history []string
	check(t, JournalExcerpt(t.Context(), "caddy", collect(&history)))
	check(t, JournalExcerpt(t.Context(), "silent.service", collect(&history)))
	equal(t, history, []string{"old"})

	r := prepare(t, Options{Sources: caddy})
	about()
	j.log("one")
	r.start().expect("one")
	equal(t, r.sinks[0].history, []string{"old"})

	t.Setenv("PATH", t.TempDir())
	mentions(t, JournalExcerpt(t.Context(), "caddy", collect(&history)), "install")
}
