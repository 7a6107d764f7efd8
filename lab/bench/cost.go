package main

import (
	"errors"
	"flag"
	"fmt"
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

// lineCost reports what a line of a live log costs the daemon. A backlog is
// shared by two cores, which takes less time but more CPU, so both are shown.
func lineCost() {
	for _, c := range []struct {
		name string
		generator
	}{{"usual", usual}, {"varied", varied{layout: combined}}, {"varied, 200 sites", varied{layout: combined, sites: 200}}, {"varied, JSON", varied{layout: jsonLayout}}} {
		for cores := 1; cores <= 2; cores++ {
			row(fmt.Sprintf("a live line, %s, GOMAXPROCS=%d", c.name, cores), "%s", compareLines(c.generator, cores))
		}
	}
}

// compareLines has two daemons take turns on the same lines with -beside, so that the machine's load hits both.
func compareLines(log generator, cores int) string {
	binaries := []string{work("spoofwall")}
	if *beside != "" {
		binaries = append(binaries, try(filepath.Abs(*beside)))
	}
	var arenas []*arena
	for _, binary := range binaries {
		daemon := spoofwall
		daemon.setUp = func(a *arena) { a.Binary, a.Env = binary, append(a.Env, fmt.Sprint("GOMAXPROCS=", cores)) }
		a := running(daemon)
		defer a.close()
		defer a.checkInnocent()
		arenas = append(arenas, a)
	}
	costs := make([]times, len(arenas))
	for seed := range uint64(9) {
		for i, a := range arenas {
			wall, cpu := a.perLine(log, seed)
			costs[i].wall, costs[i].cpu = append(costs[i].wall, wall), append(costs[i].cpu, cpu)
		}
	}
	wall, cpu := costs[0].medians()
	text := fmt.Sprintf("%s of CPU in %s", cpu, wall)
	if *beside != "" {
		otherWall, otherCPU := costs[1].medians()
		text += fmt.Sprintf("; %.2fx the other binary's CPU in %.2fx its time", float64(cpu)/float64(otherCPU), float64(wall)/float64(otherWall))
	}
	return text
}

// perLine has the daemon read 100 MB and drop an impostor after them, and returns what that took for each line.
func (a *arena) perLine(log generator, seed uint64) (wall, cpu time.Duration) {
	a.signal(syscall.SIGSTOP)
	file := try(os.OpenFile(a.Path("access.log"), os.O_WRONLY|os.O_APPEND, 0))
	lines, _ := log.write(file, 1e8, seed)
	must(file.Close())
	before, start := cpuTime(a.Process().Pid), time.Now()
	a.signal(syscall.SIGCONT)
	if !a.control(patience) {
		must(errors.New("the impostor on the last line was not banned"))
	}
	return time.Since(start) / time.Duration(lines), (cpuTime(a.Process().Pid) - before) / time.Duration(lines)
}

// cpuTime is the user and system time of all a process's threads.
func cpuTime(pid int) time.Duration {
	var used unix.Timespec
	must(unix.ClockGettime(int32(^pid<<3|2), &used)) // This is the clock that clock_getcpuclockid names.
	return time.Duration(used.Nano())
}
