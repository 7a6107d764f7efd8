package console

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"spoofwall/agent/health"
	"spoofwall/agent/ledger"
	"spoofwall/agent/record"
	"spoofwall/rules/syntax"
)

// Notice is the log level of a ban: above the routine, and no warning.
const Notice = slog.LevelInfo + 2

var behind = health.Warning{Name: "output not read", Minor: true,
	Detail: "messages or --json records were left out, because nothing read them in time; the ban log has every record",
	Remedy: "have a program read spoofwall's output, or send it to a file"}

// Announcer logs each ban and unban, and the first claim of each kind that ends otherwise.
type Announcer struct {
	Entries *ledger.Feed[*ledger.Entry]
	Log     *slog.Logger
	Board   *health.Board
	// Records, if set, gets a copy of the ban log's lines.
	Records *Writer
	// Messages, if set, is where Log writes.
	Messages *Writer

	told map[kind]bool
}

type kind struct {
	decision record.Decision
	reason   record.Reason
}

// Run works until ctx ends, and then announces what is left.
func (a *Announcer) Run(ctx context.Context) {
	a.told = map[kind]bool{}
	// The last round begins after the end, so that it takes what came during the one before.
	for last := false; !last; {
		select {
		case <-ctx.Done():
			last = true
		case <-a.Entries.Ready():
		}
		entries, missed := a.Entries.Take()
		for _, entry := range entries {
			a.announce(&entry.Record)
			if a.Records != nil {
				_, _ = a.Records.Write(entry.Line) // It never fails.
			}
		}
		for _, w := range []*Writer{a.Records, a.Messages} {
			missed = w != nil && w.TakeDropped() > 0 || missed
		}
		if missed {
			a.Board.RaiseFor(10*time.Minute, behind)
		}
	}
}

func (a *Announcer) announce(r *record.Record) {
	reason := cmp.Or(r.Held, r.Reason)
	why := record.Explain(reason)
	var attrs []slog.Attr
	for _, attr := range [][2]string{{"robot", r.Robot}, {"site", r.Site}, {"reason", string(r.Reason)}, {"detail", r.Detail}, {"origin", r.Origin}} {
		if attr[1] != "" {
			attrs = append(attrs, slog.String(attr[0], attr[1]))
		}
	}
	say := func(level slog.Level, message string) { a.Log.LogAttrs(context.Background(), level, message, attrs...) }
	switch {
	case r.Event == record.BanEvent:
		say(Notice, "banned "+r.Subject()+" for "+syntax.FormatDuration(r.Until.Sub(r.Time))+": "+why.Text)
	case r.Event == record.UnbanEvent:
		say(Notice, "unbanned "+r.Subject()+": "+why.Text)
	case r.Event == record.RefuseEvent:
		say(slog.LevelInfo, "refused "+r.Subject()+" at the gate: "+why.Text)
	case r.Held == record.DryRun:
		say(Notice, "would ban "+r.Subject()+": "+record.Explain(r.Reason).Text)
	case r.Decision != record.Allow && !a.told[kind{r.Decision, reason}]:
		a.told[kind{r.Decision, reason}] = true
		if why.Remedy != "" {
			attrs = append(attrs, slog.String("remedy", why.Remedy))
		}
		say(slog.LevelInfo, fmt.Sprintf("not banning %s (%s): %s", r.IP, r.Decision, why.Text))
	}
}
