// Package wake says when something happens to a file name.
//
// It owns the process-wide tracker of nxadm/tail's watch package, which has
// rules of its own: each name is registered once, its events are always
// drained, and a failed registration is never removed. Events are only hints.
// Network file systems raise none, so callers must poll as well.
package wake

import (
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/fsnotify/fsnotify"
	"github.com/nxadm/tail/watch"

	"spoofwall/agent/input/follow/find"
)

// Func is told of each event, and must not block. Written is false when the
// name itself may now mean another file.
type Func func(written bool)

type directory struct {
	id    find.ID
	born  int64 // a new directory often gets the inode of the one it replaces
	names map[string]*name
}

type name struct {
	registered bool
	funcs      atomic.Pointer[[]*Func]
}

var (
	mu          sync.Mutex
	directories = map[string]*directory{}
)

// available checks for a free inotify instance, because the tracker ends the
// process when it gets none.
var available = sync.OnceValue(func() error {
	probe, err := fsnotify.NewWatcher()
	if err != nil {
		return fmt.Errorf("%w; raise fs.inotify.max_user_instances", err)
	}
	return probe.Close()
})

// Watch calls fn for events on path until stop is called. The file need not
// exist, but its directory must.
func Watch(path string, fn Func) (stop func(), err error) {
	if err := available(); err != nil {
		return nil, err
	}
	// Inotify reports a directory under one name, however many lead to it.
	parent, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	info, err := find.Stat(parent)
	if err != nil {
		return nil, err
	}
	path = filepath.Join(parent, filepath.Base(path))

	mu.Lock()
	defer mu.Unlock()
	dir := directories[parent]
	if dir == nil {
		dir = &directory{names: map[string]*name{}}
	}
	if dir.id != info.ID || dir.born != info.Born {
		dir.id, dir.born = info.ID, info.Born
		dir.renew()
	}
	n := dir.names[path]
	if n == nil {
		n = &name{}
		n.funcs.Store(new([]*Func))
	}
	if err := n.register(path); err != nil {
		return nil, err
	}
	directories[parent], dir.names[path] = dir, n
	n.funcs.Store(new(append(n.without(nil), &fn)))

	return func() {
		mu.Lock()
		defer mu.Unlock()
		rest := n.without(&fn)
		n.funcs.Store(&rest)
		if len(rest) == 0 {
			n.unregister(path)
			delete(dir.names, path)
		}
		if len(dir.names) == 0 {
			delete(directories, parent)
		}
	}, nil
}

// renew moves every name to the directory that has replaced theirs. The
// tracker only watches anew once its count for the directory has been zero.
func (d *directory) renew() {
	for path, n := range d.names {
		n.unregister(path)
	}
	for path, n := range d.names {
		_ = n.register(path) // polling covers a name that fails
	}
}

func (n *name) without(drop *Func) (rest []*Func) {
	for _, fn := range *n.funcs.Load() {
		if fn != drop {
			rest = append(rest, fn)
		}
	}
	return rest
}

func (n *name) register(path string) error {
	if n.registered {
		return nil
	}
	if err := watch.WatchCreate(path); err != nil {
		return err
	}
	n.registered = true
	events := watch.Events(path)
	go func() {
		for event := range events {
			for _, fn := range *n.funcs.Load() {
				(*fn)(event.Op == fsnotify.Write)
			}
		}
	}()
	return nil
}

func (n *name) unregister(path string) {
	if n.registered {
		n.registered = false
		_ = watch.RemoveWatchCreate(path) // fails only when the directory is gone
	}
}
