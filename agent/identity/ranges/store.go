package ranges

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"spoofwall/rules"
)

const (
	refreshEvery    = 10 * time.Hour // plus up to refreshJitter, so that servers do not all ask at once
	refreshJitter   = 4 * time.Hour
	downloadTimeout = 30 * time.Second
	maxDownloads    = 16
)

// Options say where a Store keeps and gets its lists.
type Options struct {
	// ReadDirs are searched for saved copies; the newest wins.
	ReadDirs []string
	// SaveDir receives good downloads. With "" they stay in memory.
	SaveDir string
	// Transport is nil outside tests, which honours the proxy variables.
	Transport http.RoundTripper
	Log       *slog.Logger
}

// Store keeps a set of lists up to date. It is safe for concurrent use.
type Store struct {
	opts    Options
	changed chan struct{}

	mu      sync.Mutex
	lists   Snapshot
	plans   map[string]*plan
	offline bool
}

// plan is when a list is next downloaded.
type plan struct {
	jitter   time.Duration
	retryAt  time.Time
	failures int
}

// NewStore returns a Store with no lists.
func NewStore(opts Options) *Store {
	return &Store{opts: opts, changed: make(chan struct{}, 1), plans: map[string]*plan{}}
}

// Changed signals after a list has changed, once for any number of changes.
func (s *Store) Changed() <-chan struct{} { return s.changed }

// Snapshot returns the lists as they are now.
func (s *Store) Snapshot() Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.lists)
}

// Want sets which lists are kept. It reads files and saved copies, and leaves
// downloads to Refresh. Until it returns, the lists stay as they were.
func (s *Store) Want(sources []rules.List, offline bool) {
	// Reading a long list takes seconds, so it is done without the lock.
	before, lists := s.Snapshot(), Snapshot{}
	for _, source := range sources {
		if _, repeated := lists[source.ID()]; repeated {
			continue
		}
		list, known := before[source.ID()]
		if !known {
			list = s.load(source)
		}
		if source.IsFile() {
			list = s.readFile(list)
		}
		lists[source.ID()] = list
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	plans := map[string]*plan{}
	for id, list := range lists {
		plans[id] = cmp.Or(s.plans[id], &plan{jitter: rand.N(refreshJitter)})
		if current, known := s.lists[id]; known && !list.Source.IsFile() {
			lists[id] = current // A download may have ended meanwhile.
		}
	}
	s.lists, s.plans, s.offline = lists, plans, offline
}

// Untried reports whether some list has neither a copy nor a failed attempt.
func (s *Store) Untried() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, list := range s.lists {
		if list.Set == nil && list.Err == nil && !s.offline {
			return true
		}
	}
	return false
}

// Refresh reads the files that have changed and downloads the lists that are
// due, or all of them. It returns when every attempt has ended.
func (s *Store) Refresh(ctx context.Context, all bool) {
	var group errgroup.Group
	group.SetLimit(maxDownloads)
	for _, old := range s.due(all) {
		group.Go(func() error {
			if old.Source.IsFile() {
				s.put(old, s.readFile(old))
			} else if list := s.download(ctx, old); !errors.Is(ctx.Err(), context.Canceled) {
				s.put(old, list)
			}
			return nil
		})
	}
	_ = group.Wait() // Each list keeps its own error.
}

func (s *Store) due(all bool) []List {
	s.mu.Lock()
	defer s.mu.Unlock()
	var due []List
	now := time.Now()
	for id, list := range s.lists {
		p := s.plans[id]
		// Round drops the monotonic reading, so that a jump of the clock that
		// makes a list stale also makes it due.
		aged := !list.Fresh(now.Round(0)) || now.Sub(list.Fetched) > refreshEvery+p.jitter
		if list.Source.IsFile() || !s.offline && (all || aged && !now.Before(p.retryAt)) {
			due = append(due, list)
		}
	}
	return due
}

func (s *Store) put(old, list List) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.plans[list.Source.ID()]
	if p == nil {
		return // A reload dropped it meanwhile.
	}
	if list.Err == nil {
		p.failures = 0
	} else {
		if current := s.lists[list.Source.ID()]; current.Fetched.After(old.Fetched) {
			return // Another attempt has succeeded meanwhile.
		}
		p.retryAt = time.Now().Add(min(15*time.Second<<min(p.failures, 8), time.Hour))
		p.failures++
	}
	s.lists[list.Source.ID()] = list
	if list.Set != old.Set || !list.Fetched.Equal(old.Fetched) || (list.Err == nil) != (old.Err == nil) {
		select {
		case s.changed <- struct{}{}:
		default:
		}
	}
}

// readFile returns the list with the file's present content. A file that can
// be read is fresh, however long ago it was written.
func (s *Store) readFile(list List) List {
	f, err := os.Open(list.Source.URL)
	if err != nil {
		list.Err = errors.Unwrap(err)
		return list
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		list.Err = err
		return list
	}
	stamp := fmt.Sprint(info.ModTime().UnixNano(), info.Size())
	if stamp == list.etag && list.Err == nil && time.Since(list.Fetched).Abs() < time.Hour {
		return list
	}
	prefixes, err := parse(f, list.Source)
	if err != nil {
		list.Err = err
		return list
	}
	return s.save(List{Source: list.Source, Set: Snapshot{}.Union(prefixes), Size: len(prefixes), etag: stamp})
}

func (s *Store) download(ctx context.Context, list List) List {
	fresh, err := s.fetch(ctx, list)
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		err = urlErr.Err
	}
	if err != nil {
		list.Err = err
		return list
	}
	return s.save(fresh)
}

func (s *Store) fetch(ctx context.Context, list List) (List, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, list.Source.URL, nil)
	if err != nil {
		return list, err
	}
	req.Close = true // The next download is hours away.
	req.Header.Set("User-Agent", "spoofwall")
	for name, value := range map[string]string{"If-None-Match": list.etag, "If-Modified-Since": list.modified} {
		if value != "" {
			req.Header.Set(name, value)
		}
	}
	client := http.Client{Transport: s.opts.Transport, Timeout: downloadTimeout, CheckRedirect: checkRedirect}
	resp, err := client.Do(req)
	if err != nil {
		return list, err
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotModified && list.Set != nil {
		return list, nil
	}
	if resp.StatusCode != http.StatusOK {
		return list, fmt.Errorf("the server answered %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	prefixes, err := parse(resp.Body, list.Source)
	return List{Source: list.Source, Set: Snapshot{}.Union(prefixes), Size: len(prefixes),
		etag: resp.Header.Get("ETag"), modified: resp.Header.Get("Last-Modified")}, err
}

func checkRedirect(req *http.Request, via []*http.Request) error {
	if len(via) > 5 {
		return errors.New("more than 5 redirects")
	}
	if via[len(via)-1].URL.Scheme == "https" && req.URL.Scheme != "https" {
		return errors.New("it redirects from https to plain http")
	}
	return nil
}
