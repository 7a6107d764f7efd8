package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/miekg/dns"

	"spoofwall/agent/cases"
	"spoofwall/agent/serve/control"
	"spoofwall/lab"
	"spoofwall/lab/fakedns"
	"spoofwall/lab/rig"
)

// patience is how long a tool gets for one piece of work.
const patience = 150 * time.Second

// results prints each peer's time as a multiple of spoofwall's for the same work.
type results map[string]time.Duration

func (r results) add(a *arena, work string, took time.Duration, finished bool) {
	a.checkInnocent()
	name := work + ": " + a.tool.name
	switch ours, known := r[work]; {
	case !finished && !known:
		must(fmt.Errorf("%s did not finish:\n%s", name, a.Output()))
	case !finished:
		row(name, "not all banned after %s", round(took))
	case known:
		row(name, "%-10s %.1fx spoofwall's time", round(took), float64(took)/float64(ours))
	default:
		r[work] = took
		row(name, "%s", round(took))
	}
}

// throughput pauses the tool while the lines are written, so that only its own
// work is timed. It has finished when it drops the impostor on the last line.
func throughput() {
	r := results{}
	for _, t := range tools() {
		a := running(t)
		must(a.Append(claimsOf(crawlers, crawler)))
		a.control(patience)
		size := 50 << 20
		if t.name == spoofwall.name {
			size = 500 << 20
		}
		var perMillion []time.Duration
		finished := true
		for seed := range uint64(3) {
			a.signal(syscall.SIGSTOP)
			log := try(os.OpenFile(a.Path("access.log"), os.O_WRONLY|os.O_APPEND, 0))
			lines, _ := usual.write(log, size, seed)
			must(errors.Join(log.Sync(), log.Close()))
			start := time.Now()
			a.signal(syscall.SIGCONT)
			finished = a.control(patience) && finished
			perMillion = append(perMillion, time.Since(start)*1e6/time.Duration(lines))
		}
		took := percentile(perMillion, 50)
		r.add(a, "a million live lines", took, finished)
		row("", "%.0f lines/s", 1e6/took.Seconds())
		a.close()
	}
	lineCost()
}

// lineToDrop times n impostors, one at a time.
func (a *arena) lineToDrop(n int) (times []time.Duration) {
	// This process is the resolver too, and its own collector must not delay answers.
	runtime.GC()
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	for i := range n {
		time.Sleep(time.Duration(3+i%7) * 3 * time.Millisecond)
		a.controls++
		addr := impostor(1<<15 - a.controls)
		probes := a.probes(1, func(int) netip.Addr { return addr })
		line, start := rig.Line(addr, rig.Googlebot, time.Now()), time.Now()
		must(a.Append(line))
		if !a.awaitDrop(probes, patience) {
			must(fmt.Errorf("%s missed an impostor", a.tool.name))
		}
		times = append(times, time.Since(start))
	}
	return times
}

// reportLatency takes off the time of a bare query, which is a little over the delay that DNS was given.
func (a *arena) reportLatency(times []time.Duration) {
	loopback := netip.MustParseAddr("127.0.0.1")
	conn := &dns.Conn{Conn: try(a.Host.Dial(context.Background(), lab.UDP, loopback, netip.AddrPortFrom(loopback, 53)))}
	defer conn.Close()
	var queries []time.Duration
	for i := range 51 {
		_, took, err := new(dns.Client).ExchangeWithConn(new(dns.Msg).SetQuestion(try(dns.ReverseAddr(impostor(i).String())), dns.TypePTR), conn)
		must(err)
		queries = append(queries, took)
	}
	bare := percentile(queries, 50)
	row("", "DNS's %s, plus %s at the median and %s at p99", round(bare), round(percentile(times, 50)-bare), round(percentile(times, 99)-bare))
}

func latency() {
	r := results{}
	for _, t := range tools() {
		a, n := running(t), 11
		if t.name == spoofwall.name {
			n = 500
		}
		times := a.lineToDrop(n)
		r.add(a, "log line to drop", percentile(times, 50), true)
		if t.name == spoofwall.name {
			a.reportLatency(times)
		}
		a.close()
	}
}

func flood() {
	const n = 1000
	r := results{}
	for _, t := range tools() {
		a := running(t)
		probes, lines, start := a.probes(n, impostor), claimsOf(n, impostor), time.Now()
		must(a.Append(lines))
		finished := a.awaitDrop(probes, patience)
		r.add(a, "1,000 new impostors", time.Since(start), finished)
		if finished {
			a.stop()
			probes, start = a.probes(n, impostor), time.Now()
			t.start(a)
			finished = a.awaitDrop(probes, patience)
			r.add(a, "restart with 1,000 bans", time.Since(start), finished)
		}
		a.close()
	}
}

func slowLookups() {
	r := results{}
	for _, t := range tools() {
		a := running(t)
		for i := range 1000 {
			a.zone.FailAddr(impostor(i), fakedns.Timeout)
		}
		must(a.Append(claimsOf(1000, impostor)))
		time.Sleep(300 * time.Millisecond) // They have every slot by now.
		start := time.Now()
		finished := a.control(time.Minute)
		r.add(a, "behind 1,000 timeouts", time.Since(start), finished)
		a.close()
	}
}

// banMany logs n impostors, and waits until all are banned.
func (a *arena) banMany(n int) time.Duration {
	status := func() control.Status { return try(a.Control().Status(context.Background())) }
	before, start := status().Bans, time.Now()
	await := func(banned int) {
		for status().Bans < before+banned {
			if time.Since(start) > 4*patience {
				must(fmt.Errorf("%d of %d are banned", status().Bans-before, n))
			}
			time.Sleep(min(time.Since(start)/20, 500*time.Millisecond))
		}
	}
	// They are all in one provider's space, which would lose its place in a full queue.
	const batch = cases.MaxChecking / 2
	for first := 0; first < n; first += batch {
		await(first - batch)
		must(a.Append(claimsOf(min(batch, n-first), func(i int) netip.Addr { return impostor6(first + i) })))
	}
	await(n)
	took := time.Since(start)
	a.checkSample(n)
	return took
}

func (a *arena) checkSample(n int) {
	a.checkInnocent()
	if !a.awaitDrop(a.probes(1000, func(i int) netip.Addr { return impostor6(i * (n / 1000)) }), 0) {
		must(errors.New("a recorded ban is not in the kernel"))
	}
}

func (a *arena) restart(n int) time.Duration {
	a.stop()
	start := time.Now()
	a.tool.start(a)
	took := time.Since(start)
	a.checkSample(n)
	return took
}

func million() {
	const n = 1_000_000
	a := running(spoofwall)
	defer a.close()
	a.zone.Delay(0)
	row("1,000,000 impostors, DNS at once", "%s", round(a.banMany(n)))
	a.zone.Delay(dnsDelay)
	times := a.lineToDrop(500)
	row("then log line to drop", "%s", round(percentile(times, 50)))
	a.reportLatency(times)
	row("most memory", "%.0f MiB", mib(a.Process().Pid, "VmHWM"))
	row("restart with 1,000,000 bans", "%s, %.0f MiB", round(a.restart(n)), mib(a.Process().Pid, "VmHWM"))
}
