package gates

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// BenchmarkProxyCost compares the CPU time that a server spends on a visitor's
// trivial request with its recipe and without. The two take turns.
func BenchmarkProxyCost(b *testing.B) {
	for name, server := range map[string]runner{
		"haproxy": haproxy{}, "caddy": caddy{"caddy"}, "caddy-current": caddy{"caddy-current"}, "traefik": traefik{},
	} {
		b.Run(name, func(b *testing.B) {
			with, without := cpuMeter(b, server, layout{}), cpuMeter(b, server, layout{unguarded: true})
			var guarded, plain int64
			for b.Loop() {
				guarded += with()
				plain += without()
			}
			b.ReportMetric(100*(float64(guarded)/float64(plain)-1), "%more-CPU")
		})
	}
}

// cpuMeter returns a function that sends a round of requests, and gives the server's nanoseconds.
func cpuMeter(b *testing.B, server runner, l layout) func() int64 {
	const connections, requests = 8, 50
	process := &tracked{runner: server}
	m := newMachine(b, process, l)
	used := func() int64 {
		var spent unix.Timespec
		// This is how clock_getcpuclockid(3) names a process's clock.
		m.must(unix.ClockGettime(int32(^process.cmd.Process.Pid<<3|2), &spent))
		return spent.Nano()
	}
	web := m.site.Client.HTTPClient(visitor.addr)
	web.Transport.(*http.Transport).MaxIdleConnsPerHost = connections
	req, err := http.NewRequest(http.MethodGet, fmt.Sprintf("http://%s:80/trivial", m.host.IPv4), nil)
	m.must(err)
	req.Header.Set("User-Agent", visitor.agent)
	return func() int64 {
		before := used()
		var round sync.WaitGroup
		for range connections {
			round.Go(func() {
				for range requests {
					resp, err := web.Do(req)
					if err != nil || resp.StatusCode != http.StatusOK {
						b.Errorf("the visitor got %v, %v", resp, err)
						return
					}
					_, _ = io.Copy(io.Discard, resp.Body)
					resp.Body.Close()
				}
			})
		}
		round.Wait()
		return used() - before
	}
}
