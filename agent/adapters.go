package agent

import "sync"

// Outbox holds the records that wait for the fleet.
type Outbox struct {
	ready  chan struct{}
	mu     sync.Mutex
	lines  [][]byte
	missed bool
}

// NewOutbox returns an empty Outbox.
func NewOutbox() *Outbox { return &Outbox{ready: make(chan struct{}, 1)} }

// Publish queues a record. It never blocks.
func (o *Outbox) Publish(line []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.lines) < 20_000 {
		o.lines = append(o.lines, line)
	} else {
		o.missed = true
	}
	select {
	case o.ready <- struct{}{}:
	default:
	}
}

// Ready signals once for any number of records.
func (o *Outbox) Ready() <-chan struct{} { return o.ready }

// Take empties the Outbox.
func (o *Outbox) Take() (lines [][]byte, missed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	lines, missed = o.lines, o.missed
	o.lines, o.missed = nil, false
	return lines, missed
}
