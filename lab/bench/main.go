// Bench runs spoofwall, fail2ban, CrowdSec and grep on the same generated work,
// and prints each time beside the others'. A time counts only after the tool is
// seen to have banned the right addresses.
//
//	go run ./lab/bench [-only REGEXP] [-peers=false] [-soak 20m]
//
// The peers are Debian's packages, unpacked and never installed. Everything
// runs in private namespaces.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"spoofwall/lab"
)

var (
	only      = flag.String("only", "", "run only the parts whose name fits this regular expression")
	withPeers = flag.Bool("peers", true, "also run fail2ban and CrowdSec, which takes about ten minutes")
	soakFor   = flag.Duration("soak", 0, "run only the soak test, for this long")
	race      = flag.Bool("race", false, "build spoofwall with the race detector")
)

// workVar names the directory for the binary, the peers and the logs. It is on
// disk, since the sandbox's own temporary directory is in memory.
const workVar = "SPOOFWALL_BENCH_DIR"

func work(name string) string { return filepath.Join(os.Getenv(workVar), name) }

func main() {
	if socket := os.Getenv(emptyVar); socket != "" {
		serveEmpty(socket)
	}
	flag.Parse()
	if os.Getenv(workVar) == "" {
		os.Exit(outside())
	}
	must(lab.Enter())
	// The peers know no other way to be told of a resolver.
	must(os.WriteFile(work("resolv.conf"), []byte("nameserver 127.0.0.1\n"), 0o644))
	must(unix.Mount(work("resolv.conf"), "/etc/resolv.conf", "", unix.MS_BIND, ""))
	if *soakFor > 0 {
		soak(*soakFor)
		return
	}
	fmt.Printf("%d cores, %s\n", runtime.NumCPU(), runtime.Version())
	for _, part := range []struct {
		name string
		run  func()
	}{
		{"scan", scanning}, {"throughput", throughput}, {"latency", latency}, {"flood", flood}, {"slow", slowLookups},
		{"gate", gate}, {"reload", reloads}, {"idle", idle}, {"files", manyFiles}, {"million", million}, {"commands", commands},
		{"crawlers", crawlerReports},
	} {
		if regexp.MustCompile(*only).MatchString(part.name) {
			fmt.Printf("\n== %s\n", part.name)
			part.run()
		}
	}
}

// outside does what needs the network or the Go cache, runs the rest in the
// sandbox, and clears up.
func outside() int {
	dir := try(os.MkdirTemp("", "spoofwall-bench-"))
	defer os.RemoveAll(dir)
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // The child gets it too, and this then clears up.
	must(os.Setenv(workVar, dir))
	build := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w", fmt.Sprint("-race=", *race), "-o", work("spoofwall"), "spoofwall")
	if !*race {
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	run(build)
	if *withPeers && *soakFor == 0 {
		fetch := exec.Command("sh", "-c", `apt-get download fail2ban python3-pyinotify crowdsec crowdsec-firewall-bouncer && for deb in *.deb; do dpkg -x "$deb" peers; done`)
		fetch.Dir = dir
		if output, err := fetch.CombinedOutput(); err != nil {
			fmt.Printf("Going on without the peers, which need Debian's apt-get: %v\n%s", err, output)
		}
	}
	inside := exec.Command(try(os.Executable()), os.Args[1:]...)
	inside.Stdout, inside.Stderr = os.Stdout, os.Stderr
	if inside.Run() != nil {
		return 1
	}
	return 0
}

// must ends the run, since a benchmark that went wrong has no result.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

func try[T any](value T, err error) T {
	must(err)
	return value
}

func run(cmd *exec.Cmd) {
	if output, err := cmd.CombinedOutput(); err != nil {
		must(fmt.Errorf("%s: %w: %s", cmd, err, output))
	}
}

func row(name, format string, args ...any) {
	fmt.Printf("%-44s "+format+"\n", append([]any{name}, args...)...)
}

func round(d time.Duration) time.Duration {
	unit := time.Microsecond
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}

func percentile[T cmp.Ordered](values []T, p int) T {
	return slices.Sorted(slices.Values(values))[len(values)*p/100]
}

// procStatus reads a number from a process's status, such as VmRSS in KiB.
func procStatus(pid int, key string) int {
	text := try(os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)))
	m := regexp.MustCompile(key + `:\s*(\d+)`).FindSubmatch(text)
	if m == nil {
		must(errors.New("the process has ended"))
	}
	return try(strconv.Atoi(string(m[1])))
}

func mib(pid int, key string) float64 { return float64(procStatus(pid, key)) / 1024 }
