package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/klauspost/compress/zstd"

	"spoofwall/agent/record"
	"spoofwall/lab/rig"
)

// scanning times scan on each shape of log, in turn with the tools that only count its claims.
func scanning() {
	a := newArena(spoofwall, "--offline")
	defer a.close()
	counters := [][]string{{"grep", "-rciE", "googlebot|yandex"}}
	if _, err := exec.LookPath("rg"); err == nil {
		counters = append(counters, []string{"rg", "--no-config", "--no-ignore", "-ci", "googlebot|yandex"})
	} else {
		fmt.Println("Going on without ripgrep, since rg is not on the PATH.")
	}
	with := func(change func(*traffic)) traffic {
		t := usual
		t.impostors = 1000
		change(&t)
		return t
	}
	plain := with(func(*traffic) {})
	for _, c := range []struct {
		name string
		generator
		size, files int
	}{
		{"1 GB, combined", plain, 1e9, 1},
		{"100 MB", plain, 1e8, 1},
		{"unique User-Agents", with(func(t *traffic) { t.agents = 0 }), 3e8, 1},
		{"all claims", with(func(t *traffic) { t.claims = 100 }), 3e8, 1},
		{"long lines", with(func(t *traffic) { t.padding = 4000 }), 3e8, 1},
		{"IPv6", with(func(t *traffic) { t.ipv6 = 100 }), 3e8, 1},
		{"5,000 small files", plain, 2e4, 5000},
		{"JSON", with(func(t *traffic) { t.layout = jsonLayout }), 3e8, 1},
		{"custom format", with(func(t *traffic) { t.layout = customLayout }), 3e8, 1},
		{"gzip", plain, 3e8, 1},
		{"varied", varied{impostors: 1000, layout: combined}, 3e8, 1},
		{"varied, 200 sites", varied{impostors: 1000, layout: combined, sites: 200}, 3e8, 1},
		{"varied, JSON", varied{impostors: 1000, layout: jsonLayout}, 3e8, 1},
		{"varied, Caddy", varied{impostors: 1000, layout: caddyLayout}, 3e8, 1},
	} {
		dir, claims := try(os.MkdirTemp(a.Dir, "logs-")), 0
		for i := range c.files {
			f := try(os.Create(fmt.Sprintf("%s/access-%d.log", dir, i)))
			_, n := c.write(f, c.size, uint64(i))
			claims += n
			must(errors.Join(f.Sync(), f.Close()))
		}
		args, peers := []string{"scan", "--json", dir}, counters
		switch c.name {
		case "custom format":
			args = append(args, "--format", customFormat)
		case "gzip":
			run(exec.Command("gzip", "-r", dir))
			peers = [][]string{{"sh", "-c", `zcat -r "$0" >/dev/null`}}
		}
		row("scan "+c.name, "%s", a.compare(args, claims, peers, dir))
		must(os.RemoveAll(dir))
	}
	a.scanManyAddresses()
	a.scanLargeWindows()
}

// times are those of one command's runs.
type times struct{ wall, cpu []time.Duration }

func (t *times) add(wall time.Duration, ended *os.ProcessState) {
	t.wall, t.cpu = append(t.wall, wall), append(t.cpu, ended.UserTime()+ended.SystemTime())
}

func (t *times) medians() (wall, cpu time.Duration) {
	return percentile(t.wall, 50), percentile(t.cpu, 50)
}

// compare runs scan and its peers in turn, five times, and words their medians.
func (a *arena) compare(args []string, claims int, peers [][]string, dir string) string {
	var ours times
	theirs := make([]times, len(peers))
	for range 5 {
		var output strings.Builder
		scan := a.Command(args...)
		took := a.timed(scan, &output)
		ours.add(took, scan.ProcessState)
		checkScan(output.String(), claims)
		for i, peer := range peers {
			cmd := exec.Command(peer[0], slices.Concat(peer[1:], []string{dir})...)
			cmd.Env = append(os.Environ(), "LC_ALL=C") // grep is fastest so.
			took := a.timed(cmd, new(bytes.Buffer))
			theirs[i].add(took, cmd.ProcessState)
		}
	}
	wall, cpu := ours.medians()
	text := fmt.Sprintf("%s, %s of CPU", round(wall), round(cpu))
	for i, peer := range peers {
		peerWall, peerCPU := theirs[i].medians()
		text += fmt.Sprintf("; %.2fx %s's %s, %.1fx its CPU", float64(wall)/float64(peerWall),
			strings.Replace(peer[0], "sh", "zcat", 1), round(peerWall), float64(cpu)/float64(peerCPU))
	}
	return text
}

func checkScan(output string, claims int) {
	for line := range strings.Lines(output) {
		r := try(rig.Decode[record.Record](line))[0]
		claims -= int(r.Requests)
		isCrawler := r.IP.Is4() && r.IP.As4()[0] == 192
		if (r.Identity == record.Genuine) != isCrawler || r.Identity == record.Unknown {
			must(fmt.Errorf("scan took %s for %s", r.IP, r.Identity))
		}
	}
	if claims != 0 {
		must(fmt.Errorf("scan's count of claims is off by %d", claims))
	}
}

// scanMemory reports the most memory that one scan of a directory had, and removes the directory.
func (a *arena) scanMemory(name, dir string, claims int) {
	var output strings.Builder
	// A process starts with the peak of the one that it was forked from, so this one's is reset.
	debug.FreeOSMemory()
	must(os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
	scan := a.Command("scan", "--json", dir)
	took := a.timed(scan, &output)
	checkScan(output.String(), claims)
	row("scan "+name, "%s, at most %d MiB", round(took), scan.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10)
	must(os.RemoveAll(dir))
}

func (a *arena) scanManyAddresses() {
	const n = 1_000_000
	dir := try(os.MkdirTemp(a.Dir, "logs-"))
	must(os.WriteFile(filepath.Join(dir, "access.log"), []byte(claimsOf(n, impostor6)), 0o644))
	a.scanMemory("1,000,000 claiming addresses", dir, n)
}

// scanLargeWindows reads files that ask for the largest window, and one that fills it.
func (a *arena) scanLargeWindows() {
	dir, claims := try(os.MkdirTemp(a.Dir, "logs-")), 0
	packer := try(zstd.NewWriter(nil, zstd.WithWindowSize(128<<20), zstd.WithEncoderLevel(zstd.SpeedFastest)))
	for i := range 17 {
		size := int(2e6)
		if i == 8 {
			size = 2e8
		}
		f := try(os.Create(fmt.Sprintf("%s/access-%d.log.zst", dir, i)))
		packer.Reset(f)
		_, n := usual.write(packer, size, uint64(i))
		claims += n
		must(errors.Join(packer.Close(), f.Close()))
	}
	a.scanMemory("17 zstd files, 128 MiB windows", dir, claims)
}
