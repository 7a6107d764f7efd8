// Package health keeps the named warnings of a running daemon. Whoever sees a
// cause raises its warning, and clears it when the cause is gone.
package health

import (
	"cmp"
	"slices"
	"sync"
	"time"
)

// Warning is one named thing that is wrong, and what to do about it.
type Warning struct {
	Name string `json:"name"`
	// Subject is what the warning is about, such as a site and a robot. With
	// Name, it identifies one warning for as long as that lasts.
	Subject string `json:"subject,omitempty"`
	Detail  string `json:"detail"`
	Remedy  string `json:"remedy"`
	// Minor warnings leave the daemon healthy: it still does its job.
	Minor bool `json:"minor,omitempty"`
	// Notify marks a minor warning that is still worth a message.
	Notify bool `json:"-"`
}

// Healthy reports whether there is no warning but minor ones.
func Healthy(warnings []Warning) bool {
	return !slices.ContainsFunc(warnings, func(w Warning) bool { return !w.Minor })
}

// Board holds the warnings that are up. The zero value is empty. It is safe for
// concurrent use, and may be called under any lock.
type Board struct {
	mu     sync.Mutex
	raised map[key]raised
}

type key struct{ name, subject string }

type raised struct {
	Warning
	until time.Time // zero for one that lasts until it is cleared
}

// Raise puts a warning up, in place of any of its name and subject.
func (b *Board) Raise(w Warning) { b.put(raised{Warning: w}) }

// RaiseFor puts up a warning about something that has passed, which clears itself.
func (b *Board) RaiseFor(d time.Duration, w Warning) { b.put(raised{w, time.Now().Add(d)}) }

func (b *Board) put(r raised) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.raised == nil {
		b.raised = map[key]raised{}
	}
	b.raised[key{r.Name, r.Subject}] = r
}

// Clear takes down a warning that has no subject, if it is up.
func (b *Board) Clear(name string) { b.ClearAbout(name, "") }

// ClearAbout takes down the warning about one subject, if it is up.
func (b *Board) ClearAbout(name, subject string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.raised, key{name, subject})
}

// Report raises a warning with an error at the start of its detail, or clears
// it if there is no error.
func (b *Board) Report(w Warning, err error) {
	if err == nil {
		b.ClearAbout(w.Name, w.Subject)
		return
	}
	w.Detail = err.Error() + w.Detail
	b.Raise(w)
}

// Warnings returns those that are up, by name and subject.
func (b *Board) Warnings() []Warning {
	b.mu.Lock()
	defer b.mu.Unlock()
	var warnings []Warning
	for _, r := range b.raised {
		if r.until.IsZero() || time.Now().Before(r.until) {
			warnings = append(warnings, r.Warning)
		}
	}
	slices.SortFunc(warnings, func(a, b Warning) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Subject, b.Subject))
	})
	return warnings
}
