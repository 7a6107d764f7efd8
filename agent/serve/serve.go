// Package serve runs the daemon's servers within limits, so that no client
// can take much of its memory or keep another client out.
package serve

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// Limits bound what the clients of one server can cost.
type Limits struct {
	// Connections are served at once. One more takes the place of whichever has
	// kept the server waiting longest.
	Connections int
	// Header and Body are sizes of a request, in bytes. Past them, Run answers 431 or 413.
	Header, Body int
	// Request is how long a request may take to arrive, and Idle how long a
	// connection is kept for the next.
	Request, Idle time.Duration
	// Work is how long a handler has until its context ends.
	Work time.Duration
	// Stall is how long a client may leave a part of the answer unread. An answer
	// that is being read may take any time.
	Stall time.Duration
}

var (
	// ControlLimits leave time to download every list, and to read the bans in a pager.
	ControlLimits = Limits{Connections: 64, Header: 16 << 10, Body: 64 << 10,
		Request: 10 * time.Second, Idle: time.Minute, Work: 10 * time.Minute, Stall: time.Hour}
	// MetricsLimits keep a connection from one scrape to the next.
	MetricsLimits = Limits{Connections: 64, Header: 16 << 10, Body: 1 << 10,
		Request: 10 * time.Second, Idle: 2 * time.Minute, Work: time.Minute, Stall: 10 * time.Second}
)

type connKey struct{}

// Run answers requests until ctx ends, and closes the listener.
func Run(ctx context.Context, listener net.Listener, handler http.Handler, limits Limits) error {
	room := newRoom(listener, limits)
	server := &http.Server{
		Handler:        limited(handler, room, limits),
		MaxHeaderBytes: limits.Header, ReadTimeout: limits.Request, IdleTimeout: limits.Idle,
		// Every request must pass through the handler above, "OPTIONS *" too.
		DisableGeneralOptionsHandler: true,
		ConnContext:                  func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) },
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()
	err := server.Serve(room)
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("serve on %s: %w", listener.Addr(), err)
}

// limited calls the handler only once the whole request is there, so that a
// slow sender never counts as being served.
func limited(handler http.Handler, room *room, limits Limits) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if room.full() {
			w.Header().Set("Connection", "close") // Busy clients take turns.
		}
		if r.Body != http.NoBody {
			body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, int64(limits.Body)))
			if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
				http.Error(w, fmt.Sprintf("the request is over %d bytes", limits.Body), http.StatusRequestEntityTooLarge)
				return
			} else if err != nil {
				panic(http.ErrAbortHandler) // The client is gone or out of time.
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		c := r.Context().Value(connKey{}).(*conn)
		c.stopWaiting()
		defer c.startWaiting()
		ctx, cancel := context.WithTimeout(r.Context(), limits.Work)
		defer cancel()
		handler.ServeHTTP(w, r.WithContext(ctx))
	})
}
