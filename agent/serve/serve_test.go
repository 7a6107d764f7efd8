package serve

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// pipes is a listener in memory, so that the clock can be a fake one. Like the
// kernel's queue, it hands clients over in the order in which they came.
type pipes struct {
	queue chan net.Conn
	done  <-chan struct{}
}

func (p pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.queue:
		return conn, nil
	case <-p.done:
		return nil, net.ErrClosed
	}
}

func (pipes) Close() error   { return nil }
func (pipes) Addr() net.Addr { return &net.UnixAddr{Name: "pipes"} }

type running struct {
	*testing.T
	listener pipes
}

const (
	streamLines = 1_000_000
	streamLine  = "a record\n"
)

func handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) })
	mux.HandleFunc("/work", func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-time.After(2 * time.Minute):
			_, _ = io.WriteString(w, "done")
		case <-r.Context().Done():
			_, _ = io.WriteString(w, "out of time")
		}
	})
	mux.HandleFunc("/stream", func(w http.ResponseWriter, _ *http.Request) {
		for range streamLines {
			if _, err := io.WriteString(w, streamLine); err != nil {
				return
			}
		}
	})
	return mux
}

func run(t *testing.T, limits Limits, test func(*running)) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		r := &running{T: t, listener: pipes{make(chan net.Conn, 1000), ctx.Done()}}
		ended := make(chan error)
		go func() { ended <- Run(ctx, r.listener, handler(), limits) }()
		test(r)
		stop()
		if err := <-ended; err != nil {
			t.Error(err)
		}
		time.Sleep(time.Second) // net/http lingers on a connection that it has refused.
	})
}

// send connects and sends text, without waiting for the server to take it.
func (r *running) send(text string) net.Conn {
	client, server := net.Pipe()
	r.Cleanup(func() { client.Close() })
	r.listener.queue <- server
	go func() { _, _ = io.WriteString(client, text) }()
	return client
}

func (r *running) answer(conn net.Conn) http.Response {
	r.Helper()
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { resp.Body.Close() })
	return *resp
}

func (r *running) wantBody(conn net.Conn, want string) {
	r.Helper()
	if got, err := io.ReadAll(r.answer(conn).Body); err != nil || string(got) != want {
		r.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func post(path, more string) string { return "POST " + path + " HTTP/1.1\r\nHost: x\r\n" + more }

var (
	hello       = post("/echo", "Content-Length: 5\r\n\r\nhello")
	slowClients = map[string]string{
		"silent":         "",
		"half a header":  post("/echo", "X: "),
		"half a body":    post("/echo", "Content-Length: 9\r\n\r\nhello"),
		"a short answer": hello,
		"a long answer":  post("/stream", "\r\n"),
	}
)

func TestSlowClientsKeepNobodyOut(t *testing.T) {
	for name, request := range slowClients {
		t.Run(name, func(t *testing.T) {
			run(t, ControlLimits, func(r *running) {
				working := r.send(post("/work", "\r\n"))
				for range 500 {
					r.send(request)
				}
				start := time.Now()
				prompt := r.send(hello)
				for range 400 {
					r.send(request)
				}
				r.wantBody(prompt, "hello")
				if waited := time.Since(start); waited > time.Second || waited < grace {
					r.Errorf("the prompt client waited %s", waited)
				}
				r.wantBody(working, "done")
			})
		})
	}
}

func TestSlowClientsRunOutOfTime(t *testing.T) {
	for name, request := range slowClients {
		t.Run(name, func(t *testing.T) {
			run(t, MetricsLimits, func(r *running) {
				conn := r.send(request)
				time.Sleep(11 * time.Second)
				_ = conn.SetReadDeadline(time.Now().Add(time.Millisecond))
				if got, err := io.ReadAll(conn); err != nil {
					r.Errorf("the connection is still open, after %d bytes: %v", len(got), err)
				}
			})
		})
	}
}

func TestBusyClientsTakeTurns(t *testing.T) {
	limits := ControlLimits
	limits.Connections = 1
	run(t, limits, func(r *running) {
		if !r.answer(r.send(hello)).Close {
			r.Error("the last place was offered for another request")
		}
	})
}

func TestLargeRequestsAreRefused(t *testing.T) {
	run(t, MetricsLimits, func(r *running) {
		for request, want := range map[string]int{
			post("/echo", "X: "+strings.Repeat("x", 15_000)+"\r\n\r\n"):             http.StatusOK,
			post("/echo", "X: "+strings.Repeat("x", 30_000)+"\r\n\r\n"):             http.StatusRequestHeaderFieldsTooLarge,
			post("/echo", "Content-Length: 1025\r\n\r\n"+strings.Repeat("x", 1025)): http.StatusRequestEntityTooLarge,
		} {
			if got := r.answer(r.send(request)).StatusCode; got != want {
				r.Errorf("a request of %d bytes got %d, want %d", len(request), got, want)
			}
		}
	})
}

func TestWorkHasAnEnd(t *testing.T) {
	run(t, MetricsLimits, func(r *running) { r.wantBody(r.send(post("/work", "\r\n")), "out of time") })
}

func TestALongAnswerMayBeReadInAPager(t *testing.T) {
	run(t, ControlLimits, func(r *running) {
		body := r.answer(r.send(post("/stream", "\r\n"))).Body
		for range 10 {
			time.Sleep(30 * time.Minute)
			if _, err := io.CopyN(io.Discard, body, int64(len(streamLine))*streamLines/10); err != nil {
				r.Fatal(err)
			}
		}
	})
}
