package follow

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"spoofwall/agent/input/follow/find"
	"spoofwall/agent/input/follow/lines"
)

// The buffers hold a block and the mark before it. An idle file holds none, and
// one that is far behind takes a large one, whose lines a Sink can share among cores.
var buffers, largeBuffers = newPool(BlockSize), newPool(8 * BlockSize)

func newPool(size int) *sync.Pool {
	return &sync.Pool{New: func() any { return new(make([]byte, markLen+size)) }}
}

// file is one open log file. It has a goroutine only while there is text to read.
type file struct {
	follower *Follower
	fd       *os.File
	id       find.ID
	packed   bool // it is a compressed copy

	// Follower.mu guards these.
	owner *path
	names int // paths that point here; none once it is rotated

	kicks  atomic.Int32 // requests to read that are not yet served
	active atomic.Int64 // when it was last written or rotated, since epoch
	wrote  atomic.Bool  // it has had new lines

	mu   sync.Mutex
	at   Position
	src  Source
	seen find.Info // as it was before the last complete read
	err  error

	// reading is held for a whole read, and guards the rest.
	reading sync.Mutex
	sink    Sink
	tag     string // that sink was opened with
	refused error  // by the sink
	before  *file  // to be read first
}

// epoch makes the times of activity monotonic.
var epoch = time.Now()

func (f *Follower) addFile(owner *path, fd *os.File, info find.Info, at Position) *file {
	if stale := f.files[info.ID]; stale != nil {
		f.closeFile(stale)
	}
	fl := &file{follower: f, fd: fd, id: info.ID, owner: owner, at: at, src: owner.source.Source}
	fl.touch()
	f.files[fl.id] = fl
	return fl
}

func (f *Follower) closeFile(fl *file) {
	if f.files[fl.id] == fl {
		delete(f.files, fl.id)
	}
	fl.fd.Close()
}

func (fl *file) setOwner(p *path) {
	fl.mu.Lock()
	retagged := fl.src.Tag != p.source.Tag
	fl.owner, fl.src = p, p.source.Source
	fl.mu.Unlock()
	// The new Sink must not wait for the next line to judge the log. A rotated copy has no say in that.
	if retagged && p.file.Load() == fl {
		fl.kick()
	}
}

func (fl *file) touch() { fl.active.Store(int64(time.Since(epoch))) }

func (fl *file) quietFor(now time.Time) time.Duration {
	return now.Sub(epoch) - time.Duration(fl.active.Load())
}

// position needs Follower.mu.
func (fl *file) position() Position {
	at := fl.cursor()
	at.Name, at.Source, at.Rotated = fl.owner.name, fl.owner.source.pattern, fl.names == 0
	return at
}

// cursor is the part of the position that the reader knows.
func (fl *file) cursor() Position {
	fl.mu.Lock()
	defer fl.mu.Unlock()
	at := fl.at
	at.Device, at.Inode = fl.id.Device, fl.id.Inode
	return at
}

func (fl *file) moveTo(at Position) {
	fl.mu.Lock()
	defer fl.mu.Unlock()
	fl.at = at
}

func (fl *file) health() (lag int64, err error) {
	info, _ := find.StatOpen(fl.fd)
	fl.mu.Lock()
	defer fl.mu.Unlock()
	if fl.err != nil {
		err = find.Explain(fl.owner.name, fl.err)
	}
	if fl.packed {
		// How much text it holds is known only at its end.
		return info.Size - fl.seen.Size, err
	}
	return max(0, info.Size-fl.at.Offset), err
}

// caughtUp reports whether everything in a file so described has been read.
func (fl *file) caughtUp(info find.Info) bool {
	fl.mu.Lock()
	defer fl.mu.Unlock()
	return info.Size == fl.seen.Size && info.Modified == fl.seen.Modified
}

func (fl *file) notice(info find.Info) {
	if !fl.caughtUp(info) {
		fl.kick()
	}
}

// kick has the file read to its end. It never blocks.
func (fl *file) kick() {
	if fl.kicks.Add(1) > 1 {
		return
	}
	started := fl.follower.spawn(func(ctx context.Context) {
		for n := fl.kicks.Load(); n > 0; n = fl.kicks.Add(-n) {
			fl.drain(ctx)
		}
	})
	if !started {
		fl.kicks.Store(0)
	}
}

var errTruncated = errors.New("the file was truncated")

// drain delivers the text that the file has now.
func (fl *file) drain(ctx context.Context) {
	fl.reading.Lock()
	defer fl.reading.Unlock()
	if fl.refused != nil {
		return
	}
	info, err := fl.read(ctx)
	for errors.Is(err, errTruncated) && fl.restart() {
		info, err = fl.read(ctx)
	}
	fl.mu.Lock()
	defer fl.mu.Unlock()
	if err == nil {
		fl.seen = info
	}
	if ctx.Err() == nil {
		fl.err = err
	}
}

