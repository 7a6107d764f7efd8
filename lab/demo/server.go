package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"spoofwall/agent/serve"
	"spoofwall/lab/rig"
)

// webServer does what the shipped recipes make a real one do: it asks the gate,
// serves the page unless the answer is 403, and logs the request.
type webServer struct {
	gate   string
	daemon *rig.Daemon
}

func (s *webServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	peer := netip.MustParseAddrPort(r.RemoteAddr).Addr().Unmap()
	status := http.StatusOK
	if s.refuses(r, peer) {
		status = http.StatusForbidden
	}
	w.Header().Set("Content-Length", "0")
	w.WriteHeader(status)
	// The answer leaves before the line is written, or the ban could drop it.
	_ = http.NewResponseController(w).Flush()
	line := strings.Replace(rig.Line(peer, r.UserAgent(), time.Now()), " 200 ", fmt.Sprintf(" %d ", status), 1)
	_ = s.daemon.Append(line) // The demo then reports that no decision was made.
}

func (s *webServer) refuses(r *http.Request, peer netip.Addr) bool {
	transport := http.Transport{DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return serve.DialUnix(ctx, s.gate) }}
	question, _ := http.NewRequestWithContext(r.Context(), http.MethodGet, "http://gate/verdict", nil)
	question.Header = http.Header{"User-Agent": {r.UserAgent()}, "X-Forwarded-For": {peer.String()}}
	answer, err := transport.RoundTrip(question)
	if err != nil {
		return false
	}
	defer answer.Body.Close()
	return answer.StatusCode == http.StatusForbidden
}
