// Package follow turns logs into blocks of whole lines. It knows bytes, not
// log formats.
//
// A Follower reads live logs. Each Source yields paths, each path points to
// at most one open file, and a file outlives its path: after a rotation it is
// read until its writer has moved on. Files are keyed by inode, so one that
// has several names is read once. Events from package wake start reads at
// once, and a slow poll covers whatever raises no event.
//
// A Reader reads a finished log, compressed or not.
package follow

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"spoofwall/agent/input/follow/find"
)

const (
	// MaxLine is the longest line delivered, not counting its newline. Caddy and
	// Traefik take 1 MiB of headers and can write each byte as six, while nginx
	// and Apache take far less. So no client can get its own line skipped.
	MaxLine = 16 << 20
	// BlockSize is the usual block of a file, and the smallest buffer that
	// Reader.Next accepts. A longer line gets a buffer for as long as it is read.
	BlockSize = 256 << 10

	stdinPath = "-"
	stdinName = "stdin"

	// maxReaders bounds the buffers in use, however many files are behind.
	maxReaders = 16
	// maxLongReaders bounds those of them that hold lines longer than a block.
	maxLongReaders = 2
	// maxRecalls bounds the older copies that are being unpacked.
	maxRecalls = 2
)

// Source names something to follow. Set either Path or Journal.
type Source struct {
	Path    string // a file, a glob, or "-" for standard input
	Journal string // a systemd unit
	Tag     string // for the caller; changing it gives the log a new Sink

	// Older is set only in a call of Options.Open, to the path of a rotated
	// copy. That Sink gets nothing but Excerpt, perhaps in a former format.
	Older string
}

// Sink receives the text of one file or stream. Calls on one Sink never
// overlap. Blocks hold only whole lines, each ending in "\n", and are valid
// only during the call.
type Sink interface {
	// Lines may block. After an error the log is read no further, and its
	// position stays before the block.
	Lines(block []byte) error
	// Excerpt gets old lines before the first Lines, when reading starts in
	// the middle: the first of the file, then the last before the start.
	// Before either, a Sink of its own gets those of the newest rotated copy.
	Excerpt(block []byte)
	// TooLong reports that one line over MaxLine was skipped whole.
	TooLong()
}

// Options configure a Follower.
type Options struct {
	Sources []Source
	// FromStart reads logs that exist at start and have no saved position from
	// their first line instead of their end. Later files always are.
	FromStart bool
	Saved     []Position
	// Open returns the Sink for a file, for "journal:UNIT" or for "stdin". A
	// rotated or truncated file's successor gets its own. Calls never overlap.
	Open func(name string, src Source) Sink
	Log  *slog.Logger
}

// Status is the health of one log.
type Status struct {
	Name string
	Lag  int64 // unread bytes, those of rotated copies included
	Err  error // why it is not being read
}

// Follower reads live logs.
type Follower struct {
	log    *slog.Logger
	stdin  *os.File
	linger time.Duration // how long a rotated file must be quiet before it is closed
	slots  chan struct{}

	longSlots chan struct{}
	recalling chan struct{}

	pollWarning sync.Once

	openMu sync.Mutex
	open   func(string, Source) Sink

	// life guards starting goroutines, which events do without taking mu.
	life    sync.RWMutex
	ctx     context.Context // set while running
	workers sync.WaitGroup

	mu       sync.Mutex
	sources  []*source
	paths    map[string]*path
	files    map[find.ID]*file
	streams  map[string]*stream
	saved    *saved // set only during New
	stopped  bool
	inputEnd chan struct{}
}

// New opens the logs that exist and fixes where reading starts. It calls no
// Sink. A missing log is not an error, but a bad source is, and so is finding
// logs and being unable to read any.
func New(opts Options) (*Follower, error) {
	f := &Follower{
		log:       cmp.Or(opts.Log, slog.New(slog.DiscardHandler)),
		stdin:     os.Stdin,
		linger:    5 * time.Minute,
		slots:     make(chan struct{}, maxReaders),
		longSlots: make(chan struct{}, maxLongReaders),
		recalling: make(chan struct{}, maxRecalls),
		open:      opts.Open,
		paths:     map[string]*path{},
		files:     map[find.ID]*file{},
		streams:   map[string]*stream{},
		saved:     indexSaved(opts.Saved),
		inputEnd:  make(chan struct{}, 1),
	}
	f.configure(opts.Sources, opts.FromStart)
	f.saved = nil
	if err := f.usable(); err != nil {
		f.stop()
		return nil, err
	}
	return f, nil
}

