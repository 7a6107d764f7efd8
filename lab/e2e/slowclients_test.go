package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"spoofwall/lab"
)

// peakMemory is the most that the daemon has held, in MiB.
func (s *server) peakMemory() int {
	s.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.Process().Pid))
	s.must(err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	_, err = fmt.Sscan(rest, &kib)
	s.must(err)
	return kib >> 10
}

func TestSlowClientsTakeNoMemory(t *testing.T) {
	s := newServer(t)
	s.configure("metrics: 127.0.0.1:9474")
	s.start()
	metrics := netip.MustParseAddrPort("127.0.0.1:9474")
	before := s.peakMemory()

	// No header ever ends. Half are nearly a megabyte, and half are within the limit.
	header := []byte("GET /metrics HTTP/1.1\r\nHost: x\r\nX: " + strings.Repeat("x", 1_000_000))
	var sending sync.WaitGroup
	for i := range 500 {
		tcp, err := s.Host.Dial(t.Context(), lab.TCP, metrics.Addr(), metrics)
		s.must(err)
		unix, err := net.Dial("unix", s.Control().Path)
		s.must(err)
		for _, conn := range []net.Conn{tcp, unix} {
			defer conn.Close()
			s.must(conn.SetDeadline(time.Now().Add(5 * time.Second)))
			size := []int{len(header), 15_000}[i%2]
			sending.Go(func() { _, _ = conn.Write(header[:size]) }) // The daemon may hang up.
		}
	}
	sending.Wait()

	s.do("status")
	resp, err := s.Host.HTTPClient(metrics.Addr()).Get("http://" + metrics.String() + "/metrics")
	s.must(err)
	defer resp.Body.Close()
	if body, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
		t.Errorf("a scrape got %s: %s", resp.Status, body)
	}
	s.ban(nameless)
	// The margin is for the race detector, which multiplies every allocation.
	after := s.peakMemory()
	t.Logf("the daemon's peak went from %d to %d MiB", before, after)
	if after > before+150 {
		t.Error("the slow clients took memory")
	}
}
