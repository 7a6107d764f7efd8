// Package banlog appends to the ban log, the JSON Lines file of all decisions.
package banlog

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"spoofwall/agent/internal/fileowner"
	"spoofwall/agent/record"
)

// maxRecord is more than any record that spoofwall writes.
const maxRecord = 64 << 10

var recordStart = []byte(`{"time":"`)

// Mark is a place in the ban log.
type Mark struct {
	Inode  uint64 `json:"inode"`
	Offset int64  `json:"offset"`
}

// Writer appends to the ban log. It is not safe for concurrent use.
type Writer struct {
	path string
	file *os.File
	end  Mark
	// reserved is the offset up to which room has been set aside.
	reserved int64
}

// Open opens or creates the ban log. After an error the Writer still works:
// each Write tries again.
func Open(path string) (*Writer, error) {
	w := &Writer{path: path}
	return w, w.ensureOpen()
}

// ensureOpen follows the path to a new file once the old one is rotated away,
// so that rotation needs no signal.
func (w *Writer) ensureOpen() error {
	if info, err := os.Stat(w.path); err == nil && w.file != nil && markOf(info) == w.end {
		return nil
	}
	w.Close()
	if err := os.MkdirAll(filepath.Dir(w.path), 0o750); err != nil {
		return fmt.Errorf("open the ban log: %w", err)
	}
	file, err := os.OpenFile(w.path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return fmt.Errorf("open the ban log: %w", err)
	}
	info, err := file.Stat()
	if err != nil {
		return errors.Join(err, file.Close())
	}
	w.file, w.end, w.reserved = file, markOf(info), 0
	if info.Size() == 0 {
		fileowner.Inherit(w.path)
	}
	return w.mendTail()
}

// Holds reports whether a mark is a place in the file that a path names.
func (m Mark) Holds(path string) bool {
	info, err := os.Stat(path)
	return err == nil && markOf(info).Inode == m.Inode && m.Offset <= info.Size()
}

func markOf(info os.FileInfo) Mark { return Mark{info.Sys().(*syscall.Stat_t).Ino, info.Size()} }

// mendTail deals with a last line that a kill cut short. The ban in it never
// reached the kernel, and the piece would spoil the file for other readers.
func (w *Writer) mendTail() error {
	tail := make([]byte, min(w.end.Offset, maxRecord))
	if _, err := w.file.ReadAt(tail, w.end.Offset-int64(len(tail))); err != nil || len(tail) == 0 {
		return err
	}
	piece := tail[bytes.LastIndexByte(tail, '\n')+1:]
	if len(piece) == 0 {
		return nil
	}
	if !json.Valid(piece) && bytes.HasPrefix(recordStart, piece[:min(len(piece), len(recordStart))]) {
		w.end.Offset -= int64(len(piece))
		return w.file.Truncate(w.end.Offset)
	}
	return w.append([]byte("\n")) // Someone else's text is kept.
}

// Write appends whole lines: all of them, or after an error none. It fails
// rather than use the last of the room that is kept for unbans.
func (w *Writer) Write(lines []byte) error {
	if err := w.ensureOpen(); err != nil {
		return err
	}
	if w.reserved < w.end.Offset+maxRecord {
		if err := w.reserve(); err != nil {
			return err
		}
	}
	return w.append(lines)
}

// WriteUnban is Write for a record that must be kept even on a full disk.
func (w *Writer) WriteUnban(lines []byte) error {
	if err := w.ensureOpen(); err != nil {
		return err
	}
	return w.append(lines)
}

func (w *Writer) append(lines []byte) error {
	if _, err := w.file.Write(lines); err != nil {
		_ = w.file.Truncate(w.end.Offset) // If this fails too, mendTail has the next go.
		w.reserved = 0
		return err
	}
	w.end.Offset += int64(len(lines))
	return nil
}

// Probe reports whether a record could be written now.
func (w *Writer) Probe() error {
	if err := w.ensureOpen(); err != nil {
		return err
	}
	return w.reserve()
}

// reserve sets room aside past the end of the file, where readers do not see it.
// It takes twice what must be left, so that most records need no call of it.
func (w *Writer) reserve() error {
	const room = 2 * maxRecord
	err := unix.Fallocate(int(w.file.Fd()), unix.FALLOC_FL_KEEP_SIZE, w.end.Offset, room)
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return &fs.PathError{Op: "write", Path: w.path, Err: err}
	}
	w.reserved = w.end.Offset + room // Also where the file system cannot set room aside.
	return nil
}

// End is the place after the last record.
func (w *Writer) End() Mark { return w.end }

// Replay calls fn for each ban and unban after a mark. A mark from another
// file means all of this one.
func (w *Writer) Replay(from Mark, fn func(record.Record)) error {
	if w.file == nil {
		return nil
	}
	if from.Inode != w.end.Inode || from.Offset > w.end.Offset {
		from.Offset = 0
	}
	for lines := bufio.NewReader(io.NewSectionReader(w.file, from.Offset, w.end.Offset-from.Offset)); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if r, err := record.Parse(line); err == nil && (r.Event == record.BanEvent || r.Event == record.UnbanEvent) {
			fn(r)
		}
	}
}

// File is the open file, for a Sync that does not hold up writes. It may be nil.
func (w *Writer) File() *os.File { return w.file }

// Close closes the file.
func (w *Writer) Close() {
	if w.file != nil {
		w.file.Close()
		w.file = nil
	}
}
