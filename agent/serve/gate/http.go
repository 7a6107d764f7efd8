package gate

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"

	"spoofwall/agent/serve"
)

// Run answers questions in HTTP until ctx ends. The answer is an empty 403 or 200,
// whatever is sent, since most callers pass any other status on to their visitor.
// An http.Server would give 400 or 431 to some, and takes longer over each.
func (g *Gate) Run(ctx context.Context, listener net.Listener) error {
	return serve.Dialogue[*http.Request]{Read: readRequest, Answer: g.answer}.Run(ctx, listener, Limits)
}

// readRequest returns nil for what it cannot read, which still gets an answer.
func readRequest(in *bufio.Reader) (*http.Request, error) {
	r, _ := http.ReadRequest(in)
	return r, nil
}

func (g *Gate) answer(ctx context.Context, r *http.Request, crowded bool) (response []byte, last bool) {
	if r == nil {
		return responseTo(Answer{}, true), true
	}
	answer := g.Ask(ctx, Question{ForwardedFor: strings.Join(r.Header["X-Forwarded-For"], ","),
		UserAgent: r.UserAgent(), Host: r.Header.Get("X-Forwarded-Host")})
	// A body is not waited for, since a caller may pass on a visitor's Content-Length alone.
	last = r.Close || r.ContentLength != 0 || crowded
	return responseTo(answer, last), last
}

func responseTo(answer Answer, last bool) []byte {
	status, connection := "200 OK", "keep-alive"
	if answer.Refuse {
		status = "403 Forbidden"
	}
	if last {
		connection = "close"
	}
	return fmt.Appendf(nil, "HTTP/1.1 %s\r\nSpoofwall-Identity: %s\r\nContent-Length: 0\r\nConnection: %s\r\n\r\n", status, answer.Identity, connection)
}
