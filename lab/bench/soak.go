package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"spoofwall/lab/fakedns"
)

// soak runs steady traffic and questions to the gate through rotations, reloads and DNS faults, and shows
// whether memory, goroutines and descriptors grow.
func soak(length time.Duration) {
	a := newArena(spoofwall, "--offline")
	defer a.close()
	must(a.Write("spoofwall.yaml", "metrics: 127.0.0.1:9474\ngate: gate.sock\nban_files: bans"))
	must(a.Write("rules/google.yaml", "ban_times: [20s]"))
	spoofwall.start(a)
	asking, stopAsking := context.WithCancel(context.Background())
	var asker sync.WaitGroup
	var answers, refusals int
	asker.Go(func() { answers, refusals = askAlways(asking, a.Path("gate.sock")) })
	load := usual
	load.impostors = 5000
	faults := []fakedns.Fault{fakedns.Timeout, fakedns.ServFail, fakedns.DenyAll, fakedns.Refused, fakedns.WrongQuestion}
	lines, start := 0, time.Now()
	for second := 1; time.Since(start) < length; second++ {
		var text strings.Builder
		n, _ := load.write(&text, 1<<20, uint64(second))
		must(a.Append(text.String()))
		lines += n
		if second%7 == 0 {
			must(os.Rename(a.Path("access.log"), a.Path("access.log.1")))
		}
		if second%11 == 0 {
			a.signal(syscall.SIGHUP)
		}
		switch second % 60 {
		case 20:
			a.zone.Fail(faults[second/60%len(faults)])
		case 35:
			a.zone.Fail(fakedns.None)
		case 0:
			a.sample(time.Since(start))
		}
		a.checkInnocent()
		time.Sleep(time.Until(start.Add(time.Duration(second) * time.Second)))
	}
	stopAsking()
	asker.Wait()
	row("the gate's answers and refusals", "%d and %d, none of a crawler", answers, refusals)
	status := try(a.Control().Status(context.Background()))
	row("lines written and read", "%d and %d", lines, status.Sources[0].Lines)
	if err := a.Stop(syscall.SIGTERM); err != nil || status.Sources[0].Lines != int64(lines) {
		must(errors.Join(err, errors.New("the soak failed")))
	}
}

func (a *arena) sample(at time.Duration) {
	client := a.Host.HTTPClient(netip.MustParseAddr("127.0.0.1"))
	defer client.CloseIdleConnections()
	resp, err := client.Get("http://127.0.0.1:9474/metrics")
	must(err)
	defer resp.Body.Close()
	text := try(io.ReadAll(resp.Body))
	metric := func(name string) float64 {
		return try(strconv.ParseFloat(string(regexp.MustCompile(`(?m)^` + name + ` (.*)`).FindSubmatch(text)[1]), 64))
	}
	row(fmt.Sprint("after ", at.Round(time.Minute)), "%.1f MiB, %.0f goroutines, %.0f descriptors, %.0f bans", mib(a.Process().Pid, "VmRSS"),
		metric("go_goroutines"), metric("process_open_fds"), metric("spoofwall_bans"))
}
