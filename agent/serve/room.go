package serve

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// grace is how long a client may keep the server waiting before it can lose its
// place. Without it, a crowd would push a prompt client out before it is heard.
const grace = 100 * time.Millisecond

// room is a listener with a fixed number of places. Clients that find it full
// wait in the kernel's queue, where they cost the daemon nothing.
type room struct {
	net.Listener
	limits Limits
	freed  chan struct{}
	closed atomic.Bool

	mu    sync.Mutex
	conns map[*conn]struct{}
}

func newRoom(listener net.Listener, limits Limits) *room {
	return &room{Listener: listener, limits: limits, freed: make(chan struct{}, 1), conns: map[*conn]struct{}{}}
}

// Accept returns the next connection once there is a place for it.
func (r *room) Accept() (net.Conn, error) {
	accepted, err := r.Listener.Accept()
	if err != nil {
		return nil, err
	}
	for r.full() {
		if r.closed.Load() {
			accepted.Close()
			return nil, net.ErrClosed
		}
		if slowest := r.slowest(); slowest != nil {
			slowest.Close()
			continue
		}
		select {
		case <-r.freed:
		case <-time.After(grace / 10):
		}
	}
	c := &conn{Conn: accepted, room: r}
	c.startWaiting()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.conns[c] = struct{}{}
	return c, nil
}

func (r *room) Close() error {
	r.closed.Store(true)
	return r.Listener.Close()
}

func (r *room) full() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.conns) >= r.limits.Connections
}

// slowest returns the connection that has kept the server waiting longest, or
// nil if none has used up its grace.
func (r *room) slowest() *conn {
	r.mu.Lock()
	defer r.mu.Unlock()
	var slowest *conn
	earliest := time.Now().Add(-grace)
	for c := range r.conns {
		if since := c.waitingSince.Load(); since != nil && since.Before(earliest) {
			slowest, earliest = c, *since
		}
	}
	return slowest
}

func (r *room) leave(c *conn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.conns, c)
	select {
	case r.freed <- struct{}{}:
	default:
	}
}

// conn is a connection that knows whose turn it is.
type conn struct {
	net.Conn
	room *room
	// waitingSince is when the server began to wait for the client to send a
	// request or take an answer. It is nil while a handler works.
	waitingSince atomic.Pointer[time.Time]
}

func (c *conn) startWaiting() { c.waitingSince.Store(new(time.Now())) }
func (c *conn) stopWaiting()  { c.waitingSince.Store(nil) }

func (c *conn) Write(p []byte) (int, error) {
	if c.waitingSince.Load() == nil {
		c.startWaiting()
		defer c.stopWaiting()
	}
	if err := c.SetWriteDeadline(time.Now().Add(c.room.limits.Stall)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

func (c *conn) Close() error {
	c.room.leave(c)
	return c.Conn.Close()
}
