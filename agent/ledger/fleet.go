package ledger

import (
	"errors"
	"time"

	"spoofwall/agent/ledger/state"
	"spoofwall/agent/record"
)

// MaxSkew is how far another server's clock may be ahead of this one's.
const MaxSkew = 5 * time.Minute

// Receive takes in other servers' bans and unbans, each with its Origin set.
// For each target the latest word wins, so they may come twice or out of order.
// It returns how many bans a guard refused. A ban that cannot be made now holds
// up no unban, but after an error all should be offered again later.
func (l *Ledger) Receive(records []record.Record, maxBan time.Duration) (refused int, err error) {
	for i := range records {
		failure := l.receive(&records[i], maxBan)
		if guarded, ok := errors.AsType[GuardedError](failure); ok {
			refused++
			if _, told := l.refusals.LoadOrStore(guarded.Guard.Reason, true); !told {
				l.opts.Log.Info("refused another server's ban", "origin", records[i].Origin, "because", failure)
			}
		} else if failure != nil {
			err = failure
		}
	}
	return refused, err
}

func (l *Ledger) receive(r *record.Record, maxBan time.Duration) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, old := l.readClock(), l.state.Ban(r.Target())
	switch {
	case l.closed:
		return errClosed
	case r.Time.UnixMilli() <= old.Since:
		return nil
	case r.Event == record.UnbanEvent:
		l.receiveUnban(r, old, maxBan, now)
		return nil
	}
	return l.receiveBan(r, old, maxBan, now)
}

// receiveBan lets a later ban replace an earlier one even if it ends sooner, or
// the outcome would depend on which arrived first. Only a ban that this server
// made is never cut short by it.
func (l *Ledger) receiveBan(r *record.Record, old state.Ban, maxBan time.Duration, now time.Time) error {
	start := time.UnixMilli(min(r.Time.UnixMilli(), now.UnixMilli()))
	if limit := start.Add(maxBan); r.Until.After(limit) {
		r.Until = limit.UTC()
	}
	bothOver := !old.Active(now) && !r.Until.After(now)
	oursOutlasts := old.Active(now) && old.Flags&state.Foreign == 0 && old.Until >= r.Until.UnixMilli()
	if bothOver || oursOutlasts {
		return nil
	}
	r.Strike = max(r.Strike, l.strikes(r.Target(), now))
	return l.begin(r, now)
}

// receiveUnban obeys an admin anywhere. A server's own second thoughts, which
// may rest on its own allow list, end only the ban that it made.
func (l *Ledger) receiveUnban(r *record.Record, old state.Ban, maxBan time.Duration, now time.Time) {
	switch {
	case !old.Active(now):
		// The ban that it ends may yet arrive.
		if l.state.Len() < maxForeign && now.Sub(r.Time) < maxBan && (old.Since == 0 || r.Reason == record.Manual) {
			r.Strike = l.strikes(r.Target(), now)
			l.enter(newEntry(r))
		}
	case r.Reason == record.Manual || l.record(r.Target()).Origin == r.Origin:
		_ = l.end(r, now) // The stream has it for the next start.
	}
}

// LocalRecords calls fn, oldest first, with the record of each ban in force and each
// remembered unban that this server decided. How long the others keep a ban is
// their choice, so an unban matters whatever this server's own limit is.
func (l *Ledger) LocalRecords(fn func(line []byte) error) error {
	now, _ := l.Now()
	return lines(l.state, &l.mu, func(ban state.Ban) bool {
		return ban.Flags&state.Foreign == 0 && (ban.Flags&state.Lifted != 0 || ban.Active(now))
	}, fn)
}
