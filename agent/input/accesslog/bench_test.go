package accesslog

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"
)

// ordinaryVisits returns varied, harmless requests, one in ten over IPv6.
func ordinaryVisits(n int) []visit {
	random := rand.New(rand.NewPCG(1, 2))
	visits := make([]visit, n)
	for i := range visits {
		peer := fmt.Sprintf("198.%d.%d.%d", 18+random.IntN(2), random.IntN(256), random.IntN(256))
		if random.IntN(10) == 0 {
			peer = fmt.Sprintf("2001:db8:%x:%x::%x", random.IntN(1<<16), random.IntN(1<<16), random.IntN(1<<16))
		}
		visits[i] = visit{
			peer:    netip.MustParseAddr(peer),
			time:    noon.Add(time.Duration(i) * 50 * time.Millisecond),
			host:    "www.example.com",
			target:  "/" + strings.Repeat("shop/", random.IntN(6)) + fmt.Sprint(random.IntN(1e6)),
			referer: []string{"", "https://www.example.com/", "https://www.example.org/search?q=shoes"}[random.IntN(3)],
			agent: fmt.Sprintf("Mozilla/5.0 (%s) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/%d.0.%d.0 Safari/537.36",
				[]string{"X11; Linux x86_64", "Windows NT 10.0; Win64; x64", "Linux; Android 10; K"}[random.IntN(3)], 100+random.IntN(40), random.IntN(7000)),
		}
	}
	return visits
}

// ordinaryLines lie next to each other in memory, as lines read from a file do.
func ordinaryLines(s server, n int) [][]byte {
	var log []byte
	for _, v := range ordinaryVisits(n) {
		log = append(log, s.write(v)+"\n"...)
	}
	return bytes.Split(log, []byte("\n"))[:n]
}

func BenchmarkParse(b *testing.B) {
	for _, s := range servers {
		b.Run(s.name, func(b *testing.B) {
			lines := ordinaryLines(s, 4096)
			p := s.parser(b, !s.guessable)
			b.SetBytes(int64(len(bytes.Join(lines, nil)) / len(lines)))
			b.ReportAllocs()
			var r Request
			for i := 0; b.Loop(); i++ {
				if err := p.Parse(lines[i%4096], &r); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// hostileLines aim at each loop that could start over.
func hostileLines(size int) map[string][]byte {
	fill := func(start, unit, end string) []byte {
		return []byte(start + strings.Repeat(unit, size/len(unit)) + end)
	}
	return map[string][]byte{
		"spaces":      fill("", " ", "x"),
		"addresses":   fill("", "192.0.2.1 - ", stamp+` "GET`),
		"lists":       fill("", "x, 192.0.2.1 - ", ""),
		"brackets":    fill("192.0.2.1 - ", " [", ""),
		"timestamps":  fill("192.0.2.1 - ", "x "+stamp+" ", ""),
		"backslashes": fill("192.0.2.1 - - "+stamp+` "`, `\\\"`, ""),
		"quotes":      fill("192.0.2.1 - - "+stamp+` "GET /" 200 1 "-" "x" `, `"`, ""),
		"nesting":     fill("", `{"a":`, ""),
		"keys":        fill("{", `"\u0069p":"192.0.2.1",`, `"a":1}`),
	}
}

// Equal MB/s at both sizes shows that time is linear.
func BenchmarkHostileLine(b *testing.B) {
	for _, size := range []int{32 << 10, 256 << 10} {
		for name, line := range hostileLines(size) {
			b.Run(fmt.Sprintf("%s/%dKiB", name, size>>10), func(b *testing.B) {
				format := newParser(b, Spec{}).format
				b.SetBytes(int64(len(line)))
				var r Request
				for b.Loop() {
					_ = format.NewParser().Parse(line, &r)
				}
			})
		}
	}
}

func BenchmarkUnreadableLine(b *testing.B) {
	p, line := newParser(b, Spec{}), []byte("Jan  2 12:00:00 web1 systemd[1]: Started session 12 of a user who has logged in.")
	b.ReportAllocs()
	var r Request
	for b.Loop() {
		_ = p.Parse(line, &r)
	}
}

func BenchmarkCompile(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		newParser(b, Spec{})
	}
}

func TestParseDoesNotAllocate(t *testing.T) {
	for _, s := range servers {
		lines := ordinaryLines(s, 100)
		lines = append(lines, []byte(s.write(visit{peer: realPeer, time: noon, host: "example.com", target: "/", agent: "é\\"})))
		if !testing.Short() { // The short run is the race detector's, under which a regular expression loses its buffers.
			lines = append(lines, []byte("junk"))
		}
		p := s.parser(t, !s.guessable)
		var r Request
		if n := testing.AllocsPerRun(3, func() {
			for _, line := range lines {
				_ = p.Parse(line, &r)
			}
		}); n > 0 {
			t.Errorf("%s: %v allocations", s.name, n)
		}
	}
}

func TestHostileLinesTakeLinearWork(t *testing.T) {
	layouts := append(slices.Concat(knownLayouts(), namedLayouts()), must(compilePasted(`$http_a $http_b $http_c $remote_addr - $remote_user [$time_local] "$http_user_agent"`)))
	for name, line := range hostileLines(256 << 10) {
		for _, l := range layouts {
			var p Parser
			_ = p.read(l, line, new(Request))
			if p.matcher.work > 24*len(line) {
				t.Errorf("%s: format %q scanned %d bytes of a line of %d", name, l.name, p.matcher.work, len(line))
			}
		}
	}
}
