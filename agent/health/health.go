// Package health keeps the named warnings of a running daemon. Whoever sees a
// cause raises its warning, and clears it when the cause is gone.
package health

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// Warning is one named thing that is wrong, and what to do about it.
type Warning struct {
	Name   string `json:"name"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy"`
	// Minor warnings leave the daemon healthy: it still does its job.
	Minor bool `json:"minor,omitempty"`
}

// Healthy reports whether there is no warning but minor ones.
func Healthy(warnings []Warning) bool {
	return !slices.ContainsFunc(warnings, func(w Warning) bool { return !w.Minor })
}

// Board holds the warnings that are up. The zero value is empty. It is safe for
// concurrent use, and may be called under any lock.
type Board struct {
	mu     sync.Mutex
	raised map[string]raised
}

type raised struct {
	Warning
	until time.Time // zero for one that lasts until it is cleared
}

// Raise puts a warning up, in place of any of its name.
func (b *Board) Raise(w Warning) { b.put(raised{Warning: w}) }

// RaiseFor puts up a warning about something that has passed, which clears itself.
func (b *Board) RaiseFor(d time.Duration, w Warning) { b.put(raised{w, time.Now().Add(d)}) }

func (b *Board) put(r raised) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.raised == nil {
		b.raised = map[string]raised{}
	}
	b.raised[r.Name] = r
}

// Clear takes a warning down, if it is up.
func (b *Board) Clear(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.raised, name)
}

// Report raises a warning with an error at the start of its detail, or clears
// it if there is no error.
func (b *Board) Report(w Warning, err error) {
	if err == nil {
		b.Clear(w.Name)
		return
	}
	w.Detail = err.Error() + w.Detail
	b.Raise(w)
}

// Warnings returns those that are up, by name.
func (b *Board) Warnings() []Warning {
	b.mu.Lock()
	defer b.mu.Unlock()
	var warnings []Warning
	for _, name := range slices.Sorted(maps.Keys(b.raised)) {
		if r := b.raised[name]; r.until.IsZero() || time.Now().Before(r.until) {
			warnings = append(warnings, r.Warning)
		}
	}
	return warnings
}
