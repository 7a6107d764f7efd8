package notices

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"spoofwall/agent/ledger"
	"spoofwall/agent/record"
)

// digestHour is the local hour at which a digest is due.
const digestHour = 8

// Period says how often a digest is sent.
type Period uint8

// The periods.
const (
	Off Period = iota
	Daily
	Weekly
)

// Names are the periods as the configuration has them.
func (Period) Names() []string { return []string{"off", "daily", "weekly"} }

// after returns the first time that a digest is due after t.
func (p Period) after(t time.Time) time.Time {
	t = t.Local()
	for day := t.Day(); ; day++ {
		due := time.Date(t.Year(), t.Month(), day, digestHour, 0, 0, 0, time.Local)
		if due.After(t) && (p == Daily || due.Weekday() == time.Monday) {
			return due
		}
	}
}

// decision is what the digest takes from a record.
type decision struct {
	event    record.Event
	operator string
}

func decisionOf(e *ledger.Entry) (decision, bool) { return decision{e.Event, e.Operator}, true }

// tally counts the records since the last digest. It is kept in the state.
type tally struct {
	Since  time.Time              `json:"since"`
	Events map[record.Event]int64 `json:"events"`
	// Bans are by the operator that was claimed.
	Bans   map[string]int64 `json:"bans"`
	Missed bool             `json:"missed,omitempty"`
}

func newTally(now time.Time) tally {
	return tally{Since: now, Events: map[record.Event]int64{}, Bans: map[string]int64{}}
}

func (t *tally) count(decisions []decision, missed bool) {
	t.Missed = t.Missed || missed
	for _, d := range decisions {
		t.Events[d.event]++
		if d.event == record.BanEvent && d.operator != "" {
			t.Bans[d.operator]++
		}
	}
}

func (t *tally) digest(period Period, titles map[string]string, inForce int, open []change, crawlers []string) Message {
	number := func(event record.Event) string { return humanize.Comma(t.Events[event]) }
	lines := []string{"Since " + t.Since.Local().Format(timeLayout) + ":",
		fmt.Sprintf("Bans: %s made, %s lifted, %s in force now.", number(record.BanEvent), number(record.UnbanEvent), humanize.Comma(int64(inForce)))}
	var claimed []string
	for _, operator := range slices.Sorted(maps.Keys(t.Bans)) {
		claimed = append(claimed, cmp.Or(titles[operator], operator)+" "+humanize.Comma(t.Bans[operator]))
	}
	if len(claimed) > 0 {
		lines = append(lines, "Bans by the operator claimed: "+strings.Join(claimed, ", ")+".")
	}
	lines = append(lines, fmt.Sprintf("Other decisions: %s allowed, %s spared, %s observed, %s left waiting, %s refused at the gate.",
		number("allow"), number("spare"), number("observe"), number("wait"), number(record.RefuseEvent)))
	if t.Missed {
		lines = append(lines, "Some records came too fast to be counted; spoofwall history has them all.")
	}
	lines = append(lines, "", fmt.Sprintf("Open warnings: %d.", len(open)))
	for _, c := range open[:min(len(open), maxListed)] {
		lines = append(lines, fmt.Sprintf("Since %s: %s: %s", c.Began.Local().Format(timeLayout), c.Name, c.Detail))
	}
	if len(crawlers) > 0 {
		lines = append(append(lines, ""), crawlers...)
	}
	return Message{title(period.Names()[period] + " digest"), lines}
}

// maxListed is how many open warnings a digest spells out.
const maxListed = 20
