package scan

import (
	"cmp"
	"fmt"
	"slices"

	"spoofwall/agent/cases"
	"spoofwall/agent/crawls"
	"spoofwall/agent/input/sift"
	"spoofwall/agent/policy"
	"spoofwall/agent/record"
	"spoofwall/rules"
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

// Entry is all requests of one address in the name of one robot.
type Entry struct {
	// Record has the verdict, the first request and the number of requests.
	Record record.Record
	Robot  *rules.Robot
	Bytes  int64
	// First and Last are Unix times.
	First, Last int64
	// ClientErrors counts 4xx responses, ServerErrors 5xx, and Throttled the 429s among the former.
	ClientErrors, ServerErrors, Throttled int64
	// Paths are up to maxPaths of the most requested. Each count is a lower bound.
	Paths []PathCount
	// Minutes counts requests by Unix minute, in the order of the log. A minute may recur.
	Minutes []MinuteCount
	Sites   []SiteCount

	claim     record.Claim
	requests  int64
	count     policy.Count
	then      *cases.Surroundings // at its first request
	siteIndex map[string]int      // into Sites, once there are many
}

// PathCount is how often a path was asked for.
type PathCount struct {
	Path  string
	Count int64
}

// MinuteCount is the requests of one minute since 1970.
type MinuteCount struct{ Minute, Count uint32 }

const maxPaths = 6

func (e *Entry) add(hit *record.Hit) {
	e.requests++
	e.Bytes += hit.Bytes
	e.First, e.Last = min(e.First, hit.Unix), max(e.Last, hit.Unix)
	e.claim.FromHeader = e.claim.FromHeader && hit.FromHeader
	switch hit.Status / 100 {
	case 4:
		e.ClientErrors++
		if hit.Status == 429 {
			e.Throttled++
		}
	case 5:
		e.ServerErrors++
	}
	if minute, last := uint32(hit.Unix/60), len(e.Minutes)-1; last >= 0 && e.Minutes[last].Minute == minute {
		e.Minutes[last].Count++
	} else {
		e.Minutes = append(e.Minutes, MinuteCount{minute, 1})
	}
	rule := hit.Robot.Rule()
	e.count.Add(hit.Unix, rule.Requests, rule.Window)
	e.countPath(hit.Path)
	e.countsOf(hit.Site)[crawls.OutcomeOf(hit.Status)]++
}

// countPath keeps memory fixed for a crawler that never asks for a path twice.
// Now and then the rarest path gives way, so that a favourite that starts late
// is still found.
func (e *Entry) countPath(path []byte) {
	rarest := 0
	for i := range e.Paths {
		if e.Paths[i].Path == string(path) {
			e.Paths[i].Count++
			return
		}
		if e.Paths[i].Count <= e.Paths[rarest].Count {
			rarest = i
		}
	}
	if len(e.Paths) < maxPaths {
		e.Paths = append(e.Paths, PathCount{string(path), 1})
	} else if e.requests%31 == 0 {
		e.Paths[rarest] = PathCount{string(path), 1}
	}
}

func (r *Report) sort() {
	for _, e := range r.Entries {
		slices.SortStableFunc(e.Paths, func(a, b PathCount) int { return cmp.Compare(b.Count, a.Count) })
	}
	slices.SortFunc(r.Entries, func(a, b *Entry) int {
		if a.requests != b.requests {
			return cmp.Compare(b.requests, a.requests)
		}
		return cmp.Or(a.claim.Addr.Compare(b.claim.Addr), cmp.Compare(a.Robot.Name, b.Robot.Name))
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
