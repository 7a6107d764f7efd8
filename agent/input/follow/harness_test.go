package follow

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// run is a Follower and everything that its Sinks were given.
type run struct {
	*Follower
	t      testing.TB
	cancel context.CancelFunc
	ctx    context.Context
	done   chan error

	mu      sync.Mutex
	lines   []string
	sinks   []*recorder
	tooLong int
	gate    chan struct{} // Lines waits for it, if set
	waiting atomic.Int32
}

type recorder struct {
	run              *run
	name, tag, older string
	lines, history   []string
	busy             atomic.Bool
}

func (s *recorder) split(block []byte) []string {
	text, whole := strings.CutSuffix(string(block), "\n")
	if !whole {
		s.run.t.Errorf("a block of %s does not end in a newline", s.name)
	}
	return strings.Split(text, "\n")
}

func (s *recorder) Lines(block []byte) error {
	r := s.run
	if s.busy.Swap(true) {
		r.t.Errorf("calls on the sink of %s overlap", s.name)
	}
	defer s.busy.Store(false)
	r.mu.Lock()
	gate := r.gate
	r.mu.Unlock()
	if gate != nil {
		r.waiting.Add(1)
		defer r.waiting.Add(-1)
		select {
		case <-gate:
		case <-r.ctx.Done():
			return errors.New("stopping")
		}
	}
	lines := s.split(block)
	r.mu.Lock()
	defer r.mu.Unlock()
	s.lines, r.lines = append(s.lines, lines...), append(r.lines, lines...)
	return nil
}

func (s *recorder) Excerpt(block []byte) {
	s.run.mu.Lock()
	defer s.run.mu.Unlock()
	if len(s.lines) > 0 {
		s.run.t.Errorf("history of %s came after its lines", s.name)
	}
	s.history = append(s.history, s.split(block)...)
}

func (s *recorder) TooLong() {
	s.run.mu.Lock()
	defer s.run.mu.Unlock()
	s.run.tooLong++
}

func sources(paths ...string) (all []Source) {
	for _, path := range paths {
		all = append(all, Source{Path: path})
	}
	return all
}

// prepare calls New, but does not start reading.
func prepare(t testing.TB, opts Options) *run {
	t.Helper()
	r := &run{t: t, done: make(chan error, 1)}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	opts.Open = func(name string, src Source) Sink {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.sinks = append(r.sinks, &recorder{run: r, name: name, tag: src.Tag, older: src.Older})
		return r.sinks[len(r.sinks)-1]
	}
	var err error
	if r.Follower, err = New(opts); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *run) start() *run {
	go func() {
		r.done <- r.Run(r.ctx)
		close(r.done)
	}()
	r.t.Cleanup(func() { r.halt() })
	r.until("Run to begin", func() bool { return r.running() || len(r.done) > 0 })
	return r
}

func follow(t testing.TB, paths ...string) *run {
	t.Helper()
	return prepare(t, Options{Sources: sources(paths...)}).start()
}

func resumeFrom(t testing.TB, saved []Position, paths ...string) *run {
	t.Helper()
	return prepare(t, Options{Sources: sources(paths...), Saved: saved}).start()
}

// halt ends the run and returns its positions as a later run would load them.
func (r *run) halt() (saved []Position) {
	r.cancel()
	check(r.t, <-r.done)
	text, err := json.Marshal(r.Positions())
	check(r.t, err)
	check(r.t, json.Unmarshal(text, &saved))
	return saved
}

// stall blocks every Lines until the returned function is called.
func (r *run) stall() (release func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	gate := make(chan struct{})
	r.gate = gate
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.gate = nil
		close(gate)
	}
}

func (r *run) untilStalled() {
	r.t.Helper()
	r.until("a Sink to block", func() bool { return r.waiting.Load() > 0 })
}

func (r *run) until(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			got := r.got()
			r.t.Fatalf("gave up waiting for %s; %d lines, ending in %.80q; status %v", what, len(got), got[max(0, len(got)-10):], r.Status())
		}
	}
}

func (r *run) got() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.lines)
}

// settled waits for n lines and for nothing to be left unread.
func (r *run) settled(n int) []string {
	r.t.Helper()
	r.until(fmt.Sprint(n, " lines"), func() bool { return len(r.got()) >= n })
	if r.running() {
		r.poll(0)
	}
	r.until("reads to end", func() bool {
		r.Follower.mu.Lock()
		defer r.Follower.mu.Unlock()
		for _, fl := range r.files {
			if fl.kicks.Load() > 0 {
				return false
			}
		}
		return true
	})
	return r.got()
}

// expect checks all the lines so far, and their order.
func (r *run) expect(want ...string) {
	r.t.Helper()
	equal(r.t, r.settled(len(want)), want)
}

func (r *run) expectAnyOrder(want ...string) {
	r.t.Helper()
	equal(r.t, slices.Sorted(slices.Values(r.settled(len(want)))), slices.Sorted(slices.Values(want)))
}

func (r *run) problem(name string) error {
	for _, status := range r.Status() {
		if status.Name == name {
			return status.Err
		}
	}
	return nil
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("-want +got:\n%.3000s", diff)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mentions(t testing.TB, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("error %v does not mention %q", err, word)
		}
	}
}

func newLog(t testing.TB, lines ...string) string {
	t.Helper()
	log := filepath.Join(t.TempDir(), "access.log")
	write(t, log, lines...)
	return log
}

func beside(log, name string) string { return filepath.Join(filepath.Dir(log), name) }

// write appends lines, creating the file and its directory if need be.
func write(t testing.TB, path string, lines ...string) {
	t.Helper()
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(line + "\n")
	}
	writeRaw(t, path, text.String())
}

func writeRaw(t testing.TB, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	fd, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	check(t, err)
	defer fd.Close()
	_, err = fd.WriteString(text)
	check(t, err)
}

func shift(t testing.TB, log string) {
	t.Helper()
	last := 1
	for ; ; last++ {
		if _, err := os.Stat(fmt.Sprint(log, ".", last)); err != nil {
			break
		}
	}
	for n := last; n > 1; n-- {
		check(t, os.Rename(fmt.Sprint(log, ".", n-1), fmt.Sprint(log, ".", n)))
	}
}

func renameAndCreate(t testing.TB, log string) {
	t.Helper()
	shift(t, log)
	check(t, os.Rename(log, log+".1"))
	write(t, log)
}

func copyAndTruncate(t testing.TB, log string) {
	t.Helper()
	shift(t, log)
	text, err := os.ReadFile(log)
	check(t, err)
	check(t, os.WriteFile(log+".1", text, 0o644))
	check(t, os.Truncate(log, 0))
}

// eachRotation runs a test once for each way of rotating.
func eachRotation(t *testing.T, test func(t *testing.T, rotate func(testing.TB, string))) {
	dated := func(t testing.TB, log string) {
		check(t, os.Rename(log, beside(log, "access-"+time.Now().Format("2006-01-02T15-04-05.000000")+".log")))
		write(t, log)
	}
	for name, rotate := range map[string]func(testing.TB, string){"rename": renameAndCreate, "copytruncate": copyAndTruncate, "dated": dated} {
		t.Run(name, func(t *testing.T) { test(t, rotate) })
	}
}

func numbered(prefix string, n int) (lines []string) {
	for i := range n {
		lines = append(lines, fmt.Sprintf("%s %06d %s", prefix, i, strings.Repeat("x", 80)))
	}
	return lines
}
