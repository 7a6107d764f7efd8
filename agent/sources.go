package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"spoofwall/agent/config"
	"spoofwall/agent/health"
	"spoofwall/agent/input/follow"
	"spoofwall/agent/input/sift"
	"spoofwall/agent/input/webserver"
	"spoofwall/agent/serve/control"
)

// recentLines is about how many lines the "log not understood" warning looks back.
const recentLines = 20

// sources feeds each followed log to the engine, and keeps count.
type sources struct {
	log     *slog.Logger
	engine  *Pipeline
	sifters sync.Pool

	plan   atomic.Pointer[config.Plan]
	edits  *webserver.Edits
	looked time.Time // when the web servers were last asked; Daemon.updating guards it

	mu     sync.Mutex
	doubts map[string]*config.Doubt // by name, under the present plan
	byName map[string]*source
}

// source is the figures of one log, through all its rotations.
type source struct {
	control.Source
	requests, agents int64
	recent, failed   int64
	cause            error
	sample, hint     string
	fromHeader       atomic.Bool // its lines have shown a header in the address field
	late             time.Time   // when a claim last came too old
	listed           time.Time   // when it was last among the followed logs
}

func newSources(log *slog.Logger) *sources {
	return &sources{log: log, sifters: sync.Pool{New: func() any { return new(sift.Sifter) }},
		edits: webserver.NewEdits(), looked: time.Now(), doubts: map[string]*config.Doubt{}, byName: map[string]*source{}}
}

// checkNamedLogs catches a mistyped path on the command line. A log that is
// missing from an existing directory may well be about to appear.
func checkNamedLogs(paths []string) error {
	for _, path := range paths {
		if _, err := os.Stat(filepath.Dir(path)); !errors.Is(err, fs.ErrNotExist) || strings.ContainsAny(path, "*?[") {
			return nil
		}
	}
	if len(paths) == 0 {
		return nil
	}
	return fmt.Errorf("cannot read %s: there is no such directory; check the path", paths[0])
}

// maxDescribed keeps a host with hundreds of sites from listing them all in one message.
const maxDescribed = 20

func (s *sources) describe() []string {
	var names []string
	for _, log := range s.plan.Load().Logs {
		names = append(names, cmp.Or(log.Path, "journal:"+log.Journal))
	}
	if len(names) > maxDescribed {
		names = append(names[:maxDescribed], fmt.Sprintf("(%d more)", len(names)-maxDescribed))
	}
	return names
}

func (s *sources) open(name string, src follow.Source) follow.Sink {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byName[name] == nil {
		s.byName[name] = &source{Source: control.Source{Name: name}, listed: time.Now()}
	}
	plan, older := s.plan.Load(), src.Older != ""
	log := plan.Log(name, src)
	sink := newSink(s, s.byName[name], log, older)
	if before, stillOld := plan.Survey.BeforeReload(log); stillOld != nil {
		return &reloadSink{newSink(s, s.byName[name], before, older), sink, stillOld}
	}
	return sink
}

// figures describes the logs that are followed now.
func (s *sources) figures(statuses []follow.Status) []control.Source {
	s.mu.Lock()
	defer s.mu.Unlock()
	figures := []control.Source{}
	for _, status := range s.plan.Load().Wanted(statuses) {
		f := control.Source{Name: status.Name}
		if src := s.byName[status.Name]; src != nil {
			f = src.Source
		}
		if f.Lag = status.Lag; status.Err != nil {
			f.Error = status.Err.Error()
		}
		figures = append(figures, f)
	}
	return figures
}

// warnings also forgets the logs that are followed no more.
func (s *sources) warnings(statuses []follow.Status) []health.Warning {
	s.mu.Lock()
	defer s.mu.Unlock()
	statuses = s.plan.Load().Wanted(statuses)
	warnings := s.serverWarnings(statuses)
	warn := func(minor bool, name, remedy, format string, args ...any) {
		warnings = append(warnings, health.Warning{Name: name, Detail: fmt.Sprintf(format, args...), Remedy: remedy, Minor: minor})
	}
	if !slices.ContainsFunc(statuses, func(st follow.Status) bool { return st.Err == nil }) {
		warn(false, "no logs", "name the access logs under logs in the configuration", "no access log is being read")
	}
	for _, status := range statuses {
		src := cmp.Or(s.byName[status.Name], new(source))
		src.listed = time.Now()
		switch {
		case status.Err != nil:
			warn(!errors.Is(status.Err, fs.ErrPermission), "log not readable",
				"check the path, and that the user spoofwall may read it; it is tried again all the time", "%s: %s", status.Name, status.Cause())
		case s.doubt(status.Name) != nil: // It has its warning.
		case src.fromHeader.Load():
			warn(false, "address from a header", "log the connection's peer in the first field, then set the log's format under logs",
				"%s: its address field holds a request header, which anyone can forge, so it bans nobody", src.Name)
		case src.failed >= 3 && src.failed*2 > src.recent:
			warn(false, "log not understood", `run "spoofwall explain" on it, and set its format under logs`,
				"%s: %v; sample: %s", src.Name, src.cause, src.sample)
		case src.requests >= recentLines && src.agents == 0:
			warn(false, "log not understood", src.hint, "%s: no request has a User-Agent, so no claim can be seen", src.Name)
		case time.Since(src.late) < time.Minute && status.Lag == 0:
			warn(true, "log lines too old", "if they are new, check the time zone of the log and of this host",
				"%s: its latest claims were over an hour old, and ban nobody", src.Name)
		}
	}
	maps.DeleteFunc(s.byName, func(_ string, src *source) bool { return time.Since(src.listed) > time.Hour })
	return warnings
}
