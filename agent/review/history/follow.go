package history

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"spoofwall/agent/input/follow"
)

// Follow reads the files of a log, and then its new records across rotations
// until ctx ends. It calls caughtUp after the old records, and after each block of new ones.
func (r *Reader) Follow(ctx context.Context, log string, files []string, caughtUp func() error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s := &sink{Reader: r, log: log, caughtUp: caughtUp, stop: stop}
	follower, err := follow.New(follow.Options{Sources: []follow.Source{{Path: log}}, Open: func(string, follow.Source) follow.Sink { return s }})
	if err != nil {
		return err
	}
	// The old records end where the follower starts, so that none is lost or repeated.
	r.stops = map[string]int64{log: 0}
	if i := slices.IndexFunc(follower.Positions(), func(p follow.Position) bool { return !p.Rotated }); i >= 0 {
		r.stops[log] = follower.Positions()[i].Offset
	}
	if err := r.Read(ctx, files); err != nil && ctx.Err() == nil {
		r.Warn(err)
	}
	s.flush()
	if err := follower.Run(ctx); err != nil {
		return err
	}
	return s.err
}

// sink takes the new lines. During a rotation two files feed it at once.
type sink struct {
	*Reader
	log      string
	caughtUp func() error
	stop     func()

	mu    sync.Mutex
	batch batch
	err   error
}

func (s *sink) flush() {
	if s.err == nil {
		s.err = s.caughtUp()
		if s.err != nil {
			s.stop()
		}
	}
}

func (s *sink) Lines(block []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.batch.text = string(block)
	s.batch.decode(&s.Filter)
	s.deliver(&s.batch)
	if s.batch.damaged > 0 {
		s.skipped(s.batch.damaged, s.batch.cause)
	}
	s.flush()
	return nil
}

func (s *sink) Excerpt([]byte) {}

func (s *sink) TooLong() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.skipped(1, errTooLong)
}

func (s *sink) skipped(lines int, cause error) {
	s.Warn(fmt.Errorf("%s: skipped %d damaged of the new lines: %w", s.log, lines, cause))
}
