// Package haproxymap keeps a map in a running HAProxy in step with the ledger,
// through its runtime API and with no reload.
//
// Nothing in the map needs the daemon in order to end. An entry's value is the
// second at which its ban ends, and one more entry, the lease, has the second
// until which the whole map holds. HAProxy's rule compares both with its clock.
// Renewing the lease also finds a restart or a reload, which empties the map.
package haproxymap

import (
	"context"
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"spoofwall/agent/health"
)

const (
	// DefaultFile is the name by which HAProxy knows the map. The file stays empty.
	DefaultFile = "/etc/haproxy/spoofwall.map"
	// MaxEntries is how many bans the map holds. Others get room as these end.
	MaxEntries = 100_000
	// LeaseKey is the lease's entry, in the block for discarded traffic, where no client is.
	LeaseKey = "100::1"
	// Lease is the longest that the map holds after the daemon is killed or hangs.
	Lease = 3 * time.Second

	beat = 500 * time.Millisecond
	// longestBackoff is the most that passes between two attempts to fill the map.
	longestBackoff = 4 * time.Second
	// editsAtOnce bounds the entries that are changed or deleted one by one, since
	// HAProxy reads the whole map for each. For more, the map is replaced.
	editsAtOnce = 50
	// linesAtOnce keeps a command within 8 kB, half of HAProxy's usual buffer.
	linesAtOnce = 128
	// lastWait is how long a stop waits for HAProxy.
	lastWait = 250 * time.Millisecond
)

var (
	notUpdated = health.Warning{Name: "HAProxy's map not updated",
		Remedy: `start HAProxy with the lines of "spoofwall setup", which give it the map and a socket that spoofwall may use`}
	tooMany = health.Warning{Name: "HAProxy's map is full", Minor: true, Remedy: "shorten ban_times",
		Detail: fmt.Sprintf("only %d bans have an entry; the gate still refuses the others' claims", MaxEntries)}
)

// Bans are what the map should hold, each with the time it has left.
type Bans interface {
	InForce() iter.Seq2[netip.Prefix, time.Duration]
	Left(netip.Prefix) time.Duration
}

// Changes name the targets that were banned or lifted. Take also reports
// whether some were missed.
type Changes interface {
	Ready() <-chan struct{}
	Take() ([]netip.Prefix, bool)
}

// Mirror makes the map a copy of the bans. Only Run waits for HAProxy.
type Mirror struct {
	socket  socket
	file    string
	bans    Bans
	changes Changes
	board   *health.Board

	ends    map[netip.Prefix]int64 // the map's entries, in Unix seconds
	lacking bool                   // some ban found no room
}

// New returns a Mirror for the map that the HAProxy at an address has loaded from a file.
func New(address, file string, bans Bans, changes Changes, board *health.Board) *Mirror {
	return &Mirror{socket: socket(address), file: file, bans: bans, changes: changes, board: board}
}

// Run works until ctx ends, and then empties the map.
func (m *Mirror) Run(ctx context.Context) {
	beats, backoff := time.Tick(beat), beat
	for ctx.Err() == nil {
		err := m.refill(ctx)
		m.board.Report(notUpdated, err)
		if err == nil {
			backoff = beat
			m.follow(ctx, beats)
			continue
		}
		select {
		case <-ctx.Done():
		case <-time.After(backoff):
		}
		backoff = min(2*backoff, longestBackoff)
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWait)
	defer cancel()
	_ = m.socket.do(last, "clear map "+m.file) // If this fails, the lease runs out.
}

// follow returns when the map has to be filled again. That mends any failure,
// or else reports it.
func (m *Mirror) follow(ctx context.Context, beats <-chan time.Time) {
	for inStep := true; inStep; {
		select {
		case <-ctx.Done():
			return
		case <-m.changes.Ready():
			targets, missed := m.changes.Take()
			inStep = !missed && m.update(ctx, targets)
		case <-beats:
			inStep = m.renew(ctx) && m.sweep(ctx)
		}
	}
}

