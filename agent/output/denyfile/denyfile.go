// Package denyfile mirrors the bans into files that a web server behind a proxy
// enforces, since the kernel sees only the proxy there.
package denyfile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/google/renameio/v2"
	"go4.org/netipx"

	"spoofwall/agent/config"
)

// Pause is the least time between two writes, each of which makes the web
// server reload. It holds across a stop and a start too, because a change that
// comes in the middle of a reload can go unnoticed.
const Pause = 3 * time.Second

// Bans is where the bans come from.
type Bans interface {
	// Revision changes whenever a ban is made or lifted.
	Revision() int64
	Targets() (targets []netip.Prefix, firstEnd time.Time)
}

// Mirror keeps deny files up to date. It is safe for concurrent use.
type Mirror struct {
	bans Bans

	mu       sync.Mutex
	files    []config.DenyFile
	revision int64
	due      time.Time // when the files are out of date even with no new revision
	written  time.Time
	err      error
	filled   bool // the files have entries
	stopped  bool
}

// New returns a Mirror with no files.
func New(bans Bans) *Mirror { return &Mirror{bans: bans} }

// Configure sets the files, and empties those that are dropped.
func (m *Mirror) Configure(files []config.DenyFile) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopped || slices.EqualFunc(m.files, files, func(a, b config.DenyFile) bool { return a.Path == b.Path && a.Format == b.Format }) {
		return
	}
	err := Empty(slices.DeleteFunc(slices.Clone(m.files), func(old config.DenyFile) bool {
		return slices.ContainsFunc(files, func(f config.DenyFile) bool { return f.Path == old.Path })
	}))
	m.files, m.due = files, time.Time{}
	for _, file := range files {
		if info, err := os.Stat(file.Path); err == nil && info.ModTime().After(m.written) && info.ModTime().Before(time.Now()) {
			m.written = time.Now().Add(-time.Since(info.ModTime())) // On the monotonic clock.
		}
	}
	if time.Since(m.written) >= Pause {
		m.update()
	}
	m.err = errors.Join(m.err, err)
}

// Err is why the last write failed.
func (m *Mirror) Err() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}

// Run writes the files when the bans change. When ctx ends it empties them,
// since nothing would end their entries on time.
func (m *Mirror) Run(ctx context.Context) {
	for ticker := time.Tick(250 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			m.stop()
			return
		case <-ticker:
		}
		m.mu.Lock()
		if time.Since(m.written) >= Pause && m.outdated() {
			m.update()
		}
		m.mu.Unlock()
	}
}

func (m *Mirror) stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.filled {
		time.Sleep(Pause - time.Since(m.written))
	}
	m.stopped, m.err = true, Empty(m.files)
}

// outdated also holds when a file is gone, since a web server does not start without it.
func (m *Mirror) outdated() bool {
	return m.bans.Revision() != m.revision || time.Now().After(m.due) || m.err != nil ||
		slices.ContainsFunc(m.files, func(file config.DenyFile) bool {
			_, err := os.Stat(file.Path)
			return err != nil
		})
}

func (m *Mirror) update() {
	if m.err = nil; len(m.files) == 0 {
		return
	}
	m.revision = m.bans.Revision()
	targets, firstEnd := m.bans.Targets()
	slices.SortFunc(targets, netipx.ComparePrefix)
	changed, err := write(m.files, targets)
	if m.due, m.err, m.filled = firstEnd, err, len(targets) > 0; changed {
		m.written = time.Now()
	}
}

// Empty leaves the files with no entries.
func Empty(files []config.DenyFile) error {
	_, err := write(files, nil)
	return err
}

func write(files []config.DenyFile, targets []netip.Prefix) (changed bool, errs error) {
	for _, file := range files {
		var text []byte
		for _, target := range targets {
			if text = target.AppendTo(text); file.Format == config.Nginx {
				text = append(text, " 1;"...)
			}
			text = append(text, '\n')
		}
		if old, err := os.ReadFile(file.Path); err == nil && bytes.Equal(old, text) {
			continue
		}
		changed = true
		if err := renameio.WriteFile(file.Path, text, 0o640, renameio.WithTempDir(filepath.Dir(file.Path))); err != nil {
			// A file that cannot be kept true is better empty, which takes no disk space.
			_ = os.Truncate(file.Path, 0)
			errs = errors.Join(errs, fmt.Errorf("write %s: %w", file.Path, err))
		}
	}
	return changed, errs
}
