package webserver

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// loaded returns when the running server last read its configuration. It reports
// false if the server does not run.
func (s *Server) loaded() (at time.Time, running bool) {
	info, err := os.Stat(s.pidFile)
	if err != nil || !info.Mode().IsRegular() {
		return time.Time{}, err != nil && !errors.Is(err, os.ErrNotExist)
	}
	text, _ := os.ReadFile(s.pidFile) // Without it, the file's time is all that is known.
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	if pid > 0 && errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
		return time.Time{}, false
	}
	// Apache writes the file again when it reloads. nginx only starts new workers.
	if born, found := oldestWorker(pid); s.Kind == Nginx && found {
		return born, true
	}
	return info.ModTime(), true
}

// clockTick is the unit of the times in /proc.
const clockTick = 10 * time.Millisecond

// oldestWorker returns the latest time at which the oldest child of a process
// that still takes requests can have started.
func oldestWorker(master int) (born time.Time, found bool) {
	var uptime unix.Timespec
	if master <= 0 || unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) != nil {
		return born, false
	}
	boot := time.Now().Add(-time.Duration(uptime.Nano()))
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", master))
	for child := range strings.FieldsSeq(string(children)) {
		dir := "/proc/" + child
		// The time of the start is the 20th field after the name in brackets.
		stat, _ := os.ReadFile(dir + "/stat")
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) < 20 {
			continue
		}
		title, _ := os.ReadFile(dir + "/cmdline")
		if !bytes.Contains(title, []byte("worker process")) || bytes.Contains(title, []byte("shutting down")) {
			continue
		}
		ticks, _ := strconv.Atoi(fields[19])
		if started := boot.Add(time.Duration(ticks+1) * clockTick); !found || started.Before(born) {
			born, found = started, true
		}
	}
	return born, found
}
