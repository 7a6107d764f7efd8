package follow

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"spoofwall/agent/input/follow/journal"
)

// stream is standard input or a journal.
type stream struct {
	follower *Follower
	name     string
	src      atomic.Pointer[Source]
	journal  *journal.Reader // nil for standard input
	cancel   context.CancelFunc
	ended    atomic.Pointer[error] // why standard input did

	mu   sync.Mutex
	sink Sink
	tag  string
}

var errInputEnded = errors.New("standard input has ended")

func (f *Follower) configureStreams(sources []Source, fromStart bool) {
	old := f.streams
	f.streams = map[string]*stream{}
	for _, src := range sources {
		name := stdinName
		if src.Journal != "" {
			name = "journal:" + src.Journal
		}
		if f.streams[name] != nil {
			continue
		}
		s := old[name]
		delete(old, name)
		if s == nil {
			s = &stream{follower: f, name: name}
			if src.Journal != "" {
				s.journal = journal.New(src.Journal, f.journalStart(name, fromStart), MaxLine)
			}
			defer f.startStream(s)
		}
		if before := s.src.Swap(&src); before != nil && before.Tag != src.Tag {
			f.spawn(func(context.Context) { s.prepareSink() }) // The old Sink's findings must not outlast its tag.
		}
		f.streams[name] = s
	}
	for _, s := range old {
		if s.cancel != nil {
			s.cancel()
		}
	}
}

func (f *Follower) journalStart(name string, fromStart bool) journal.Place {
	if f.saved != nil && f.saved.byName[name] != nil {
		at := f.saved.byName[name][0]
		return journal.Place{Cursor: at.Cursor, Time: at.Time}
	}
	if fromStart {
		return journal.Place{}
	}
	return journal.Place{Time: time.Now().UnixNano()}
}

func (f *Follower) startStream(s *stream) {
	removed, remove := context.WithCancel(context.Background())
	s.cancel = remove
	f.spawn(func(ctx context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		context.AfterFunc(removed, cancel)
		s.prepareSink()
		if s.journal != nil {
			s.journal.Run(ctx, s)
		} else {
			f.readStdin(ctx, s)
		}
	})
}

func (f *Follower) readStdin(ctx context.Context, s *stream) {
	r, buf := newReader(stdinName, f.stdin), make([]byte, BlockSize)
	var block []byte
	var err error
	for skipped := 0; err == nil; {
		block, err = r.Await(ctx, buf)
		if ctx.Err() != nil {
			return
		}
		for ; skipped < r.TooLong(); skipped++ {
			s.TooLong()
		}
		if err == nil && s.Lines(block) != nil {
			return
		}
	}
	r.Close()
	if errors.Is(err, io.EOF) {
		err = errInputEnded
	}
	s.ended.Store(&err)
	select {
	case f.inputEnd <- struct{}{}:
	default:
	}
}

// onlyStdin reports whether standard input is the only source, and any error
// that ended it.
func (f *Follower) onlyStdin() (bool, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.streams[stdinName]
	if s == nil || len(f.streams)+len(f.sources) > 1 {
		return false, nil
	}
	if err := s.problem(); !errors.Is(err, errInputEnded) {
		return true, err
	}
	return true, nil
}

func (s *stream) problem() error {
	if s.journal != nil {
		_, err := s.journal.State()
		return err
	}
	if err := s.ended.Load(); err != nil {
		return *err
	}
	return nil
}

// use calls f with the Sink for the source's present tag. An old Sink has ended its work before a new one opens.
func (s *stream) use(f func(Sink)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if src := s.src.Load(); s.sink == nil || s.tag != src.Tag {
		s.sink, s.tag = s.follower.openSink(s.name, *src), src.Tag
	}
	f(s.sink)
}

func (s *stream) prepareSink() { s.use(func(Sink) {}) }

func (s *stream) Lines(block []byte) (err error) {
	s.use(func(sink Sink) { err = sink.Lines(block) })
	return err
}

func (s *stream) Excerpt(block []byte) { s.use(func(sink Sink) { sink.Excerpt(block) }) }
func (s *stream) TooLong()             { s.use(Sink.TooLong) }
