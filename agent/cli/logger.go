package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/journal"

	"spoofwall/agent/output/console"
	"spoofwall/agent/review/report"
)

// lineHandler writes one readable line per message. Under systemd the line
// starts with its priority, and the journal adds the time.
type lineHandler struct {
	mu      *sync.Mutex
	w       io.Writer
	journal bool
	attrs   []slog.Attr
}

// newLogger writes to w, which leads to stderr.
func newLogger(w, stderr io.Writer) *slog.Logger {
	toJournal, _ := journal.StderrIsJournalStream()
	return slog.New(&lineHandler{mu: new(sync.Mutex), w: w, journal: toJournal && stderr == io.Writer(os.Stderr)})
}

func (h *lineHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo
}

func (h *lineHandler) WithGroup(string) slog.Handler { return h }

func (h *lineHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	with := *h
	with.attrs = slices.Concat(h.attrs, attrs)
	return &with
}

func (h *lineHandler) Handle(_ context.Context, r slog.Record) error {
	priority, label := journal.PriInfo, ""
	switch {
	case r.Level >= slog.LevelError:
		priority, label = journal.PriErr, "error: "
	case r.Level >= slog.LevelWarn:
		priority, label = journal.PriWarning, "warning: "
	case r.Level >= console.Notice:
		priority = journal.PriNotice
	}
	line := make([]byte, 0, 256)
	if h.journal {
		line = fmt.Appendf(line, "<%d>", priority)
	} else {
		line = append(r.Time.AppendFormat(line, time.DateTime+" "), label...)
	}
	line = append(line, report.Safe(r.Message)...)
	r.AddAttrs(h.attrs...)
	for attr := range r.Attrs {
		value := attr.Value.String()
		if strings.ContainsAny(value, ` "`) && value[0] != '[' {
			value = strconv.Quote(value)
		}
		line = fmt.Appendf(line, " %s=%s", attr.Key, report.Safe(value))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	_, err := h.w.Write(append(line, '\n'))
	return err
}
