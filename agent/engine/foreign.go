package engine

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
func (e *Engine) Receive(records []record.Record, _ time.Duration) (refused int, err error) {
	e.lock()
	defer e.unlock()
	if err := e.ctx.Err(); err != nil {
		return 0, err
	}
	for i := range records {
		r := &records[i]
		old := e.state.Ban(r.Target())
		if r.Time.UnixMilli() <= old.Since {
			continue
		}
		if r.Event == record.UnbanEvent {
			e.receiveUnban(r, old)
			continue
		}
		failure := e.receiveBan(r, old)
		if guarded, ok := errors.AsType[GuardedError](failure); ok {
			refused++
			e.noticeOnce(record.Spare, "another server's "+guarded.Guard.Reason, "refused another server's ban", "origin", r.Origin, "because", failure)
		} else if failure != nil {
			err = failure
		}
	}
	return refused, err
}

// MaxBan is the longest that another server's ban lasts here.
func (e *Engine) MaxBan() time.Duration { return e.Config().Fleet.MaxBan }

// receiveBan lets a later ban replace an earlier one even if it ends sooner, or
// the outcome would depend on which arrived first. Only a ban that this server
// made is never cut short by it.
func (e *Engine) receiveBan(r *record.Record, old state.Ban) error {
	start := time.UnixMilli(min(r.Time.UnixMilli(), e.now.UnixMilli()))
	if limit := start.Add(e.MaxBan()); r.Until.After(limit) {
		r.Until = limit.UTC()
	}
	if !old.Active(e.now) && !r.Until.After(e.now) || old.Active(e.now) && old.Flags&state.Foreign == 0 && old.Until >= r.Until.UnixMilli() {
		return nil
	}
	r.Strike = max(r.Strike, e.strikes(r.Target()))
	return e.ban(r)
}

// receiveUnban obeys an admin anywhere. A server's own second thoughts, which
// may rest on its own allow list, end only the ban that it made.
func (e *Engine) receiveUnban(r *record.Record, old state.Ban) {
	switch {
	case !old.Active(e.now):
		// The ban that it ends may yet arrive.
		if e.state.Len() < maxForeign && e.now.Sub(r.Time) < e.MaxBan() && (old.Since == 0 || r.Reason == record.Manual) {
			r.Strike = e.strikes(r.Target())
			e.enter(r, record.AppendJSON(nil, r))
		}
	case r.Reason == record.Manual || e.record(r.Target()).Origin == r.Origin:
		r.Strike = max(e.strikes(r.Target())-1, 0)
		line, _ := e.write(r)
		e.enter(r, line)
	}
}

// Own calls fn, oldest first, with the record of each ban in force and each
// remembered unban that this server decided. How long the others keep a ban is
// their choice, so an unban matters whatever this server's own limit is.
func (e *Engine) Own(fn func(line []byte) error) error {
	return records(e.state, engineLock{e}, func(ban state.Ban) bool {
		return ban.Flags&state.Foreign == 0 && (ban.Flags&state.Lifted != 0 || ban.Active(e.now))
	}, fn)
}
