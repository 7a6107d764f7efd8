package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"spoofwall/agent/record"
	"spoofwall/lab/rig"
)

// timed runs a command on the server. Its output is read, since grep stops at
// the first match when it is thrown away.
func (a *arena) timed(cmd *exec.Cmd, output io.Writer) time.Duration {
	var stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = output, &stderr
	start := time.Now()
	must(a.Host.Do(cmd.Start))
	if err := cmd.Wait(); err != nil {
		must(fmt.Errorf("%s: %w: %s", cmd, err, &stderr))
	}
	return time.Since(start)
}

// duel runs two commands in turn, and returns the median time of each.
func duel(ours, theirs func() time.Duration) (time.Duration, time.Duration) {
	var a, b []time.Duration
	for range 5 {
		a, b = append(a, ours()), append(b, theirs())
	}
	return percentile(a, 50), percentile(b, 50)
}

func scanning() {
	a := newArena(spoofwall, "--offline")
	defer a.close()
	with := func(change func(*traffic)) traffic {
		t := usual
		t.impostors = 1000
		change(&t)
		return t
	}
	plain := with(func(*traffic) {})
	var perByte float64
	for _, c := range []struct {
		name string
		traffic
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
	} {
		dir, claims := try(os.MkdirTemp(a.Dir, "logs-")), 0
		for i := range c.files {
			f := try(os.Create(fmt.Sprintf("%s/access-%d.log", dir, i)))
			_, n := c.write(f, c.size, uint64(i))
			claims += n
			must(errors.Join(f.Sync(), f.Close()))
		}
		args, peer := []string{"scan", "--json", dir}, []string{"grep", "-rciE", "googlebot|yandex", dir}
		if c.layout == customLayout {
			args = append(args, "--format", customFormat)
		}
		if c.name == "gzip" {
			run(exec.Command("gzip", "-r", dir))
			peer = []string{"sh", "-c", `zcat -r "$0" >/dev/null`, dir}
		}
		var output strings.Builder
		ours, theirs := duel(func() time.Duration {
			output.Reset()
			return a.timed(a.Command(args...), &output)
		}, func() time.Duration {
			cmd := exec.Command(peer[0], peer[1:]...)
			cmd.Env = append(os.Environ(), "LC_ALL=C") // grep is fastest so.
			return a.timed(cmd, new(bytes.Buffer))
		})
		checkScan(output.String(), claims)
		each := float64(ours) / float64(c.size*c.files)
		perByte = cmp.Or(perByte, each)
		row("scan "+c.name, "%-8s %.2fx %s's %s; %.1fx the first per byte", round(ours), float64(ours)/float64(theirs),
			strings.Replace(peer[0], "sh", "zcat", 1), round(theirs), each/perByte)
		must(os.RemoveAll(dir))
	}
}

func checkScan(output string, claims int) {
	for _, r := range try(rig.Decode[record.Record](output)) {
		claims -= int(r.Requests)
		if (r.Identity == record.Genuine) != (r.IP.As4()[0] == 192) || r.Identity == record.Unknown {
			must(fmt.Errorf("scan took %s for %s", r.IP, r.Identity))
		}
	}
	if claims != 0 {
		must(fmt.Errorf("scan's count of claims is off by %d", claims))
	}
}

// commands times the other commands, at a usual size and at ten times it.
func commands() {
	for _, n := range []int{10_000, 100_000} {
		a := running(spoofwall)
		a.zone.Delay(0)
		show := func(name, input string, args ...string) {
			var times []time.Duration
			for range 3 {
				cmd := a.Command(args...)
				cmd.Stdin = strings.NewReader(input)
				times = append(times, a.timed(cmd, io.Discard))
			}
			row(name, "%s", round(percentile(times, 50)))
		}
		var addrs strings.Builder
		for i := range n {
			fmt.Fprintln(&addrs, impostor6(i))
		}
		show(fmt.Sprintf("verify, %d addresses", n), addrs.String(), "verify", "--json", "-")
		show(fmt.Sprintf("explain, %d claims", n), claimsOf(n, impostor6), "explain", "--json", "-")
		show(fmt.Sprintf("scan --html, %d impostors", n), claimsOf(n, impostor6), "scan", "--html", a.Path("scan.html"), "-")
		a.banMany(n)
		show(fmt.Sprintf("bans, %d", n), "", "bans")
		show(fmt.Sprintf("bans --json, %d", n), "", "bans", "--json")
		show(fmt.Sprintf("status, %d bans", n), "", "status")
		row(fmt.Sprintf("restart, %d bans", n), "%s", round(a.restart(n)))

		records, size := try(os.ReadFile(a.Path("state/bans.jsonl"))), n*10_000
		big := try(os.Create(a.Path("big.jsonl")))
		for written := 0; written < size; {
			written += try(big.Write(records))
		}
		must(errors.Join(big.Sync(), big.Close()))
		for name, args := range [][]string{nil, {impostor6(7).String()}, {"--summary"}, {"--html", a.Path("history.html")}} {
			show(fmt.Sprintf("history%s, %d MB", []string{"", " IP", " --summary", " --html"}[name], size/1e6), "",
				append([]string{"history", "--file", big.Name()}, args...)...)
		}
		if n == 10_000 {
			show("scan, one line", claimsOf(1, crawler), "scan", "-")
		}
		a.close()
	}
}
