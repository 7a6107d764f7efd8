package notices

import (
	"encoding/json"
	"slices"
	"time"

	"spoofwall/agent/health"
)

const (
	// gather is how long a change waits for others to share its message.
	gather = 10 * time.Second
	// pause is the least time between two messages to one receiver.
	pause = 15 * time.Second
	// A failed delivery is tried again after firstRetry, then twice as late each time.
	firstRetry, lastRetry = 5 * time.Second, 5 * time.Minute
	// tellOthersAfter is the number of failures at which the other receivers hear of them.
	tellOthersAfter = 3

	// The bytes that one receiver can be owed, beyond which the oldest goes. Together
	// they must stay below the 256 KiB that an entry of the state can have.
	changesRoom, digestsRoom = 150_000, 50_000
)

const undelivered = "notices not delivered"

// owed is what a receiver has yet to get. It is kept in the state.
type owed struct {
	Changes []change  `json:"changes,omitempty"`
	Lost    int       `json:"lost,omitempty"`
	Digests []Message `json:"digests,omitempty"`
}

// mailbox is one receiver's queue. Only the Notifier's goroutine touches it.
type mailbox struct {
	Receiver
	owed

	notBefore time.Time
	failures  int
	onItsWay  *portion // nil between deliveries
}

// portion is how much of the head of the queue one message holds.
type portion struct{ changes, lost, digests int }

// add queues changes. A receiver is not told of its own failure, which is over when it could hear.
func (m *mailbox) add(changes []change, now time.Time) {
	for _, c := range changes {
		if c.Name == undelivered && c.Subject == m.String() {
			continue
		}
		if len(m.Changes) == 0 && m.notBefore.Before(now.Add(gather)) {
			m.notBefore = now.Add(gather)
		}
		m.Changes = append(m.Changes, c)
	}
	m.trim()
}

// trim keeps the queue within its bounds. What goes may be part of the message on its way.
func (m *mailbox) trim() {
	changes, digests := overflow(m.Changes, changesRoom), overflow(m.Digests, digestsRoom)
	m.Changes, m.Digests = slices.Delete(m.Changes, 0, changes), slices.Delete(m.Digests, 0, digests)
	m.Lost += changes
	if p := m.onItsWay; p != nil {
		p.lost += min(changes, p.changes)
		p.changes, p.digests = max(0, p.changes-changes), max(0, p.digests-digests)
	}
}

// overflow returns how many of the first items must go for the rest to fit in so many bytes.
func overflow[T any](items []T, room int) int {
	for i, item := range slices.Backward(items) {
		encoded, _ := json.Marshal(item) // Strings and times cannot fail.
		room -= len(encoded) + 1
		if room < 0 {
			return i + 1
		}
	}
	return 0
}

// take returns the message that is due, if one is, which is then on its way.
func (m *mailbox) take(now time.Time) (Message, bool) {
	switch {
	case m.onItsWay != nil || now.Before(m.notBefore):
	case len(m.Changes) > 0:
		m.onItsWay = &portion{changes: len(m.Changes), lost: m.Lost}
		return aboutChanges(m.Changes, m.Lost), true
	case len(m.Digests) > 0:
		m.onItsWay = &portion{digests: 1}
		return m.Digests[0], true
	}
	return Message{}, false
}

// finish takes the outcome of a delivery.
func (m *mailbox) finish(err error, now time.Time) {
	sent := m.onItsWay
	m.onItsWay = nil
	if err != nil {
		m.notBefore = now.Add(min(firstRetry<<min(m.failures, 10), lastRetry))
		m.failures++
		return
	}
	m.owed = owed{slices.Clone(m.Changes[sent.changes:]), m.Lost - sent.lost, slices.Clone(m.Digests[sent.digests:])}
	m.failures, m.notBefore = 0, now.Add(pause)
}

// warning is minor, because the server is still protected.
func (m *mailbox) warning(err error) health.Warning {
	return health.Warning{Name: undelivered, Subject: m.String(), Minor: true, Notify: m.failures >= tellOthersAfter,
		Detail: m.String() + ": " + err.Error() + "; its messages are kept, and tried again",
		Remedy: `check the receiver and its URL, then run "spoofwall notify test"`}
}
