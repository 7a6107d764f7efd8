package serve

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"
)

// Dialogue is a protocol in which a client asks one question after another.
type Dialogue[Question any] struct {
	// Read reads one question, and finds the input ended if that is far over
	// Limits.Header. Its error ends the connection.
	Read func(*bufio.Reader) (Question, error)
	// Answer returns what to send, if anything, and whether the connection then
	// ends. While the server is crowded, ending it lets busy clients take turns.
	Answer func(ctx context.Context, question Question, crowded bool) (answer []byte, last bool)
}

const (
	// acceptPause lets a shortage pass, such as one of file descriptors.
	acceptPause = 50 * time.Millisecond
	// lingerFor is how long a client may go on sending after the last answer.
	lingerFor = 500 * time.Millisecond
)

// Run answers questions until ctx ends, and closes the listener. Body and Work do not apply.
func (d Dialogue[Question]) Run(ctx context.Context, listener net.Listener, limits Limits) error {
	room := newRoom(listener, limits)
	defer context.AfterFunc(ctx, func() { room.Close() })()
	var clients sync.WaitGroup
	defer clients.Wait()
	for {
		accepted, err := room.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		}
		if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		clients.Go(func() { d.hold(ctx, accepted.(*conn), limits) })
	}
}

// hold answers one client's questions.
func (d Dialogue[Question]) hold(ctx context.Context, c *conn, limits Limits) {
	defer c.Close()
	defer context.AfterFunc(ctx, func() { c.Close() })()
	limited := &io.LimitedReader{R: c}
	in := bufio.NewReader(limited)
	for {
		limited.N = int64(limits.Header + in.Size())
		if awaitQuestion(c, in, limits) != nil {
			return
		}
		question, err := d.Read(in)
		if err != nil {
			return
		}
		c.stopWaiting()
		answer, last := d.Answer(ctx, question, c.room.full())
		c.startWaiting()
		if len(answer) > 0 {
			_, err = c.Write(answer)
		}
		if err != nil {
			return
		}
		if last {
			linger(c)
			return
		}
	}
}

// linger lets a client finish a question that was answered early. Caddy would
// take a failed write for a failed gate, and stop asking about everyone.
func linger(c *conn) {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite() // The connection ends whatever comes of these.
	}
	_ = c.SetReadDeadline(time.Now().Add(lingerFor))
	_, _ = io.Copy(io.Discard, c.Conn)
}

// awaitQuestion waits for a question's first byte, and starts the time that the rest may take.
func awaitQuestion(c *conn, in *bufio.Reader, limits Limits) error {
	if err := c.SetReadDeadline(time.Now().Add(limits.Idle)); err != nil {
		return err
	}
	if _, err := in.Peek(1); err != nil {
		return err
	}
	return c.SetReadDeadline(time.Now().Add(limits.Request))
}
