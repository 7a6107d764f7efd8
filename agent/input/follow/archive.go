package follow

import (
	"bufio"
	"compress/bzip2"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"slices"

	"github.com/klauspost/compress/gzip"

	"spoofwall/agent/input/follow/find"
)

var errXZ = errors.New(`xz is not supported; unpack it with xzcat and read "-"`)

// unpack returns the text in a compressed stream, and a function that frees the decoder.
func unpack(packed io.Reader, encoding find.Encoding) (text io.Reader, release func()) {
	var err error
	from, release := bufio.NewReaderSize(packed, 32<<10), func() {}
	switch encoding {
	case find.Gzip:
		text, err = gzip.NewReader(from)
	case find.Zstd:
		text, release, err = unpackZstd(from)
	case find.Bzip2:
		text = bzip2.NewReader(from)
	default:
		err = errXZ
	}
	if err != nil {
		return failed{err}, func() {}
	}
	return text, release
}

func encodingOf(fd *os.File) find.Encoding { return find.Sniff(readAt(fd, 0, find.SniffLen)) }

// textOf gives the text of a file by its offsets before any compression, so
// that a position means the same in a log and in its archive. Call release
// when done.
func textOf(ctx context.Context, fd *os.File) (text io.ReaderAt, release func()) {
	encoding := encodingOf(fd)
	if !encoding.Compressed() {
		return fd, func() {}
	}
	a := &archive{ctx: ctx, fd: fd, encoding: encoding, release: func() {}}
	return a, func() { a.release() }
}

// archive is the text of a compressed file. It is quick for reads that move
// forward or overlap the last one; any other starts unpacking again.
type archive struct {
	ctx      context.Context // ends a long skip
	fd       *os.File
	encoding find.Encoding

	text    io.Reader
	release func()
	err     error  // that ended text
	window  []byte // what was unpacked last
	start   int64  // the offset of window
}

func (a *archive) ReadAt(p []byte, offset int64) (int, error) {
	if a.text == nil || offset < a.start {
		a.release()
		a.text, a.release = unpack(io.NewSectionReader(a.fd, 0, math.MaxInt64), a.encoding)
		a.window, a.start, a.err = a.window[:0], 0, nil
	}
	// The next read may start with the mark before this one.
	a.skipTo(offset - markLen)
	a.fill(int(min(offset-a.start, markLen)) + len(p))
	n := copy(p, a.window[min(offset-a.start, int64(len(a.window))):])
	if n < len(p) {
		return n, a.err
	}
	return n, nil
}

// skipTo moves the start of the window to offset, or to the end of the text.
func (a *archive) skipTo(offset int64) {
	for a.start < offset && (len(a.window) > 0 || a.err == nil) {
		if len(a.window) == 0 {
			a.fill(int(min(offset-a.start, BlockSize)))
		}
		n := min(offset-a.start, int64(len(a.window)))
		a.window = slices.Delete(a.window, 0, int(n))
		a.start += n
	}
}

// fill makes the window size bytes long, if there is that much text.
func (a *archive) fill(size int) {
	a.window = slices.Grow(a.window, max(0, size-len(a.window)))
	for len(a.window) < size && a.err == nil {
		a.err = a.ctx.Err()
		if a.err != nil {
			return
		}
		var n int
		n, a.err = a.text.Read(a.window[len(a.window):size])
		a.window = a.window[:len(a.window)+n]
	}
}

// length returns how much text there is, up to a limit. A damaged archive ends
// at the damage.
func (a *archive) length(limit int64) int64 {
	_, _ = a.ReadAt(nil, limit)
	return min(limit, a.start+int64(len(a.window)))
}
