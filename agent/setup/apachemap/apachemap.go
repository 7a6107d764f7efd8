// Package apachemap is the program behind Apache's RewriteMap. It passes each
// line on to the gate, and answers "refuse" only if the gate says so.
//
// Apache has one such program, and its workers queue for it. A slow gate must
// not let that queue take the workers that visitors need, so waiting is rationed.
package apachemap

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"spoofwall/agent/serve"
)

const (
	// glance is always granted. It is enough for a verdict that the gate knows.
	glance = 3 * time.Millisecond
	// The ration holds this many full waits, and comes back at this share of the time.
	fullWaits, share = 3, 0.5
)

// ration is the time that may still be spent waiting.
type ration struct {
	patience, left time.Duration
	since          time.Time
}

// grant returns how long the next question may take.
func (r *ration) grant(now time.Time) time.Duration {
	r.left = min(r.left+time.Duration(share*float64(now.Sub(r.since))), fullWaits*r.patience)
	return max(min(r.left, r.patience), glance)
}

// spend takes a wait off the ration, but for the part that is always granted.
func (r *ration) spend(began, ended time.Time) {
	r.left = max(r.left-max(ended.Sub(began)-glance, 0), 0)
	r.since = ended
}

// Serve answers each line of in with one line, until in ends. The gate is a
// socket's path or HOST:PORT.
func Serve(ctx context.Context, gate string, patience time.Duration, in io.Reader, out io.Writer) error {
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		if strings.HasPrefix(gate, "/") {
			return serve.DialUnix(ctx, gate)
		}
		return new(net.Dialer).DialContext(ctx, "tcp", gate)
	}}
	defer transport.CloseIdleConnections()
	waiting := ration{patience: patience}
	for lines := bufio.NewReader(in); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return nil // Apache has closed the pipe.
		}
		began, answer := time.Now(), "serve"
		if refuses(ctx, transport, strings.TrimSuffix(line, "\n"), waiting.grant(began)) {
			answer = "refuse"
		}
		waiting.spend(began, time.Now())
		if _, err := fmt.Fprintln(out, answer); err != nil {
			return err
		}
	}
}

// refuses takes the client's address, the escaped X-Forwarded-For and Host, and
// the User-Agent, with a space after each but the last.
func refuses(ctx context.Context, gate http.RoundTripper, line string, patience time.Duration) bool {
	fields := strings.SplitN(line, " ", 4)
	if len(fields) < 4 {
		return false
	}
	// What does not unescape is left out. The client's address is enough.
	forwardedFor, _ := url.PathUnescape(fields[1])
	host, _ := url.PathUnescape(fields[2])
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://spoofwall/verdict", nil) // The URL is valid.
	req.Header = http.Header{"User-Agent": {fields[3]}, "X-Forwarded-Host": {host},
		"X-Forwarded-For": {strings.TrimPrefix(forwardedFor+", "+fields[0], ", ")}}
	resp, err := gate.RoundTrip(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode == http.StatusForbidden
}