func (fl *file) read(ctx context.Context) (find.Info, error) {
	info, err := find.StatOpen(fl.fd)
	if err != nil {
		return info, err
	}
	fl.findMissed(info)
	if fl.before != nil {
		fl.before.drain(ctx)
		fl.before = nil
	}
	fl.recallOlder(ctx)
	if fl.packed {
		return info, fl.readArchive(ctx, info)
	}
	return info, fl.deliver(ctx, fl.fd, info)
}

// readArchive delivers the rest of a compressed copy.
func (fl *file) readArchive(ctx context.Context, info find.Info) error {
	if fl.caughtUp(info) {
		return nil
	}
	text, release := textOf(ctx, fl.fd)
	defer release()
	info.Size = math.MaxInt64
	err := fl.deliver(ctx, text, info)
	if err == nil || ctx.Err() != nil || fl.refused != nil {
		return err
	}
	// Reading it again would end the same way.
	fl.follower.log.Warn("cannot finish a compressed copy of the log: it is damaged, or not the text that was being read", "copy", fl.fd.Name(), "error", err)
	return nil
}

func (fl *file) deliver(ctx context.Context, text io.ReaderAt, info find.Info) error {
	for ctx.Err() == nil {
		more, err := fl.usualStep(text, info)
		if errors.Is(err, errLongLine) {
			more, err = fl.longStep(text, info)
		}
		if err != nil || !more {
			return err
		}
	}
	return ctx.Err()
}

var errLongLine = errors.New("the next line is longer than a block")

func (fl *file) usualStep(text io.ReaderAt, info find.Info) (more bool, err error) {
	fl.follower.slots <- struct{}{}
	defer func() { <-fl.follower.slots }()
	pool := buffers
	if info.Size-fl.cursor().Offset > 8*BlockSize {
		pool = largeBuffers
	}
	buf := pool.Get().(*[]byte)
	defer pool.Put(buf)
	return fl.step(text, info, *buf, BlockSize)
}

// longStep reads the same place again, into a buffer that is not kept. Files
// wait for that apart from the others, so that long lines hold up no short ones.
func (fl *file) longStep(text io.ReaderAt, info find.Info) (more bool, err error) {
	fl.follower.longSlots <- struct{}{}
	defer func() { <-fl.follower.longSlots }()
	size := min(max(info.Size-fl.cursor().Offset, BlockSize), MaxLine+1)
	return fl.step(text, info, make([]byte, markLen+size), MaxLine+1)
}

// step delivers one block of lines that each fit into lineSize bytes, and
// reports whether text up to info.Size remains.
func (fl *file) step(text io.ReaderAt, info find.Info, buf []byte, lineSize int) (more bool, err error) {
	at := fl.cursor()
	fl.prepareSink(text, at.Offset)
	if at.Head == 0 {
		return false, nil // findMissed saw no line yet
	}

	// Reading the mark together with the block shows a truncation even when
	// the file has since grown past the offset.
	back := int(min(at.Offset, markLen))
	n, readErr := text.ReadAt(buf[:len(buf)-markLen+back], at.Offset-int64(back))
	if errors.Is(readErr, io.EOF) {
		readErr = nil
	}
	// A damaged archive yields the lines before the damage first.
	if readErr != nil && n <= back {
		return false, readErr
	}
	data := buf[:n]
	if n < back || hash(data[:back]) != at.Mark || at.Offset == 0 && headOf(data) != at.Head {
		return false, errTruncated
	}

	cut := lines.Split(data[back:], lineSize, at.Skipping)
	if cut.TooLong && lineSize <= MaxLine {
		return false, errLongLine
	}
	if cut.TooLong {
		fl.sink.TooLong()
	}
	if len(cut.Block) > 0 {
		fl.refused = fl.sink.Lines(cut.Block)
		if fl.refused != nil {
			return false, fl.refused
		}
	}
	if cut.Used == 0 {
		return false, readErr
	}
	end := back + cut.Used
	at.Offset += int64(cut.Used)
	at.Mark, at.Skipping, at.Time = hash(data[max(0, end-markLen):end]), cut.Skipping, info.Modified
	fl.moveTo(at)
	fl.touch()
	fl.wrote.Store(true)
	return at.Offset < info.Size, nil
}

// prepareSink opens a Sink if there is none for the source's tag, and teaches
// it the text before offset.
func (fl *file) prepareSink(text io.ReaderAt, offset int64) {
	fl.mu.Lock()
	name, src := fl.owner.name, fl.src
	fl.mu.Unlock()
	if fl.sink != nil && fl.tag == src.Tag {
		return
	}
	f := fl.follower
	fl.sink, fl.tag = f.openSink(name, src), src.Tag
	if offset == 0 {
		return
	}
	f.mu.Lock()
	logs := len(f.files)
	f.mu.Unlock()
	excerpt(text, offset, logs, fl.sink.Excerpt)
}
