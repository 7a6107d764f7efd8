package gates

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"spoofwall/lab"
)

// BenchmarkVisitor compares the processor time that a server spends on a
// visitor's request for a tiny file, with its recipe and without. The two take
// turns, so that the machine's load weighs on both alike.
func BenchmarkVisitor(b *testing.B) {
	for name, server := range map[string]webServer{
		"nginx":  nginxWith("server { listen 80; root DIR/www; keepalive_requests 100000000; }"),
		"Apache": apacheWith(""),
	} {
		b.Run(name, func(b *testing.B) {
			const turn = 200
			var machines [2]*machine
			var conns [2]net.Conn
			var spent [2]float64
			for i := range machines {
				m := newMachine(b, server, layout{unguarded: i == 0})
				m.write("www/index.html", "hello\n")
				m.expect(200, visitor) // By then its workers are there.
				if m.guarded {
					m.daemon.MustStop() // A visitor never reaches it, and waking it for each log line is not the recipe's cost.
				}
				conn, err := m.site.Client.Dial(b.Context(), lab.TCP, visitor.addr, netip.AddrPortFrom(m.host.IPv4, 80))
				m.must(err)
				defer conn.Close()
				machines[i], conns[i], spent[i] = m, conn, -m.serverTime()
			}
			for b.Loop() {
				for i, conn := range conns {
					machines[i].must(visit(conn, turn))
				}
			}
			for i, m := range machines {
				spent[i] = (spent[i] + m.serverTime()) / float64(b.N*turn)
			}
			b.ReportMetric(spent[0], "plain-ns")
			b.ReportMetric(spent[1], "guarded-ns")
			b.ReportMetric(100*(spent[1]/spent[0]-1), "%more")
		})
	}
}

func visit(conn net.Conn, times int) error {
	responses := bufio.NewReader(conn)
	for range times {
		fmt.Fprintf(conn, "GET /index.html HTTP/1.1\r\nHost: shop.example\r\nUser-Agent: %s\r\n\r\n", visitor.agent)
		resp, err := http.ReadResponse(responses, nil)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, resp.Body)
		if resp.Body.Close(); err != nil || resp.StatusCode != http.StatusOK {
			return fmt.Errorf("a visitor got %s (%w)", resp.Status, err)
		}
	}
	return nil
}

// serverTime is the nanoseconds for which the web server's workers have run.
func (m *machine) serverTime() (total float64) {
	pid := strings.TrimSpace(m.read("nginx.pid") + m.read("httpd.pid"))
	children, err := os.ReadFile("/proc/" + pid + "/task/" + pid + "/children")
	m.must(err)
	for child := range strings.FieldsSeq(string(children)) {
		threads, _ := filepath.Glob("/proc/" + child + "/task/*/schedstat")
		for _, thread := range threads {
			text, _ := os.ReadFile(thread) // A thread that has ended counts for nothing.
			first, _, _ := strings.Cut(string(text), " ")
			ns, _ := strconv.ParseFloat(first, 64)
			total += ns
		}
	}
	return total
}
