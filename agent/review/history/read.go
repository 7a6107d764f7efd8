package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"spoofwall/agent/input/follow"
	"spoofwall/agent/input/follow/find"
	"spoofwall/agent/input/inorder"
	"spoofwall/agent/record"
)

// Files returns a log's numbered and dated copies, oldest first, and then the log.
func Files(log string) ([]string, error) {
	if log == "-" {
		return []string{log}, nil
	}
	dir, base := filepath.Split(log)
	entries, err := os.ReadDir(cmp.Or(dir, "."))
	if err != nil && !find.Missing(err) {
		return nil, find.Explain(log, err)
	}
	var files []string
	stem := strings.TrimSuffix(base, filepath.Ext(base))
	for _, entry := range entries {
		path := dir + entry.Name()
		// A name with no number, such as bans.jsonl.bak, would repeat records.
		stamp, related := strings.CutPrefix(entry.Name(), stem)
		if !related || path == log || !strings.ContainsAny(stamp, "0123456789") || find.ParseName(path).Live != log {
			continue
		}
		// So would an archive beside the file that it is being made of.
		if !slices.Contains(files, strings.TrimSuffix(path, filepath.Ext(path))) {
			files = append(files, path)
		}
	}
	slices.SortStableFunc(files, func(a, b string) int {
		infoA, _ := find.Stat(a)
		infoB, _ := find.Stat(b)
		return cmp.Or(find.ParseName(a).Compare(find.ParseName(b)), cmp.Compare(infoA.Modified, infoB.Modified))
	})
	if _, err := find.Stat(log); !find.Missing(err) {
		files = append(files, log)
	} else if len(files) == 0 {
		return nil, fmt.Errorf(`there is no ban log at %s; "spoofwall run" starts one, and --file names another`, log)
	}
	return files, nil
}

// Reader hands the chosen records of a ban log to Each, in the log's order.
type Reader struct {
	Filter Filter
	Each   func(*record.Line)
	// Warn is told of damaged lines, once for each file that has any.
	Warn func(error)
	// Consumed counts the bytes read from disk. It may be read at any time.
	Consumed atomic.Int64

	// stops are the offsets at which a follower takes files over.
	stops map[string]int64
}

// Read reads the files to their ends. One that fails does not stop the others.
func (r *Reader) Read(ctx context.Context, files []string) error {
	var failed error
	for _, path := range files {
		if err := r.readFile(ctx, path); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil && failed != nil {
			r.Warn(err)
		} else if err != nil {
			failed = err
		}
	}
	return failed
}

// batch is one block of lines, decoded apart from the others.
type batch struct {
	text string
	// tooLong counts the lines that were skipped just before the text.
	tooLong int
	chosen  []record.Line
	tally
}

var batches = sync.Pool{New: func() any { return new(batch) }}

func (b *batch) Size() int { return len(b.text) }

// tally counts a file's lines, and keeps the first damaged one.
type tally struct {
	lines, sound, damaged, firstAt int
	cause                          error
}

func (t *tally) add(next tally) {
	if t.cause == nil {
		t.firstAt, t.cause = t.lines+next.firstAt, next.cause
	}
	t.lines, t.sound, t.damaged = t.lines+next.lines, t.sound+next.sound, t.damaged+next.damaged
}

func (t *tally) addDamaged(cause error) {
	t.damaged++
	if t.cause == nil {
		t.firstAt, t.cause = t.lines, cause
	}
}

func (b *batch) decode(f *Filter) {
	b.chosen, b.tally = b.chosen[:0], tally{}
	for range b.tooLong {
		b.lines++
		b.addDamaged(errTooLong)
	}
	for text := range strings.Lines(b.text) {
		b.lines++
		// Joined files have byte order marks in their middle.
		text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
		if text == "" {
			continue
		}
		// A record is large, so it is decoded where it will stay.
		b.chosen = slices.Grow(b.chosen, 1)
		more := b.chosen[:len(b.chosen)+1]
		l := &more[len(b.chosen)]
		err := l.Decode(text, f)
		if err != nil && !errors.Is(err, record.ErrUnwanted) {
			b.addDamaged(err)
			continue
		}
		b.sound++
		if err == nil && f.chooses(l) {
			b.chosen = more
		}
	}
}

func (r *Reader) deliver(b *batch) {
	for i := range b.chosen {
		r.Each(&b.chosen[i])
	}
}

var errTooLong = errors.New("it is too long to be a record")

func (r *Reader) open(path string) (*follow.Reader, error) {
	if stop, followed := r.stops[path]; followed {
		return follow.OpenStart(path, stop)
	}
	return follow.OpenFinished(path)
}

func (r *Reader) readFile(ctx context.Context, path string) error {
	file, err := r.open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	buf := make([]byte, follow.BlockSize)
	before, skipped := r.Consumed.Load(), 0
	next := func() (*batch, bool) {
		if err != nil {
			return nil, false
		}
		var block []byte
		block, err = file.Await(ctx, buf)
		r.Consumed.Store(before + file.Consumed())
		b := batches.Get().(*batch)
		b.text, b.tooLong = string(block), file.TooLong()-skipped
		skipped += b.tooLong
		return b, true
	}
	var t tally
	inorder.Run(inorder.Cores(), next, func(b *batch) { b.decode(&r.Filter) }, func(b *batch) {
		r.deliver(b)
		t.add(b.tally)
		batches.Put(b)
	})
	if !errors.Is(err, io.EOF) {
		return err
	}
	return r.report(path, t)
}

func (r *Reader) report(path string, t tally) error {
	if t.damaged > 0 && t.sound == 0 {
		return fmt.Errorf("%s is not a ban log, which has one JSON record on each line; line %d is none, since %w", path, t.firstAt, t.cause)
	} else if t.damaged > 0 {
		r.Warn(fmt.Errorf("%s: skipped %d damaged of %d lines; the first is line %d: %w", path, t.damaged, t.lines, t.firstAt, t.cause))
	}
	return nil
}