func (m *Mirror) renew(ctx context.Context) (inStep bool) {
	return m.socket.do(ctx, "set map "+m.file+" "+leaseEntry()) == nil
}

func leaseEntry() string { return fmt.Sprint(LeaseKey, " ", endIn(Lease)) }

// endIn rounds down, so that an entry ends early and never late.
func endIn(left time.Duration) int64 { return time.Now().Add(left).Unix() }

// update brings some targets in line with the ledger.
func (m *Mirror) update(ctx context.Context, targets []netip.Prefix) (inStep bool) {
	var edits, added []string
	slices.SortFunc(targets, netip.Prefix.Compare)
	for _, target := range slices.Compact(targets) {
		left := m.bans.Left(target)
		before, held := m.ends[target]
		end := endIn(left)
		switch {
		case left <= 0 && held:
			delete(m.ends, target)
			edits = append(edits, fmt.Sprintf("del map %s %s", m.file, target))
		case left <= 0 || end == before:
		case held:
			m.ends[target] = end
			edits = append(edits, fmt.Sprintf("set map %s %s %d", m.file, target, end))
		case len(m.ends) < MaxEntries:
			m.ends[target] = end
			added = append(added, fmt.Sprint(target, " ", end))
		default:
			m.setLacking(true)
		}
	}
	if len(edits) > editsAtOnce {
		return false
	}
	for _, edit := range edits {
		if m.socket.do(ctx, edit) != nil {
			return false
		}
	}
	return m.add(ctx, m.file, added) == nil
}

// sweep deletes a few entries that have ended. They refuse nobody, but they take
// room, and one for an address hides that of its /64.
func (m *Mirror) sweep(ctx context.Context) (inStep bool) {
	var ended []netip.Prefix
	now := time.Now().Unix()
	for target, end := range m.ends {
		if end < now {
			ended = append(ended, target)
		}
	}
	const worthARefill = MaxEntries / 10
	room := MaxEntries - len(m.ends) + len(ended)
	if len(ended) > worthARefill || m.lacking && room > worthARefill {
		return false
	}
	return m.update(ctx, ended[:min(len(ended), editsAtOnce)])
}

// refill replaces the whole map in one step, whatever it held.
func (m *Mirror) refill(ctx context.Context) error {
	answer, err := m.socket.ask(ctx, "prepare map "+m.file)
	if err != nil {
		return err
	}
	number, err := strconv.ParseUint(strings.TrimPrefix(answer, "New version created: "), 10, 32)
	if err != nil {
		return m.socket.refusal(answer)
	}
	version := fmt.Sprintf("@%d %s", number, m.file)

	m.changes.Take() // What follows has them all.
	m.ends = map[netip.Prefix]int64{}
	var entries []string
	lacking := false
	for target, left := range m.bans.InForce() {
		if len(entries) == MaxEntries {
			lacking = true
			break
		}
		m.ends[target] = endIn(left)
		entries = append(entries, fmt.Sprint(target, " ", m.ends[target]))
	}
	m.setLacking(lacking)
	// The lease comes last, so that it is fresh.
	if err := m.add(ctx, version, entries); err != nil {
		return err
	}
	if err := m.add(ctx, version, []string{leaseEntry()}); err != nil {
		return err
	}
	return m.socket.do(ctx, "commit map "+version)
}

func (m *Mirror) add(ctx context.Context, to string, entries []string) error {
	for some := range slices.Chunk(entries, linesAtOnce) {
		if err := m.socket.do(ctx, "add map "+to+" <<\n"+strings.Join(some, "\n")+"\n"); err != nil {
			return err
		}
	}
	return nil
}

func (m *Mirror) setLacking(lacking bool) {
	m.lacking = lacking
	if lacking {
		m.board.Raise(tooMany)
	} else {
		m.board.Clear(tooMany.Name)
	}
}
