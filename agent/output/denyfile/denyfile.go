// Package denyfile mirrors the bans into files that a web server behind a proxy
// enforces, since the kernel sees only the proxy there.
package denyfile

import (
	"context"
	"errors"
	"iter"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"go4.org/netipx"

	"spoofwall/agent/health"
)

const (
	// Pause is the least time between two writes, each of which makes the web
	// server reload. It holds across a stop and a start too, because a change that
	// comes in the middle of a reload can go unnoticed.
	Pause = 3 * time.Second
	// longestBackoff is the most that passes before a failed write is tried again.
	longestBackoff = 30 * time.Second
	// refresh is how often the files are compared with the bans for no other reason.
	refresh = time.Hour
	poll    = 250 * time.Millisecond
)

var notWritten = health.Warning{Name: "deny file not written", Remedy: "put it in the state directory, where the service may write"}

// Bans is where the bans come from.
type Bans interface {
	// Revision changes whenever a ban is made or lifted.
	Revision() int64
	// InForce gives every ban and the time that it has left.
	InForce() iter.Seq2[netip.Prefix, time.Duration]
}

// Mirror keeps deny files up to date. It is safe for concurrent use, and only
// Run waits for the disk.
type Mirror struct {
	bans       Bans
	board      *health.Board
	wanted     atomic.Pointer[[]File]
	configured chan struct{}
	started    chan struct{}

	// The rest belongs to Run.
	files    []File
	revision int64
	due      time.Time // when the files are out of date even with no new revision
	written  time.Time
	filled   bool          // the files have entries
	backoff  time.Duration // zero unless the last write failed
	dropErr  error         // why a file that is no longer wanted was not emptied
}

// New returns a Mirror with no files.
func New(bans Bans, board *health.Board) *Mirror {
	m := &Mirror{bans: bans, board: board, configured: make(chan struct{}, 1), started: make(chan struct{})}
	m.wanted.Store(new([]File))
	return m
}

// Configure sets the files. Run writes them, and empties those that are dropped.
func (m *Mirror) Configure(files []File) {
	m.wanted.Store(&files)
	select {
	case m.configured <- struct{}{}:
	default:
	}
}

// Started is closed once Run has had its first turn at the files, which a web
// server needs before it can start.
func (m *Mirror) Started() <-chan struct{} { return m.started }

// Run writes the files when the bans change. When ctx ends it empties them,
// since nothing would end their entries on time.
func (m *Mirror) Run(ctx context.Context) {
	m.step()
	close(m.started)
	for ticker := time.Tick(poll); ; {
		select {
		case <-ctx.Done():
			m.stop()
			return
		case <-m.configured:
		case <-ticker:
		}
		m.step()
	}
}

func (m *Mirror) step() {
	m.adopt(*m.wanted.Load())
	if time.Since(m.written) >= Pause && m.outdated() {
		m.update()
	}
}

func (m *Mirror) stop() {
	if m.filled {
		time.Sleep(Pause - time.Since(m.written))
	}
	m.board.Report(notWritten, Empty(m.files))
}

// adopt changes over to another set of files.
func (m *Mirror) adopt(files []File) {
	if slices.Equal(m.files, files) {
		return
	}
	dropped := slices.DeleteFunc(slices.Clone(m.files), func(old File) bool {
		return slices.ContainsFunc(files, func(f File) bool { return f.Path == old.Path })
	})
	m.dropErr = Empty(dropped)
	m.files, m.due = files, time.Time{}
	for _, file := range files {
		info, err := os.Stat(file.Path)
		if err == nil && info.ModTime().After(m.written) && info.ModTime().Before(time.Now()) {
			m.written = time.Now().Add(-time.Since(info.ModTime())) // On the monotonic clock.
		}
	}
}

// outdated lets a change of the bans cut a back-off short, since one file that
// fails must not hold up the others.
func (m *Mirror) outdated() bool {
	switch {
	case m.bans.Revision() != m.revision || time.Now().After(m.due):
		return true
	case m.backoff > 0:
		return time.Since(m.written) >= m.backoff
	default:
		return slices.ContainsFunc(m.files, missing) // A web server does not start without it.
	}
}

func missing(file File) bool {
	_, err := os.Stat(file.Path)
	return err != nil
}

func (m *Mirror) update() {
	m.revision = m.bans.Revision()
	now, firstEnd := time.Now(), refresh
	var targets []netip.Prefix
	if len(m.files) > 0 {
		for target, left := range m.bans.InForce() {
			targets, firstEnd = append(targets, target), min(firstEnd, left)
		}
	}
	slices.SortFunc(targets, netipx.ComparePrefix)
	changed, err := write(m.files, slices.Compact(targets))
	m.due, m.filled = now.Add(firstEnd), len(targets) > 0
	if changed {
		m.written = time.Now()
	}
	if err == nil {
		m.backoff = 0
	} else {
		m.backoff = min(max(2*m.backoff, Pause), longestBackoff)
	}
	m.board.Report(notWritten, errors.Join(err, m.dropErr))
	m.dropErr = nil
}
