package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"spoofwall/agent/serve"
	"spoofwall/lab/rig"
)

// emptyVar makes this program serve an empty handler on the socket that it names.
const emptyVar = "SPOOFWALL_BENCH_EMPTY"

func serveEmpty(socket string) {
	server := http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), ReadHeaderTimeout: time.Minute}
	must(server.Serve(try(serve.ListenUnix(socket, 0o600, "socket"))))
}

// asker is one connection that is kept open, as a web server keeps it. It does
// as little as it can, so that the time is the server's.
type asker struct {
	conn    net.Conn
	answers *bufio.Reader
}

func dialGate(socket string) *asker {
	conn := try(serve.DialUnix(context.Background(), socket))
	return &asker{conn, bufio.NewReader(conn)}
}

func question(addr netip.Addr) []byte {
	return fmt.Appendf(nil, "GET /verdict HTTP/1.1\r\nHost: gate\r\nUser-Agent: %s\r\nX-Forwarded-For: %s\r\nX-Forwarded-Host: shop.example\r\n\r\n", rig.Googlebot, addr)
}

func (a *asker) refuses(question []byte) bool {
	try(a.conn.Write(question))
	refused := string(try(a.answers.ReadSlice('\n'))[9:12]) == "403"
	for len(try(a.answers.ReadSlice('\n'))) > 2 {
	}
	return refused
}

// knownQuestions are those of crawlers and impostors in turn.
func knownQuestions() (questions [][]byte) {
	for i := range 1000 {
		questions = append(questions, question(crawler(i%crawlers)), question(impostor(i)))
	}
	return questions
}

// answersPerSecond asks on 16 connections at once.
func answersPerSecond(socket string, questions [][]byte) float64 {
	const length = time.Second
	var total atomic.Int64
	var askers sync.WaitGroup
	end := time.Now().Add(length)
	for first := range 16 {
		askers.Go(func() {
			a, n := dialGate(socket), 0
			defer a.conn.Close()
			for ; time.Now().Before(end); n++ {
				a.refuses(questions[(first*125+n)%len(questions)])
			}
			total.Add(int64(n))
		})
	}
	askers.Wait()
	return float64(total.Load()) / length.Seconds()
}

func gate() {
	a := newArena(spoofwall, "--offline")
	defer a.close()
	must(a.Write("spoofwall.yaml", "gate: gate.sock"))
	spoofwall.start(a)
	socket, emptySocket, questions := a.Path("gate.sock"), a.Path("empty.sock"), knownQuestions()
	empty := exec.Command(try(os.Executable()))
	empty.Env = append(os.Environ(), emptyVar+"="+emptySocket)
	a.launch(empty)
	rig.Until(func() bool { _, err := os.Stat(emptySocket); return err == nil })

	one := dialGate(socket)
	defer one.conn.Close()
	timed := func(question []byte, refused bool) time.Duration {
		start := time.Now()
		if one.refuses(question) != refused {
			must(fmt.Errorf("the gate gave the wrong answer to:\n%s", question))
		}
		return time.Since(start)
	}
	var times []time.Duration
	for i := range 20 * len(questions) {
		if took := timed(questions[i%len(questions)], i%2 == 1); i >= len(questions) {
			times = append(times, took)
		}
	}
	row("a known verdict", "%s at the median, %s at p99", round(percentile(times, 50)), round(percentile(times, 99)))

	var ours, theirs []float64
	for range 7 {
		ours, theirs = append(ours, answersPerSecond(socket, questions)), append(theirs, answersPerSecond(emptySocket, questions))
	}
	row("known verdicts a second", "%.0f, %.0f%% of an empty Go handler's %.0f", percentile(ours, 50), 100*percentile(ours, 50)/percentile(theirs, 50), percentile(theirs, 50))

	a.zone.Delay(dnsDelay)
	times = nil
	for i := range 300 {
		times = append(times, timed(question(impostor(2000+i)), true))
	}
	row("a new verdict", "%s", round(percentile(times, 50)))
	a.reportLatency(times)
}

// askAlways keeps the gate under load until ctx ends, and ends the run if it
// refuses a crawler. It returns the counts of answers and refusals.
func askAlways(ctx context.Context, socket string) (answers, refusals int) {
	a := dialGate(socket)
	defer a.conn.Close()
	for i := 0; ctx.Err() == nil; i++ {
		if a.refuses(question(crawler(i % crawlers))) {
			must(errors.New("the gate refused a crawler"))
		}
		// One impostor in four is new to it, which fills its memory of them within minutes.
		addr := impostor(i % 200)
		if i%4 == 0 {
			addr = impostor6(i / 4)
		}
		if a.refuses(question(addr)) {
			refusals++
		}
		answers += 2
		time.Sleep(500 * time.Microsecond)
	}
	return answers, refusals
}

// reloads times long allow lists, and the largest list of addresses.
func reloads() {
	a := running(spoofwall)
	defer a.close()
	reload := func(file, text string) time.Duration {
		must(a.Write(file, text))
		var times []time.Duration
		for range 3 {
			start := time.Now()
			must(a.Control().Reload(context.Background()))
			times = append(times, time.Since(start))
		}
		return percentile(times, 50)
	}
	addresses := func(format string, n int) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, format, netip.AddrFrom4([4]byte{byte(20 + i>>20), byte(i >> 12), byte(i >> 4), byte(i << 4)}))
		}
		return text.String()
	}
	few, many := reload("spoofwall.yaml", "allow:\n"+addresses("- %s\n", 10_000)), reload("spoofwall.yaml", "allow:\n"+addresses("- %s\n", 100_000))
	row("reload, 10,000 then 100,000 allow entries", "%s, %s: %.1fx", round(few), round(many), float64(many)/float64(few))

	reload("spoofwall.yaml", "")
	list := addresses("%s\n", 1_400_000)
	must(a.Write("rules/big.txt", list[:strings.LastIndexByte(list[:16<<20], '\n')]))
	must(a.Write("rules/google.yaml", "classes: [{name: common, lists+: [big.txt]}]"))
	start := time.Now()
	must(a.Control().Reload(context.Background()))
	took := time.Since(start)
	if _, err := a.Do("ban", "20.0.0.16"); err == nil || !strings.Contains(err.Error(), "published list") {
		must(errors.Join(err, errors.New("the list is not in force")))
	}
	row("a 16 MiB list is in force after", "%s", round(took))
}
