// Package lines cuts bytes into blocks of whole lines.
//
// A line that does not fit into the size that the caller gives is skipped whole,
// so memory stays bounded and no client can choose where a line starts by
// sending a long request.
package lines

import (
	"bytes"
	"errors"
	"io"
)

// Cut is the outcome of looking at one buffer.
type Cut struct {
	Block    []byte // whole lines
	Used     int    // bytes dealt with; the rest is an unfinished line
	TooLong  bool   // an overlong line began here
	Skipping bool   // the next byte is still part of a skipped line
}

// Split finds the whole lines in data, up to one that does not fit into size
// bytes. Skipping says that data starts inside a skipped line.
func Split(data []byte, size int, skipping bool) Cut {
	start := 0
	if skipping {
		start = bytes.IndexByte(data, '\n') + 1
		if start == 0 {
			return Cut{Used: len(data), Skipping: true}
		}
	}
	// A writer that does not append leaves a hole of zeros when its file is
	// truncated, and the line after the hole is good.
	rest := bytes.TrimLeft(data[start:], "\x00")
	end := 0
	for more := true; more; {
		n := bytes.LastIndexByte(rest[end:min(end+size, len(rest))], '\n') + 1
		more = n > 0 && end+size < len(rest)
		end += n
	}
	if end == 0 && len(rest) >= size {
		return Cut{Used: len(data) - len(rest) + size, TooLong: true, Skipping: true}
	}
	return Cut{Block: rest[:end], Used: len(data) - len(rest) + end}
}

// Stream cuts a reader that cannot go back, by carrying the unfinished line
// from one call to the next.
type Stream struct {
	From     io.Reader
	Fill     bool // fill the buffer instead of returning what has arrived
	Finish   bool // the end of the input also ends a line
	Skipping bool // the input starts inside a line
	// Max, if it is more than the buffer holds, is the size that a line must fit into.
	Max     int
	TooLong func() // called for each skipped line, if set

	rest []byte
	err  error
}

// Next returns at least one whole line in buf, or an error. Every call must
// pass a buffer of the same length. A longer line comes alone, in memory of its own.
func (s *Stream) Next(buf []byte) ([]byte, error) {
	for s.err == nil || len(s.rest) > 0 {
		n := s.read(buf, copy(buf, s.rest))
		ended := s.err != nil && n < len(buf)
		if ended && n > 0 && buf[n-1] != '\n' && s.Finish && errors.Is(s.err, io.EOF) {
			buf[n] = '\n'
			n++
		}
		cut := Split(buf[:n], len(buf), s.Skipping)
		s.Skipping, s.rest = cut.Skipping, s.rest[:0]
		if !ended {
			s.rest = append(s.rest, buf[cut.Used:n]...)
		}
		if cut.TooLong && s.Max > len(buf) {
			cut.Block, cut.TooLong = s.readLong(buf)
		}
		if cut.TooLong && s.TooLong != nil {
			s.TooLong()
		}
		if len(cut.Block) > 0 {
			return cut.Block, nil
		}
	}
	return nil, s.err
}

// readLong reads the rest of a line whose start fills buf.
func (s *Stream) readLong(buf []byte) (line []byte, tooLong bool) {
	line = bytes.Clone(buf)
	for s.Skipping {
		n := s.read(buf, 0)
		part := buf[:n]
		if end := bytes.IndexByte(part, '\n') + 1; end > 0 {
			part, s.rest, s.Skipping = buf[:end], append(s.rest, buf[end:n]...), false
		} else if n == 0 && s.Finish && errors.Is(s.err, io.EOF) {
			part, s.Skipping = []byte("\n"), false
		} else if n == 0 {
			return nil, false
		}
		if len(line)+len(part) > s.Max {
			return nil, true
		}
		if len(line)+len(part) > cap(line) {
			// Doubling copies far less than append's small steps would.
			line = append(make([]byte, 0, min(2*cap(line), s.Max)), line...)
		}
		line = append(line, part...)
	}
	return line, false
}

// read adds to the n bytes in buf and returns the new length.
func (s *Stream) read(buf []byte, n int) int {
	if !s.Fill && bytes.IndexByte(buf[:n], '\n') >= 0 {
		return n // Lines that came with the end of a long one must not wait for more.
	}
	for s.err == nil && n < len(buf) {
		var got int
		got, s.err = s.From.Read(buf[n:])
		n += got
		if !s.Fill && bytes.IndexByte(buf[n-got:n], '\n') >= 0 {
			break
		}
	}
	return n
}
