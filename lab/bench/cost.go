package main

import (
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var beside = flag.String("beside", "", "in the part throughput, also run this other spoofwall `binary`, such as the last release")

// generator writes at least size bytes of a log, and counts its lines and claims.
type generator interface {
	write(to io.Writer, size int, seed uint64) (lines, claims int)
}

// lineCost reports the daemon's CPU time for a line of a live log. With -beside,
// two daemons take turns on the same lines, so that the machine's load hits both.
func lineCost() {
	daemons := []tool{spoofwall}
	if *beside != "" {
		other := spoofwall
		other.setUp = func(a *arena) { a.Binary = try(filepath.Abs(*beside)) }
		daemons = append(daemons, other)
	}
	for _, c := range []struct {
		name string
		generator
	}{{"usual", usual}, {"varied", varied{layout: combined}}, {"varied, 200 sites", varied{layout: combined, sites: 200}}, {"varied, JSON", varied{layout: jsonLayout}}} {
		arenas, costs := make([]*arena, len(daemons)), make([][]float64, len(daemons))
		for i, t := range daemons {
			arenas[i] = running(t)
		}
		for seed := range uint64(7) {
			for i, a := range arenas {
				costs[i] = append(costs[i], a.cpuPerLine(c.generator, seed))
			}
		}
		name, ours := "CPU a live line, "+c.name, percentile(costs[0], 50)
		if *beside == "" {
			row(name, "%.0f ns", ours)
		} else {
			theirs := percentile(costs[1], 50)
			row(name, "%.0f ns, %.2fx the other binary's %.0f ns", ours, ours/theirs, theirs)
		}
		for _, a := range arenas {
			a.checkInnocent()
			a.close()
		}
	}
}

// cpuPerLine has the daemon read 100 MB, and returns its nanoseconds of CPU for each line.
func (a *arena) cpuPerLine(log generator, seed uint64) float64 {
	a.signal(syscall.SIGSTOP)
	file := try(os.OpenFile(a.Path("access.log"), os.O_WRONLY|os.O_APPEND, 0))
	lines, _ := log.write(file, 1e8, seed)
	must(file.Close())
	before := cpuTime(a.Process().Pid)
	a.signal(syscall.SIGCONT)
	if !a.control(patience) {
		must(errors.New("the impostor on the last line was not banned"))
	}
	return float64(cpuTime(a.Process().Pid)-before) / float64(lines)
}

// cpuTime is the user and system time of all a process's threads.
func cpuTime(pid int) time.Duration {
	var used unix.Timespec
	must(unix.ClockGettime(int32(^pid<<3|2), &used)) // This is the clock that clock_getcpuclockid names.
	return time.Duration(used.Nano())
}
