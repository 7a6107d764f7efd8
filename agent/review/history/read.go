package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"spoofwall/agent/input/follow"
	"spoofwall/agent/input/follow/find"
)

// maxDecoders is where the one goroutine that takes the records becomes the limit.
const maxDecoders = 8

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
	Each   func(*Line)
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
	chosen []Line
	tally
	done chan struct{}
}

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

func (b *batch) decode(block string, f *Filter) {
	b.chosen, b.tally = b.chosen[:0], tally{}
	var l Line
	for text := range strings.Lines(block) {
		b.lines++
		// Joined files have byte order marks in their middle.
		if text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff")); text == "" {
			continue
		}
		switch err := l.decode(text, f); {
		case err == nil:
			b.chosen = append(b.chosen, l)
			b.sound++
		case errors.Is(err, errNotChosen):
			b.sound++
		default:
			if b.damaged++; b.cause == nil {
				b.firstAt, b.cause = b.lines, err
			}
		}
	}
}

func (r *Reader) deliver(b *batch) {
	for i := range b.chosen {
		r.Each(&b.chosen[i])
	}
}

var errTooLong = errors.New("it is too long to be a record")

// source is a file as blocks of whole lines.
type source interface {
	Next(buf []byte) ([]byte, error)
	Consumed() int64
	TooLong() int
	Close() error
}

func (r *Reader) open(path string) (source, error) {
	if stop, followed := r.stops[path]; followed {
		return openHead(path, stop)
	}
	return follow.OpenFinished(path)
}

func (r *Reader) readFile(ctx context.Context, path string) error {
	file, err := r.open(path)
	if err != nil {
		return err
	}
	depth := 2 * min(runtime.GOMAXPROCS(0), maxDecoders)
	free, queue := make(chan *batch, depth), make(chan *batch, depth)
	for range depth {
		free <- &batch{done: make(chan struct{}, 1)}
	}
	go func() {
		defer close(queue)
		defer file.Close()
		err = r.split(ctx, file, free, queue)
	}()

	var t tally
	for {
		// A pipe can keep the other goroutine waiting for ever.
		select {
		case <-ctx.Done():
			return ctx.Err()
		case b, more := <-queue:
			if !more {
				return cmp.Or(err, r.report(path, t))
			}
			<-b.done
			r.deliver(b)
			t.add(b.tally)
			free <- b
		}
	}
}

// split queues the blocks of a file in order, each being decoded meanwhile.
func (r *Reader) split(ctx context.Context, file source, free <-chan *batch, queue chan<- *batch) error {
	buf := make([]byte, follow.BlockSize)
	var consumed int64
	for skipped := 0; ; {
		block, err := file.Next(buf)
		r.Consumed.Add(file.Consumed() - consumed)
		consumed = file.Consumed()
		var b *batch
		select {
		case b = <-free:
		case <-ctx.Done():
			return ctx.Err()
		}
		text, long := string(block), file.TooLong()-skipped
		skipped += long
		go func() {
			if b.decode(text, &r.Filter); long > 0 {
				before := tally{lines: long, damaged: long, firstAt: 1, cause: errTooLong}
				before.add(b.tally)
				b.tally = before
			}
			b.done <- struct{}{}
		}()
		if queue <- b; errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (r *Reader) report(path string, t tally) error {
	if t.damaged > 0 && t.sound == 0 {
		return fmt.Errorf("%s is not a ban log, which has one JSON record on each line; line %d is none, since %w", path, t.firstAt, t.cause)
	} else if t.damaged > 0 {
		r.Warn(fmt.Errorf("%s: skipped %d damaged of %d lines; the first is line %d: %w", path, t.damaged, t.lines, t.firstAt, t.cause))
	}
	return nil
}
