package follow

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"spoofwall/agent/input/follow/find"
	"spoofwall/agent/input/follow/lines"
)

// ErrTooLong is the cause to give for a line that was skipped for its length.
var ErrTooLong = fmt.Errorf("the line is longer than %d MiB", MaxLine>>20)

// Expand turns arguments into the finished logs they name, each once: files
// as given, globs, "-", and directories with everything below them. In a
// directory it leaves out error logs and files that are not logs.
func Expand(args []string) ([]string, error) { return find.Expand(args) }

// Reader reads a finished log. Calls of Next and Close must not overlap.
type Reader struct {
	name      string
	file      *os.File
	stream    lines.Stream
	release   func()
	consumed  counter
	tooLong   atomic.Int64
	abandoned bool // Await has left a read behind
}

// OpenFinished opens a log, or standard input for "-". The content, not the
// name, says whether it is compressed or in UTF-16.
func OpenFinished(path string) (*Reader, error) {
	if path == stdinPath {
		return newReader(stdinName, os.Stdin), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, find.Explain(path, err)
	}
	r := newReader(path, file)
	r.file = file
	return r, nil
}

// OpenStart opens the first size bytes of a log that is still being written.
func OpenStart(path string, size int64) (*Reader, error) {
	r, err := OpenFinished(path)
	if err == nil {
		r.consumed.from, r.stream.Finish = io.LimitReader(r.consumed.from, size), false
	}
	return r, err
}

func newReader(name string, file *os.File) *Reader {
	info, _ := find.StatOpen(file)
	r := &Reader{name: name, release: func() {}}
	r.consumed.from = file
	r.stream = lines.Stream{Fill: info.Regular, Finish: true, Max: MaxLine + 1, TooLong: func() { r.tooLong.Add(1) }}
	return r
}

// Next returns whole lines, and io.EOF after the last. They are in buf, which
// must hold BlockSize bytes, unless one line is longer than that.
// A last line without a newline gets one. On a pipe it
// returns what has arrived. A damaged archive yields what it can, then an error.
func (r *Reader) Next(buf []byte) (block []byte, err error) {
	if r.stream.From == nil {
		// Decoding starts here because it reads, and a pipe can block.
		r.stream.From = r.decode()
	}
	block, err = r.stream.Next(buf[:BlockSize])
	if _, fromFile := errors.AsType[*os.PathError](err); fromFile || errors.Is(err, errXZ) {
		return nil, find.Explain(r.name, err)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: the archive is damaged or cut short: %w", r.name, err)
	}
	return block, err
}

// Await is Next, but gives up when ctx ends. Nothing can interrupt a read from
// a pipe or terminal, so that is left behind, and buf must not be used again.
func (r *Reader) Await(ctx context.Context, buf []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if r.stream.Fill { // It is a regular file.
		return r.Next(buf)
	}
	var block []byte
	read := make(chan error, 1)
	go func() {
		var err error
		block, err = r.Next(buf)
		read <- err
	}()
	select {
	case err := <-read:
		return block, err
	case <-ctx.Done():
		r.abandoned = true
		return nil, ctx.Err()
	}
}

func (r *Reader) decode() io.Reader {
	text, encoding := sniff(&r.consumed)
	if encoding.Compressed() {
		text, r.release = unpack(text, encoding)
		text, encoding = sniff(text)
	}
	if encoding == find.BOM {
		return transform.NewReader(text, unicode.BOMOverride(transform.Nop))
	}
	return text
}

// sniff looks at the first bytes. Reads larger than its buffer bypass it.
func sniff(from io.Reader) (io.Reader, find.Encoding) {
	buffered := bufio.NewReaderSize(from, 512)
	var head []byte
	// A short first line on a pipe must not wait for the second.
	for n := 1; n <= find.SniffLen && (n == 1 || head[n-2] != '\n'); n++ {
		var err error
		head, err = buffered.Peek(n)
		if err != nil {
			return io.MultiReader(io.LimitReader(buffered, int64(len(head))), failed{err}), find.Sniff(head)
		}
	}
	return buffered, find.Sniff(head)
}

// TooLong returns how many lines over MaxLine have been skipped.
func (r *Reader) TooLong() int { return int(r.tooLong.Load()) }

// Consumed returns how many bytes of the file on disk have been read. It may
// be called during Next.
func (r *Reader) Consumed() int64 { return r.consumed.n.Load() }

// Close releases the file. It leaves standard input open.
func (r *Reader) Close() error {
	if !r.abandoned {
		r.release()
	}
	if r.file == nil {
		return nil
	}
	return r.file.Close()
}

type counter struct {
	from io.Reader
	n    atomic.Int64
}

func (c *counter) Read(p []byte) (int, error) {
	n, err := c.from.Read(p)
	c.n.Add(int64(n))
	return n, err
}

type failed struct{ err error }

func (f failed) Read([]byte) (int, error) { return 0, f.err }