func (f *Follower) usable() error {
	for _, s := range f.sources {
		if s.invalid != nil {
			return s.invalid
		}
		if p := f.paths[s.pattern]; p != nil && p.isDir {
			return p.err
		}
	}
	if len(f.files) > 0 || len(f.streams) > 0 {
		return nil
	}
	for _, status := range f.Status() {
		if status.Err != nil && !find.Missing(status.Err) {
			return status.Err
		}
	}
	return nil
}

// Run delivers lines until ctx ends, or until standard input does when it is
// the only source. It returns after the last call of any Sink, so a Sink that
// blocks must give up when ctx ends. Call it once.
func (f *Follower) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer f.stop()
	defer cancel()
	f.begin(ctx)

	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for round := 0; ; round++ {
		select {
		case <-ctx.Done():
			return nil
		case <-f.inputEnd:
			if only, err := f.onlyStdin(); only {
				return err
			}
		case <-ticker.C:
			f.poll(round)
		}
	}
}

func (f *Follower) begin(ctx context.Context) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.life.Lock()
	f.ctx = ctx
	f.life.Unlock()
	for _, p := range f.paths {
		f.watch(p)
		f.resolve(p)
	}
	for _, fl := range f.files {
		fl.kick()
	}
	for _, s := range f.streams {
		f.startStream(s)
	}
}

func (f *Follower) stop() {
	f.life.Lock()
	f.ctx = nil
	f.life.Unlock()
	f.workers.Wait()

	f.mu.Lock()
	defer f.mu.Unlock()
	f.stopped = true
	for _, p := range f.paths {
		p.unwatch()
	}
	for _, fl := range f.files {
		fl.fd.Close()
	}
}

// spawn starts work that Run waits for, and reports whether it did. Before
// and after Run it does nothing.
func (f *Follower) spawn(work func(context.Context)) bool {
	f.life.RLock()
	defer f.life.RUnlock()
	ctx := f.ctx
	if ctx != nil {
		f.workers.Go(func() { work(ctx) })
	}
	return ctx != nil
}

func (f *Follower) running() bool {
	f.life.RLock()
	defer f.life.RUnlock()
	return f.ctx != nil
}

func (f *Follower) openSink(name string, src Source) Sink {
	f.openMu.Lock()
	defer f.openMu.Unlock()
	return f.open(name, src)
}

// Update replaces the sources. Logs that stay lose and repeat nothing, and
// the existing files of a new source start at their end. A bad source shows
// in Status.
func (f *Follower) Update(sources []Source) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.stopped {
		f.configure(sources, false)
	}
}

// Look describes the files that a Follower would read, and reads none.
func Look(sources []Source) []Status {
	f, _ := New(Options{}) // With no source, nothing can be wrong.
	defer f.stop()
	// Unlike New, Update takes every source, and Status then says what is wrong with each.
	f.Update(slices.DeleteFunc(slices.Clone(sources), func(s Source) bool { return s.Journal != "" || s.Path == stdinPath }))
	return f.Status()
}

// Cause is the text of Err, for a message that already has the name.
func (s Status) Cause() string { return strings.TrimPrefix(s.Err.Error(), s.Name+": ") }

// Status describes each log, and each glob that has a problem, sorted by name.
func (f *Follower) Status() []Status {
	f.mu.Lock()
	defer f.mu.Unlock()
	byPath := make(map[*path]Status, len(f.paths))
	for _, p := range f.paths {
		// A second name for a file is not another log, and a match that
		// has gone is no fault.
		if p.err != nil && (p.source.glob == nil || !find.Missing(p.err) && !p.isDir) {
			byPath[p] = Status{Name: p.name, Err: p.err}
		}
	}
	for _, fl := range f.files {
		status := byPath[fl.owner]
		lag, err := fl.health()
		byPath[fl.owner] = Status{fl.owner.name, status.Lag + lag, cmp.Or(status.Err, err)}
	}
	all := make([]Status, 0, len(byPath))
	for _, status := range byPath {
		all = append(all, status)
	}
	for _, s := range f.sources {
		if err := s.problem(); err != nil {
			all = append(all, Status{Name: s.pattern, Err: err})
		}
	}
	for name, s := range f.streams {
		all = append(all, Status{Name: name, Err: s.problem()})
	}
	slices.SortFunc(all, func(a, b Status) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// root is where Discover looks. Tests move it.
var root = "/"

// Discover returns globs for the access logs of the web servers and hosting
// panels on this machine. Following one of them leaves out error logs and
// files that are not logs.
func Discover() []Source {
	var sources []Source
	for _, glob := range find.Servers(root) {
		sources = append(sources, Source{Path: glob})
	}
	return sources
}
