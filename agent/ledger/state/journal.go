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

// span is where an entry lies in the journal.
type span struct {
	offset int64
	size   int32
}

// journal is a file of one-line entries, each after its checksum. Entries wait
// in memory until flush succeeds, so a full disk loses nothing while the
// process lives.
type journal struct {
	file    *os.File
	written int64
	pending []byte
}

const sumSize = len("01234567 ")

func (j *journal) size() int64 { return j.written + int64(len(j.pending)) }

func (j *journal) append(entry []byte) span {
	at := span{j.size() + int64(sumSize), int32(len(entry))}
	j.pending = fmt.Appendf(j.pending, "%08x %s\n", crc32.Checksum(entry, castagnoli), entry)
	return at
}

func (j *journal) read(at span) ([]byte, error) {
	if at.offset >= j.written {
		return bytes.Clone(j.pending[at.offset-j.written:][:at.size]), nil
	}
	entry := make([]byte, at.size)
	_, err := j.file.ReadAt(entry, at.offset)
	return entry, err
}

func (j *journal) flush() error {
	if len(j.pending) == 0 {
		return nil
	}
	if _, err := j.file.WriteAt(j.pending, j.written); err != nil {
		_ = j.file.Truncate(j.written) // The next flush writes over the piece anyway.
		return err
	}
	j.written += int64(len(j.pending))
	if j.pending = j.pending[:0]; cap(j.pending) > 1<<20 {
		j.pending = nil
	}
	return nil
}

// errDamaged marks a journal that is good only up to some entry.
var errDamaged = errors.New("damaged")

// replay calls fn for each entry in order. The entry is valid during the call.
func (j *journal) replay(fn func(entry []byte, at span) bool) error {
	r := bufio.NewReaderSize(j.file, 1<<18)
	header, err := r.ReadSlice('\n')
	var version int
	if _, scanErr := fmt.Sscanf(string(header), headerFormat, &version); err != nil || scanErr != nil || version < 1 {
		return fmt.Errorf("%w from its first line", errDamaged)
	}
	if version > Version {
		return fmt.Errorf("%s was written by a newer spoofwall (format %d, and this one reads %d); upgrade again, or move the file away",
			j.file.Name(), version, Version)
	}
	j.written = int64(len(header))
	for number := 2; ; number++ {
		line, err := r.ReadSlice('\n')
		if errors.Is(err, io.EOF) && len(line) == 0 {
			return nil
		}
		if err != nil || len(line) <= sumSize || line[sumSize-1] != ' ' {
			return fmt.Errorf("%w from line %d", errDamaged, number)
		}
		entry := line[sumSize : len(line)-1]
		sum, err := strconv.ParseUint(string(line[:sumSize-1]), 16, 32)
		if err != nil || uint32(sum) != crc32.Checksum(entry, castagnoli) || !fn(entry, span{j.written + int64(sumSize), int32(len(entry))}) {
			return fmt.Errorf("%w from line %d", errDamaged, number)
		}
		j.written += int64(len(line))
	}
}
