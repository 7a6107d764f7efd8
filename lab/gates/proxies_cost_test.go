package gates

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os/exec"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

var proxyServers = map[string]runner{
	"haproxy": haproxy{}, "caddy": caddy{"caddy"}, "caddy-current": caddy{"caddy-current"}, "traefik": traefik{},
	"caddy-no-ban-files": noBanFiles{caddy{"caddy"}}, "caddy-current-no-ban-files": noBanFiles{caddy{"caddy-current"}},
	"traefik-no-ban-files": noBanFiles{traefik{}},
}

// noBanFiles gives a server the recipe of a host that leaves its bans to the kernel.
type noBanFiles struct{ runner }

func (s noBanFiles) start(m *machine) { s.run(m) }

func (s noBanFiles) run(m *machine) *exec.Cmd {
	if m.guarded {
		m.values.Config.BanFiles, m.values.Config.Nftables = "", true
	}
	return s.runner.run(m)
}

// BenchmarkProxyCost compares the CPU time that a server spends on a visitor's
// trivial request with its recipe and without. A second server with no recipe is
// the control: its figure is the method's error, and should be near zero.
func BenchmarkProxyCost(b *testing.B) {
	for name, server := range proxyServers {
		b.Run(name, func(b *testing.B) {
			spent := takeTurns(b,
				cpuMeter(b, server, layout{unguarded: true}), cpuMeter(b, server, layout{}), cpuMeter(b, server, layout{unguarded: true}))
			plain, guarded, control := spent[0], spent[1], spent[2]
			b.ReportMetric(plain, "plain-ns")
			b.ReportMetric(100*(guarded/plain-1), "%more-CPU")
			b.ReportMetric(100*(control/plain-1), "%control")
		})
	}
}

// takeTurns gives each meter's mean. The rounds are short and in shuffled order, so
// that the machine's load weighs on all alike. A median would leave out garbage collection.
func takeTurns(b *testing.B, meters ...func() float64) []float64 {
	for _, round := range meters {
		round() // The first one opens the connections.
	}
	spent := make([]float64, len(meters))
	order := rand.New(rand.NewPCG(1, 2))
	for b.Loop() {
		for _, i := range order.Perm(len(meters)) {
			spent[i] += meters[i]()
		}
	}
	for i := range spent {
		spent[i] /= float64(b.N)
	}
	return spent
}

// cpuMeter returns a function that sends a round of requests, and gives the server's nanoseconds for each.
func cpuMeter(b *testing.B, server runner, l layout) func() float64 {
	const connections, requests = 8, 25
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
	return func() float64 {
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
		return float64(used()-before) / (connections * requests)
	}
}
