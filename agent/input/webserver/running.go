package webserver

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// load is when a running server last read its configuration.
type load struct {
	running bool
	// It was no earlier than since, and no later than until, which is zero if unknown.
	since, until time.Time
}

func (s *Server) loaded() load {
	info, err := os.Stat(s.pidFile)
	if errors.Is(err, os.ErrPermission) {
		// Red Hat closes Apache's directory, whose own time still shows a new file.
		return load{running: true, since: stampOf(filepath.Dir(s.pidFile)).time()}
	}
	if err != nil || !info.Mode().IsRegular() {
		return load{}
	}
	text, _ := os.ReadFile(s.pidFile) // Without it, the file's time is all that is known.
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	if pid > 0 && errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
		return load{}
	}
	// Apache writes the file again when it reloads. nginx only starts new workers.
	if s.Kind == Apache {
		return load{true, info.ModTime(), info.ModTime()}
	}
	if born := workerStarts(pid); len(born) > 0 {
		return load{true, slices.MinFunc(born, time.Time.Compare), slices.MaxFunc(born, time.Time.Compare)}
	}
	return load{running: true, since: info.ModTime()}
}

// isBefore reports whether the server is sure not to have read what was written at a time.
func (l load) isBefore(edited time.Time) bool { return !l.until.IsZero() && l.until.Before(edited) }

// clockTick is the unit of the times in /proc.
const clockTick = 10 * time.Millisecond

// workerStarts returns when each of nginx's workers that still take requests was started.
func workerStarts(master int) (born []time.Time) {
	var uptime unix.Timespec
	if master <= 0 || unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) != nil {
		return nil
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
		born = append(born, boot.Add(time.Duration(ticks+1)*clockTick)) // The kernel rounds down.
	}
	return born
}
