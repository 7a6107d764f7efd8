package state

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"strconv"
)

// Version is the state format that this program writes.
const Version = 1

const headerFormat = "spoofwall state %d\n"

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// span is where an entry lies in the file.
type span struct {
	offset int64
	size   int32
}

// entryFile is a file of one-line entries, each after its checksum. Entries wait
// in memory until flush succeeds, so a full disk loses nothing while the
// process lives.
type entryFile struct {
	file *os.File
	// base is added to the file's offsets, so that no span means a place in two files.
	base    int64
	written int64
	pending []byte
}

const sumSize = len("01234567 ")

func (f *entryFile) size() int64 { return f.written + int64(len(f.pending)) }

func (f *entryFile) append(entry []byte) span {
	at := span{f.base + f.size() + int64(sumSize), int32(len(entry))}
	f.pending = fmt.Appendf(f.pending, "%08x %s\n", crc32.Checksum(entry, castagnoli), entry)
	return at
}

func (f *entryFile) read(at span) ([]byte, error) {
	if offset := at.offset - f.base; offset >= f.written {
		return bytes.Clone(f.pending[offset-f.written:][:at.size]), nil
	}
	return f.readWritten(at)
}

// readWritten reads an entry that has been flushed. It is safe beside appends.
func (f *entryFile) readWritten(at span) ([]byte, error) {
	entry := make([]byte, at.size)
	_, err := f.file.ReadAt(entry, at.offset-f.base)
	return entry, err
}

func (f *entryFile) flush() error {
	if len(f.pending) == 0 {
		return nil
	}
	if _, err := f.file.WriteAt(f.pending, f.written); err != nil {
		_ = f.file.Truncate(f.written) // The next flush writes over the piece anyway.
		return err
	}
	f.written += int64(len(f.pending))
	f.pending = f.pending[:0]
	if cap(f.pending) > 1<<20 {
		f.pending = nil
	}
	return nil
}

// errDamaged marks a file that is good only up to some entry.
var errDamaged = errors.New("damaged")

// replay calls fn for each entry in order. The entry is valid during the call.
func (f *entryFile) replay(fn func(entry []byte, at span) bool) error {
	r := bufio.NewReaderSize(f.file, 1<<18)
	header, err := r.ReadSlice('\n')
	var version int
	if _, scanErr := fmt.Sscanf(string(header), headerFormat, &version); err != nil || scanErr != nil || version < 1 {
		return fmt.Errorf("%w from its first line", errDamaged)
	}
	if version > Version {
		return fmt.Errorf("%s was written by a newer spoofwall (format %d, and this one reads %d); upgrade again, or move the file away",
			f.file.Name(), version, Version)
	}
	f.written = int64(len(header))
	for number := 2; ; number++ {
		line, err := readLine(r)
		if errors.Is(err, io.EOF) && len(line) == 0 {
			return nil
		}
		if err != nil || len(line) <= sumSize || line[sumSize-1] != ' ' {
			return fmt.Errorf("%w from line %d", errDamaged, number)
		}
		entry := line[sumSize : len(line)-1]
		sum, err := strconv.ParseUint(string(line[:sumSize-1]), 16, 32)
		if err != nil || uint32(sum) != crc32.Checksum(entry, castagnoli) || !fn(entry, span{f.written + int64(sumSize), int32(len(entry))}) {
			return fmt.Errorf("%w from line %d", errDamaged, number)
		}
		f.written += int64(len(line))
	}
}

// readLine copies only a line that is longer than the reader's buffer.
func readLine(r *bufio.Reader) ([]byte, error) {
	line, err := r.ReadSlice('\n')
	if !errors.Is(err, bufio.ErrBufferFull) {
		return line, err
	}
	line = bytes.Clone(line)
	rest, err := r.ReadBytes('\n')
	return append(line, rest...), err
}
