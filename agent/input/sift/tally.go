package sift

import (
	"cmp"
	"errors"
	"fmt"

	"spoofwall/agent/input/accesslog"
)

// Tally counts what became of a log's lines.
type Tally struct {
	Lines    int64 // all of them
	Requests int64
	Agents   int64 // requests that had a User-Agent
	Unparsed int64
	// Oldest and Newest are the Unix times of the first and last request.
	Oldest, Newest int64
	// Sample is one unparsed line, and Cause why.
	Sample string
	Cause  error
}

func (t *Tally) addRequest(r *accesslog.Request) {
	t.Requests++
	if len(r.UserAgent) > 0 {
		t.Agents++
	}
	t.Oldest, t.Newest = cmp.Or(t.Oldest, r.Unix), max(t.Newest, r.Unix)
}

// addUnread counts a line that gave an error, unless it is no request at all.
func (t *Tally) addUnread(line []byte, err error) {
	if errors.Is(err, accesslog.ErrNotRequest) {
		return
	}
	t.Unparsed++
	if t.Cause == nil {
		t.Sample, t.Cause = string(line[:min(len(line), maxSample)]), err
	}
}

// Add counts another tally in. The earlier sample is kept.
func (t *Tally) Add(other Tally) {
	t.Lines += other.Lines
	t.Requests += other.Requests
	t.Agents += other.Agents
	t.Unparsed += other.Unparsed
	if other.Oldest != 0 && (t.Oldest == 0 || other.Oldest < t.Oldest) {
		t.Oldest = other.Oldest
	}
	t.Newest = max(t.Newest, other.Newest)
	if t.Cause == nil {
		t.Sample, t.Cause = other.Sample, other.Cause
	}
}

// Misreading is why a log is not understood, so that claims in it go unseen.
type Misreading struct{ Detail, Remedy string }

func (m *Misreading) Error() string { return m.Detail + "; " + m.Remedy }

// Misreading returns nil if the lines are understood: most of them parse, and
// some request has a User-Agent. The hint is the parser's on how to log one.
func (t *Tally) Misreading(hint string) *Misreading {
	switch {
	case t.Unparsed > t.Requests:
		return &Misreading{fmt.Sprintf("%v; sample: %s", t.Cause, t.Sample), `run "spoofwall explain" on it, and set its format under logs`}
	case t.Requests > 0 && t.Agents == 0:
		return &Misreading{"no request has a User-Agent, so no claim can be seen", cmp.Or(hint, "add it to the server's log format")}
	}
	return nil
}

const (
	// recentLines is about how many lines of a live log are looked back on.
	recentLines = 20
	// strayLines is how many unparsed lines say nothing yet about a live log.
	strayLines = 2
)

// Recent is how a live log reads now. The zero value has seen no line.
type Recent struct {
	requests, agents int64 // since the start
	lines, unparsed  int64 // of late
	cause            error
	sample           string
}

// Add counts a block in. What came before it weighs as recentLines at most.
func (r *Recent) Add(t Tally) {
	r.requests += t.Requests
	r.agents += t.Agents
	if r.lines > recentLines {
		r.lines, r.unparsed = recentLines, r.unparsed*recentLines/r.lines
	}
	r.lines += t.Requests + t.Unparsed
	r.unparsed += t.Unparsed
	if t.Cause != nil {
		r.cause, r.sample = t.Cause, t.Sample
	}
}

// Misreading is Tally.Misreading, once there have been enough lines to tell.
func (r *Recent) Misreading(hint string) *Misreading {
	t := Tally{Requests: r.lines - r.unparsed, Agents: r.agents, Cause: r.cause, Sample: r.sample}
	if r.unparsed > strayLines {
		t.Unparsed = r.unparsed
	}
	if r.requests < recentLines {
		t.Agents = t.Requests // The first few may all be from health checks.
	}
	return t.Misreading(hint)
}
