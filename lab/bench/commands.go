package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"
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
