package scan

import (
	"cmp"
	"fmt"
	"slices"

	"spoofwall/agent/input/sift"
)

// Report is what a scan found.
type Report struct {
	Files []*File
	// Entries has one for each address and robot, the busiest first.
	Entries []*Entry
}

// File is what became of one log.
type File struct {
	Path   string
	Format string // "" if none was recognised
	sift.Tally
	// TooLong counts the lines that were skipped for their length.
	TooLong int
	// Hint is the server setting that would add a missing User-Agent.
	Hint string
	// Err is why the file could not be read to its end.
	Err error
}

// Flaw is why the log's part in the report cannot be relied on, or nil.
func (f *File) Flaw() error {
	switch {
	case f.Err != nil:
		return f.Err
	case f.Requests == 0 && (f.Lines > 0 || f.TooLong > 0):
		return fmt.Errorf("%s: no line could be read as a request", f.Path)
	}
	if misreading := f.Misreading(f.Hint); misreading != nil {
		return fmt.Errorf("%s: not understood: %w", f.Path, misreading)
	}
	return nil
}

// Failed reports whether the log was cut short, or had lines and none could have shown a claim.
func (f *File) Failed() bool { return f.Err != nil || f.Agents == 0 && f.Flaw() != nil }

func (r *Report) sort() {
	for _, e := range r.Entries {
		if e.activity != nil {
			slices.SortStableFunc(e.activity.Paths, func(a, b PathCount) int { return cmp.Compare(b.Count, a.Count) })
		}
	}
	slices.SortFunc(r.Entries, func(a, b *Entry) int {
		if a.Requests != b.Requests {
			return cmp.Compare(b.Requests, a.Requests)
		}
		return cmp.Or(a.Addr.Compare(b.Addr), cmp.Compare(a.Robot.Name, b.Robot.Name))
	})
}

// Total adds up the tallies of all files.
func (r *Report) Total() sift.Tally {
	var total sift.Tally
	for _, f := range r.Files {
		total.Add(f.Tally)
	}
	return total
}
