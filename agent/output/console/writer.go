// Package console tells the admin what the ledger records, on standard output
// and standard error. Nothing waits for whoever reads those.
package console

import (
	"io"
	"sync"
	"time"
)

const (
	// maxQueued bytes wait for a slow reader. More are dropped, line by line.
	maxQueued = 16 << 20
	// lastWait is how long a reader gets to take the last lines.
	lastWait = time.Second
)

// Writer passes whole lines on from a goroutine of its own, so that a pipe that
// nobody reads holds nothing up. It is safe for concurrent use.
type Writer struct {
	wake, done chan struct{}

	mu      sync.Mutex
	queued  []byte
	dropped int
	closed  bool
}

// NewWriter returns a Writer that must be closed.
func NewWriter(to io.Writer) *Writer {
	w := &Writer{wake: make(chan struct{}, 1), done: make(chan struct{})}
	go func() {
		defer close(w.done)
		for closed := false; !closed; {
			<-w.wake
			var lines []byte
			w.mu.Lock()
			lines, w.queued, closed = w.queued, nil, w.closed
			w.mu.Unlock()
			if len(lines) > 0 {
				_, _ = to.Write(lines) // There is nowhere else to say it.
			}
		}
	}()
	return w
}

// Write queues a line. It never waits or fails.
func (w *Writer) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queued)+len(line) > maxQueued {
		w.dropped++
		return len(line), nil
	}
	w.queued = append(w.queued, line...)
	w.signal()
	return len(line), nil
}

func (w *Writer) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// TakeDropped returns how many lines were dropped since it was last called.
func (w *Writer) TakeDropped() (lines int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	lines, w.dropped = w.dropped, 0
	return lines
}

// Close waits a moment for the queued lines to be read.
func (w *Writer) Close() {
	w.mu.Lock()
	w.closed = true
	w.signal()
	w.mu.Unlock()
	select {
	case <-w.done:
	case <-time.After(lastWait):
	}
}
