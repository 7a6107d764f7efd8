// Package intake takes the lines of followed logs through the parser and the
// sifter to whoever decides claims. It keeps each log's figures, and warns of a
// log that cannot do its job.
package intake

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"spoofwall/agent/health"
	"spoofwall/agent/input/accesslog"
	"spoofwall/agent/input/follow"
	"spoofwall/agent/input/follow/access"
	"spoofwall/agent/input/sift"
	"spoofwall/agent/record"
)

// Receiver gets what the logs hold. It must be safe for concurrent use.
type Receiver interface {
	// Sifting returns the settings that are in force.
	Sifting() *sift.Settings
	// Learn takes in who reaches each site, from old lines and new.
	Learn(*record.Batch)
	// Observe takes in new claims. After an error, the log is read no further.
	Observe([]record.Hit) (tooOld int, err error)
	// FlawedLog returns what MarkFlawedLog was last told of a log.
	FlawedLog(log string) record.FlawedLog
	// MarkFlawedLog notes that clients can forge addresses in a log.
	MarkFlawedLog(log string, flawed record.FlawedLog)
}

// File is one file or stream of a log.
type File struct {
	// Log is the name that all the log's rotations share.
	Log    string
	Format *accesslog.Format
	// Tag changes when the log is given another format.
	Tag       string
	Sites     []string
	Restoring sift.Restoring
	// Older is true for a rotated copy, which says nothing of how the log is written now.
	Older bool
}

// Figures count the new lines of one log, through all its rotations.
type Figures struct {
	Format                          string
	Lines, Unparsed, Claims, TooOld int64
}

// Logs are the followed logs. It is safe for concurrent use.
type Logs struct {
	logger *slog.Logger

	mu     sync.Mutex // also guards each logState
	byName map[string]*logState
}

type logState struct {
	Figures
	tag    string // of the format that recent speaks of
	recent sift.Recent
	hint   string // on how to log the User-Agent
	flaw   record.Flaw
	late   time.Time // when its claims last all came too old
	listed time.Time // when it was last among the followed logs
}

// New returns Logs that know none yet.
func New(logger *slog.Logger) *Logs { return &Logs{logger: logger, byName: map[string]*logState{}} }

// Open returns the Sink for a file.
func (l *Logs) Open(to Receiver, file File) follow.Sink {
	flaw := to.FlawedLog(file.Log).Under(file.Tag)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byName[file.Log] == nil {
		l.byName[file.Log] = &logState{listed: time.Now()}
	}
	log := l.byName[file.Log]
	if log.tag != file.Tag {
		log.tag, log.recent = file.Tag, sift.Recent{}
	}
	log.flaw = flaw
	source := sift.NewSource(file.Log, file.Sites)
	source.Restoring = file.Restoring
	return &sink{file: file, to: to, logs: l, log: log,
		sifting: &sift.Log{Source: source, Parser: file.Format.NewParser()}}
}

// Figures returns those of a log.
func (l *Logs) Figures(name string) Figures {
	l.mu.Lock()
	defer l.mu.Unlock()
	if log := l.byName[name]; log != nil {
		return log.Figures
	}
	return Figures{}
}

// Warnings judges the logs that are followed now, and forgets those that have
// not been for an hour. A doubted log has a warning already, if it can be read.
func (l *Logs) Warnings(followed []follow.Status, doubted func(log string) bool) (warnings []health.Warning) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.ContainsFunc(followed, func(status follow.Status) bool { return status.Err == nil }) {
		warnings = append(warnings, health.Warning{Name: "no logs", Detail: "no access log is being read",
			Remedy: "name the access logs under logs in the configuration"})
	}
	for _, status := range followed {
		log := cmp.Or(l.byName[status.Name], new(logState))
		log.listed = time.Now()
		var w *health.Warning
		if status.Err != nil {
			w = notReadable(status)
		} else if !doubted(status.Name) {
			w = log.warning(status)
		}
		if w != nil {
			w.Subject, w.Detail = status.Name, fmt.Sprintf("%s: %s", status.Name, w.Detail)
			warnings = append(warnings, *w)
		}
	}
	maps.DeleteFunc(l.byName, func(_ string, log *logState) bool { return time.Since(log.listed) > time.Hour })
	return warnings
}

func notReadable(status follow.Status) *health.Warning {
	const name, retried = "log not readable", "; it is tried again all the time"
	if closed, ok := errors.AsType[*access.Closed](status.Err); ok {
		return &health.Warning{Name: name, Detail: closed.Cause(), Remedy: `run "sudo spoofwall setup", or by hand: ` + closed.Advice() + retried}
	}
	return &health.Warning{Name: name, Detail: status.Cause(), Minor: !errors.Is(status.Err, fs.ErrPermission),
		Remedy: "check the path, and that the user spoofwall may read it" + retried}
}

func (log *logState) warning(status follow.Status) *health.Warning {
	misreading := log.recent.Misreading(log.hint)
	switch {
	case log.flaw != record.NoFlaw:
		name, meaning := log.flaw.Describe()
		return &health.Warning{Name: name, Detail: "it bans nobody, since " + meaning.Text, Remedy: meaning.Remedy}
	case misreading != nil:
		return &health.Warning{Name: "log not understood", Detail: misreading.Detail, Remedy: misreading.Remedy}
	case time.Since(log.late) < time.Minute && status.Lag == 0:
		return &health.Warning{Name: "log lines too old", Minor: true,
			Detail: "its latest claims were over an hour old, and ban nobody",
			Remedy: "if they are new, check the time zone of the log and of this host"}
	}
	return nil
}
