package follow

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"spoofwall/agent/input/follow/find"
	"spoofwall/agent/input/follow/wake"
)

// path is one followed name. Follower.mu guards its fields, but for file,
// which events read.
type path struct {
	name   string
	source *source
	file   atomic.Pointer[file] // what the name means now

	last    *file      // the file that the next one follows
	saved   []Position // from the last run, until a file appears
	fromEnd bool       // the first file predates following

	err      error
	failedAt time.Time
	isDir    bool

	recall recall

	stops   []func()
	pending atomic.Bool // an event has asked for resolve
}

func (f *Follower) addPath(name string, fromEnd bool) *path {
	p := &path{name: name, fromEnd: fromEnd}
	if f.saved != nil {
		p.saved = f.saved.byName[name]
	}
	f.paths[name] = p
	return p
}

func (f *Follower) dropPath(name string) {
	p := f.paths[name]
	p.unwatch()
	p.point(nil)
	delete(f.paths, name)
}

// point makes the name mean fl, or nothing.
func (p *path) point(fl *file) {
	if old := p.file.Swap(fl); old != nil {
		old.names--
		old.touch()
	}
	if fl != nil {
		fl.names++
		p.last, p.saved, p.fromEnd = fl, nil, false
	}
}

// watch asks for events on the name and, since a link's name gets none for
// writes, on its target.
func (f *Follower) watch(p *path) {
	if !f.running() {
		return
	}
	event := func(written bool) {
		if fl := p.file.Load(); written && fl != nil {
			fl.kick()
		} else if !p.pending.Swap(true) {
			f.spawn(func(context.Context) {
				f.mu.Lock()
				defer f.mu.Unlock()
				p.pending.Store(false)
				if f.paths[p.name] == p {
					f.resolve(p)
				}
			})
		}
	}
	names := []string{p.name}
	if fl := p.file.Load(); fl != nil {
		names = slices.Compact(append(names, fl.position().Target))
	}
	// The new watches come first, so that no event falls in between.
	var stops []func()
	for _, name := range names {
		stop, err := wake.Watch(name, event)
		if err == nil {
			stops = append(stops, stop)
		} else if !find.Missing(err) && p.file.Load() != nil {
			f.pollWarning.Do(func() {
				f.log.Warn("inotify is unavailable, so new lines can take two seconds to be seen", "log", name, "error", err)
			})
		}
	}
	p.unwatch()
	p.stops = stops
}

func (p *path) unwatch() {
	for _, stop := range p.stops {
		stop()
	}
	p.stops = nil
}

// resolve brings a path up to date with the file system.
func (f *Follower) resolve(p *path) {
	info, err := find.Stat(p.name)
	fl := p.file.Load()
	if err != nil || fl == nil || fl.id != info.ID || f.files[fl.id] != fl {
		p.point(nil)
		if err == nil {
			err = f.attach(p, info)
		}
		if err != nil {
			f.fail(p, info, err)
			return
		}
		p.err, p.isDir, fl = nil, false, p.file.Load()
		f.watch(p)
		fl.kick()
	}
	if fl.owner.file.Load() != fl || p.source.rank < fl.owner.source.rank {
		fl.setOwner(p)
	}
	fl.notice(info)
}

func (f *Follower) fail(p *path, info find.Info, err error) {
	first := p.err == nil
	p.err, p.isDir = find.Explain(p.name, err), info.Dir
	if find.Missing(err) {
		p.fromEnd = false
	}
	if first {
		p.failedAt = time.Now()
		if find.Missing(err) {
			f.resume(p, nil)
		}
	}
}

// attach opens the file that has just got the name.
func (f *Follower) attach(p *path, info find.Info) error {
	fd, info, err := openLog(p.name, info)
	if err != nil {
		return err
	}
	if known := f.files[info.ID]; known != nil {
		fd.Close()
		p.point(known)
		return nil
	}
	target, err := filepath.EvalSymlinks(p.name)
	if err != nil {
		target = p.name
	}
	fl := f.addFile(p, fd, info, Position{Target: target})
	f.place(p, fl, info)
	p.point(fl)
	return nil
}

// openLog opens a file that can be followed.
func openLog(name string, info find.Info) (*os.File, find.Info, error) {
	fd, info, err := openRegular(name, info)
	if err == nil && encodingOf(fd).Compressed() {
		fd.Close()
		return nil, info, errors.New(`is compressed, so it cannot grow; read it with "spoofwall scan"`)
	}
	return fd, info, err
}

// openRegular opens a regular file. Anything else could block, or act on
// being opened.
func openRegular(name string, info find.Info) (*os.File, find.Info, error) {
	if err := followable(name, info); err != nil {
		return nil, info, err
	}
	fd, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, info, err
	}
	info, err = find.StatOpen(fd)
	if err == nil {
		err = followable(name, info)
	}
	if err != nil {
		fd.Close()
		return nil, info, err
	}
	return fd, info, nil
}

func followable(name string, info find.Info) error {
	switch {
	case info.Dir:
		return fmt.Errorf("is a directory; name the logs in it, as in %q", filepath.Join(name, "*access*log"))
	case !info.Regular:
		return errors.New(`is a pipe or device, not a file; pipe the text into "spoofwall run -"`)
	}
	// In containers a log is often a link to /dev/stdout, which here means ours.
	for _, own := range []*os.File{os.Stdout, os.Stderr} {
		if output, _ := find.StatOpen(own); output.ID == info.ID {
			return errors.New(`is spoofwall's own output; pipe the server's into "spoofwall run -"`)
		}
	}
	return nil
}

// place decides where reading a new file starts.
func (f *Follower) place(p *path, fl *file, info find.Info) {
	switch resumed := f.resume(p, fl); {
	case resumed:
		fl.before = p.last
	case len(p.saved) > 0 && (p.last == nil || !p.saved[len(p.saved)-1].Rotated):
		fl.succeed(p.last, p.saved[len(p.saved)-1])
	case p.last != nil:
		fl.succeed(p.last, p.last.position())
	default:
		fl.at.Head, fl.at.Time = readHead(fl.fd), info.Modified
		if fl.at.Head == 0 {
			fl.at.After = olderHead(p.name, fl.id)
		}
		if f.predates(p, info) {
			fl.at.Offset, fl.at.Skipping = lastLineEnd(fl.fd, info.Size)
			fl.at.Mark = readMark(fl.fd, fl.at.Offset)
		}
	}
}

// olderHead is the hash of the first line in the copy before an empty log.
func olderHead(path string, id find.ID) uint64 {
	o, _ := openOlder(path, id, 0)
	if o == nil {
		return 0
	}
	defer o.fd.Close()
	return o.head
}

// predates reports whether a file was there before its source was followed.
// One that was born after the last write seen in the previous run was not.
func (f *Follower) predates(p *path, info find.Info) bool {
	if p.source.scanned {
		return p.fromEnd && info.Born < p.source.added
	}
	if f.saved != nil {
		if latest := f.saved.latest[p.source.pattern]; latest != 0 && info.Born > latest {
			return false
		}
	}
	return p.fromEnd
}

// lastLineEnd returns where the unfinished line at the end of a file starts,
// or the end of the file when that line is already too long.
func lastLineEnd(fd *os.File, size int64) (offset int64, skipping bool) {
	for _, reach := range []int64{markLen, BlockSize, MaxLine + 1} {
		from := max(0, size-reach)
		if i := bytes.LastIndexByte(readAt(fd, from, size-from), '\n'); i >= 0 || from == 0 {
			return from + int64(i) + 1, false
		}
	}
	return size, true
}
