package serve

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"
)

// FrameHandler answers one frame. The connection ends after an answer that is
// the last, and nothing is sent for one that is empty.
type FrameHandler func(ctx context.Context, frame []byte) (answer []byte, last bool)

// acceptPause lets a shortage pass, such as one of file descriptors.
const acceptPause = 50 * time.Millisecond

// RunFrames is Run for a protocol whose requests and answers each follow their
// length in four bytes. A frame longer than limits.Header ends its connection.
func RunFrames(ctx context.Context, listener net.Listener, handler FrameHandler, limits Limits) error {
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
		clients.Go(func() { answerFrames(ctx, accepted.(*conn), handler, limits) })
	}
}

func answerFrames(ctx context.Context, c *conn, handler FrameHandler, limits Limits) {
	defer c.Close()
	defer context.AfterFunc(ctx, func() { c.Close() })()
	in := bufio.NewReader(c)
	for {
		frame, err := readFrame(c, in, limits)
		if err != nil {
			return
		}
		c.stopWaiting()
		answer, last := handler(ctx, frame)
		c.startWaiting()
		if len(answer) > 0 {
			_, err = c.Write(slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(answer))), answer))
		}
		if last || err != nil {
			return
		}
	}
}

func readFrame(c *conn, in io.Reader, limits Limits) ([]byte, error) {
	if err := c.SetReadDeadline(time.Now().Add(limits.Idle)); err != nil {
		return nil, err
	}
	var length uint32
	if err := binary.Read(in, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	if length > uint32(limits.Header) {
		return nil, errors.New("the frame is too long")
	}
	if err := c.SetReadDeadline(time.Now().Add(limits.Request)); err != nil {
		return nil, err
	}
	frame := make([]byte, length)
	_, err := io.ReadFull(in, frame)
	return frame, err
}
