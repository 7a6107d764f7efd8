// Package journal reads the messages of a systemd unit through journalctl.
package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"spoofwall/agent/input/follow/lines"
)

const (
	excerptEntries = 10_000
	firstRetry     = 250 * time.Millisecond
	lastRetry      = 30 * time.Second
	// maxHeld is how many entries may pass while a split line waits for its
	// end, before the place moves on regardless.
	maxHeld = 1000
	// bufferSize holds many usual entries. A longer one gets memory that is not kept.
	bufferSize = 256 << 10
)

// Place is a point in the journal. The zero Place is its beginning.
type Place struct {
	Cursor string // of the last entry read, if any
	Time   int64  // of that entry, or else where to begin, in Unix nanoseconds
}

// Sink receives whole lines.
type Sink interface {
	Lines(block []byte) error
	Excerpt(block []byte)
	TooLong()
}

// Reader follows one unit.
type Reader struct {
	unit    string
	maxLine int

	mu  sync.Mutex
	at  Place
	err error
}

// New returns a Reader for the messages after a place.
func New(unit string, after Place, maxLine int) *Reader {
	return &Reader{unit: unit, maxLine: maxLine, at: after}
}

// State returns how far the Sink has accepted lines, and what is wrong now.
func (r *Reader) State() (Place, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.at, r.err
}

func (r *Reader) set(at Place, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.at, r.err = at, err
}

// Run delivers messages until ctx ends or the Sink fails. It starts
// journalctl again whenever that dies.
func (r *Reader) Run(ctx context.Context, sink Sink) {
	// Whatever fails here fails again in follow, which reports it.
	_ = r.Excerpt(ctx, sink.Excerpt)
	for delay := firstRetry; ; delay = min(2*delay, lastRetry) {
		began := time.Now()
		err := r.follow(ctx, sink)
		if ctx.Err() != nil || errors.Is(err, errSink) {
			return
		}
		at, _ := r.State()
		if strings.Contains(err.Error(), "seek to cursor") {
			at.Cursor = "" // the time still says where to go on
		}
		r.set(at, err)
		if time.Since(began) > lastRetry {
			delay = firstRetry
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay):
		}
	}
}

var errSink = errors.New("the sink refused the lines")

// emptied keeps the room of a usual block, and not that of a long line.
func emptied(block []byte) []byte {
	if cap(block) > 2*bufferSize {
		return nil
	}
	return block[:0]
}

// Excerpt gives the last messages before the Reader's place.
func (r *Reader) Excerpt(ctx context.Context, each func(block []byte)) error {
	start, _ := r.State()
	if start.Time == 0 {
		return nil
	}
	join := joiner{r.maxLine, map[string][]byte{}}
	var block []byte
	err := r.journalctl(ctx, nil, func(output []byte) error {
		block = emptied(block)
		for line := range bytes.Lines(output) {
			if e := parseEntry(line); e.at.Time <= start.Time {
				block, _ = join.add(block, e)
			}
		}
		if len(block) > 0 {
			each(block)
		}
		return nil
	}, fmt.Sprintf("--lines=%d", excerptEntries))
	if ended, ok := errors.AsType[exited](err); ok && ended.state.Success() {
		return nil
	}
	return err
}

func (r *Reader) follow(ctx context.Context, sink Sink) error {
	start, _ := r.State()
	// Before systemd 255, --after-cursor can skip an entry that it should show.
	from := "--cursor=" + start.Cursor
	if start.Cursor == "" {
		micros := start.Time/1e3 + 1
		from = fmt.Sprintf("--since=@%d.%06d", micros/1e6, micros%1e6)
	}
	join := joiner{r.maxLine, map[string][]byte{}}
	at, held := start, 0
	var block []byte
	return r.journalctl(ctx, sink.TooLong, func(output []byte) error {
		block = emptied(block)
		for line := range bytes.Lines(output) {
			e := parseEntry(line)
			if e.at.Cursor == "" || e.at.Cursor == start.Cursor {
				continue
			}
			var tooLong bool
			block, tooLong = join.add(block, e)
			if tooLong {
				sink.TooLong()
			}
			// Resuming between two pieces would take the second for a line.
			held++
			if len(join.pending) == 0 {
				held = 0
			}
			if held == 0 || held > maxHeld && !e.partial {
				at = e.at
			}
		}
		if len(block) > 0 && sink.Lines(block) != nil {
			return errSink
		}
		r.set(at, nil)
		return nil
	}, "--follow", "--no-tail", from)
}

// journalctl runs the program and hands its output to each. It always
// returns the reason why it ended.
func (r *Reader) journalctl(ctx context.Context, tooLong func(), each func([]byte) error, args ...string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Without --merge, --follow keeps to the current boot. In a container, a
	// hardened service sees the host's boot ID, which no entry has.
	cmd := exec.CommandContext(ctx, "journalctl", append(args,
		"--merge", "--unit="+r.unit, "--output=json", "--output-fields="+fields, "--all", "--no-pager")...)
	said := &complaints{reader: r}
	cmd.Stderr, cmd.WaitDelay = said, time.Second
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("journal of %s: %w; install systemd's journalctl, or follow a log file", r.unit, err)
	}
	context.AfterFunc(ctx, func() { out.Close() })
	// One that has lasted this long without a complaint has recovered, even
	// if the unit is silent.
	recovered := time.AfterFunc(time.Second, func() { said.report() })
	// JSON spells a byte in up to six.
	stream := lines.Stream{From: out, Max: 6*r.maxLine + 4096, TooLong: tooLong}
	buf := make([]byte, bufferSize)
	for err == nil {
		var output []byte
		output, err = stream.Next(buf)
		if err == nil {
			err = each(output)
		}
	}
	recovered.Stop()
	if !errors.Is(err, io.EOF) {
		cancel()
	}
	_ = cmd.Wait() // ProcessState has the outcome
	if errors.Is(err, errSink) {
		return err
	}
	if complaint := said.close(); complaint != nil {
		return complaint
	}
	return exited{r.unit, cmd.ProcessState}
}

// exited says that journalctl ended without a complaint.
type exited struct {
	unit  string
	state *os.ProcessState
}

func (e exited) Error() string {
	return fmt.Sprintf("journal of %s: journalctl ended (%s)", e.unit, e.state)
}

// complaints keeps the start of journalctl's standard error. Without the
// right to read the system journal it prints a hint and runs on in silence.
type complaints struct {
	reader *Reader

	mu     sync.Mutex
	text   []byte
	closed bool
}

func (c *complaints) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text = append(c.text, p[:min(len(p), 1024-len(c.text))]...)
	return len(p), nil
}

// report makes the complaint so far, or the lack of one, the Reader's state.
func (c *complaints) report() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.reader.mu.Lock()
		defer c.reader.mu.Unlock()
		c.reader.err = c.err()
	}
}

func (c *complaints) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	return c.err()
}

func (c *complaints) err() error {
	text := strings.Join(strings.Fields(string(c.text)), " ")
	switch {
	case text == "":
		return nil
	case strings.Contains(text, "not seeing messages"), strings.Contains(text, "insufficient permissions"):
		return fmt.Errorf("journal of %s: permission denied; run as root or in the group systemd-journal", c.reader.unit)
	}
	return fmt.Errorf("journal of %s: journalctl says %q", c.reader.unit, text)
}
