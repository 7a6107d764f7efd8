package ledger

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"spoofwall/agent/record"
)

// Lift ends a ban and takes its strike back. The record is the ban's, with the
// reason and decision that end it. A full disk never holds this up.
func (l *Ledger) Lift(ban Ban, r record.Record) (lifted bool) {
	lifted, _ = l.lift(ban, r) // The next start would lift it again, for the same cause.
	return lifted
}

// lift's error means that neither file has the unban.
func (l *Ledger) lift(ban Ban, r record.Record) (lifted bool, unsaved error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.readClock()
	if !l.holds(ban, now) {
		return false, nil
	}
	r.Event, r.Time, r.Until = record.UnbanEvent, l.nextTime(ban.Target, now), time.Time{}
	return true, l.end(&r, now)
}

func (l *Ledger) end(r *record.Record, now time.Time) (unsaved error) {
	r.Strike = max(l.strikes(r.Target(), now)-1, 0)
	entry := newEntry(r)
	logErr := l.write(entry)
	l.enter(entry)
	stateErr := l.flush()
	l.publish(entry)
	if stateErr == nil {
		return nil
	}
	return logErr
}

// Because gives the record of a ban the cause of its end.
func Because(r record.Record, decision record.Decision, reason record.Reason, detail string) record.Record {
	r.Decision, r.Finding, r.Reason, r.Detail = decision, r.Reason, reason, detail
	return r
}

// Unban lifts, for the admin, the bans that overlap a target, or with all every
// ban. It returns their targets, even with an error.
func (l *Ledger) Unban(target netip.Prefix, all bool) (targets []netip.Prefix, err error) {
	bans := l.Bans()
	if !all && target.IsSingleIP() {
		bans = slices.Values(l.Covering(target.Addr()))
	}
	for ban := range bans {
		if !all && !ban.Target.Overlaps(target) {
			continue
		}
		r := Because(l.Record(ban), record.Spare, record.Manual, "")
		r.Origin = "" // This server's admin decides it, for all.
		lifted, unsaved := l.lift(ban, r)
		if lifted {
			targets = append(targets, ban.Target)
		}
		if unsaved != nil {
			err = fmt.Errorf("lifted for now, but not saved (%w): free some disk space before spoofwall next starts, or the ban comes back", unsaved)
		}
	}
	return targets, err
}
