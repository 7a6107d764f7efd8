package webserver

import (
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fsnotify/fsnotify"
)

// settle lets an editor finish. A server takes longer than this to reload.
const settle = 5 * time.Millisecond

// Edits hints that a configuration may have changed, so that the change is known
// before the server writes by it. Without inotify it is silent, so callers must
// poll as well.
type Edits struct {
	changed chan struct{}
	files   atomic.Pointer[map[string]bool]

	mu      sync.Mutex
	watcher *fsnotify.Watcher // nil until there is something to watch
}

// NewEdits returns an Edits that watches nothing yet.
func NewEdits() *Edits { return &Edits{changed: make(chan struct{}, 1)} }

// Changed gets a value soon after each edit.
func (e *Edits) Changed() <-chan struct{} { return e.changed }

// Watch adds the directories of some configurations. The kernel forgets those
// that are removed.
func (e *Edits) Watch(views []*View) {
	e.mu.Lock()
	defer e.mu.Unlock()
	files, dirs := map[string]bool{}, map[string]bool{}
	for _, view := range views {
		for path, stamp := range view.stamps {
			target, err := filepath.EvalSymlinks(path)
			if err != nil {
				continue
			}
			if stamp.dir {
				dirs[target] = true
			} else {
				files[target], dirs[filepath.Dir(target)] = true, true
			}
		}
	}
	e.files.Store(&files)
	if e.watcher == nil && len(dirs) > 0 {
		watcher, err := fsnotify.NewWatcher()
		if err != nil {
			return
		}
		e.watcher = watcher
		go e.forward(watcher)
	}
	for dir := range dirs {
		_ = e.watcher.Add(dir) // Polling covers it.
	}
}

func (e *Edits) forward(watcher *fsnotify.Watcher) {
	var due <-chan time.Time
	for {
		select {
		case event, open := <-watcher.Events:
			if !open {
				return
			}
			// A busy log may lie beside the configuration.
			if event.Op == fsnotify.Write && !(*e.files.Load())[event.Name] {
				continue
			}
		case <-watcher.Errors: //nolint:errcheck // Whatever it says, events were lost.
		case <-due:
			select {
			case e.changed <- struct{}{}:
			default:
			}
			due = nil
			continue
		}
		if due == nil {
			due = time.After(settle)
		}
	}
}

// Close ends the watching.
func (e *Edits) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.watcher != nil {
		e.watcher.Close()
	}
}
