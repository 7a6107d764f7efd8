package engine

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"time"

	"spoofwall/agent/input/follow"
	"spoofwall/agent/ledger/banlog"
	"spoofwall/agent/ledger/state"
	"spoofwall/agent/policy"
	"spoofwall/agent/record"
)

const (
	// maxUnsaved undecided claims are written out at a checkpoint. With more,
	// the old offsets stay, and a kill costs only reading those lines again.
	maxUnsaved = 5000
	// jumpAt is the smallest difference between the clocks that is a jump.
	jumpAt = 5 * time.Second
)

// savedCase is an undecided claim whose line lies before the saved offsets.
type savedCase struct {
	record.Claim
	Times []int64 `json:"times,omitempty"`
}

func (e *Engine) restore() error {
	for name, proof := range state.Notes[policy.Proof](e.state, state.Proof) {
		if addr, err := netip.ParseAddr(name); err == nil {
			e.proofs.Put(addr, proof)
		}
	}
	// After damage, a lost entry may have cleared a ban, so all are checked again.
	if e.state.Damage == nil {
		e.verification = state.Get[string](e.state, state.Meta, "verification")
	}
	if !e.state.New && !e.opts.DryRun {
		err := e.opts.BanLog.Replay(state.Get[banlog.Mark](e.state, state.Meta, "ban-log"), func(r record.Record) {
			e.enter(&r, record.AppendJSON(nil, &r))
		})
		if err != nil {
			return fmt.Errorf("read the end of the ban log: %w", err)
		}
	}
	e.prune()

	for _, saved := range state.Notes[savedCase](e.state, state.Claim) {
		e.resume(saved.Claim, append([]int64{}, saved.Times...)).saved = true
	}
	restored, cleared := 0, state.Get[int64](e.state, state.Meta, "probation")
	pause := e.now.Sub(time.UnixMilli(state.Get[int64](e.state, state.Meta, "alive")))
	if pause < -MaxSkew {
		e.shift(pause) // The clock was set back while no daemon ran.
		cleared, pause = cleared+pause.Milliseconds(), 0
	}
	for target, ban := range e.state.Bans() {
		if ahead := -e.age(ban); ahead > MaxSkew {
			// The state does not say when its daemon last ran. The ban starts
			// again, rather than last until the clock has caught up.
			e.shiftBan(target, ban, -ahead)
			e.health.jumped, e.health.jump = e.ticked, -ahead
		}
		if ban = e.state.Ban(target); ban.Active(e.now) {
			// A check that fell into the pause, or was under way before it, is made up.
			if age := e.age(ban); age > 10*time.Minute {
				e.state.Reschedule(target, minutes(policy.NextCheck(age-pause-time.Minute)))
			}
			if ban.Flags == 0 {
				e.noteNeighbour(target)
			}
			if ban.Flags == 0 && ban.Since > cleared && e.state.Damage == nil {
				e.suspect(new(e.record(target)), time.Time{})
			}
			restored++
		}
	}
	e.review(true)
	if restored > 0 {
		e.opts.Log.Info("restored the bans in force", "bans", restored)
	}
	e.flushState()
	return nil
}

// saveAlive notes the time, from which the next start learns how long no daemon ran.
func (e *Engine) saveAlive() {
	state.Put(e.state, state.Meta, "alive", e.now.UnixMilli())
	e.flushState()
}

// flushState also notes how much of the ban log the state has taken up.
func (e *Engine) flushState() {
	if end := e.opts.BanLog.End(); end != e.marked {
		state.Put(e.state, state.Meta, "ban-log", end)
		e.marked = end
	}
	e.health.stateErr = e.state.Flush()
}

// SavedPositions returns the read offsets of the last checkpoint.
func SavedPositions(s *state.Store) []follow.Position {
	var positions []follow.Position
	for _, p := range state.Notes[follow.Position](s, state.Position) {
		positions = append(positions, p)
	}
	return positions
}

// Checkpoint saves read offsets, together with the undecided claims that lie
// before them, and syncs the files. The offsets must be taken before the call.
func (e *Engine) Checkpoint(positions []follow.Position, last bool) {
	e.lock()
	if last || e.checking <= maxUnsaved {
		e.saveCases()
		e.savePositions(positions)
	}
	if last {
		e.saveAlive()
	}
	e.flushState()
	if e.health.stateErr == nil && e.state.Bloated() {
		e.health.stateErr = e.state.Compact(e.now)
	}
	if e.health.banLogErr != nil && e.waiting == 0 {
		e.health.banLogErr = e.opts.BanLog.Probe()
	}
	files, revision := []*os.File{e.opts.BanLog.File(), e.state.File()}, e.revision.Load()
	changed := last || revision != e.synced
	e.synced = revision
	e.unlock()

	// Only a power cut needs this, and offsets alone are not worth it.
	for _, file := range files {
		if file == nil || !changed {
			continue
		}
		if err := file.Sync(); err != nil && !errors.Is(err, os.ErrClosed) {
			e.opts.Log.Debug("cannot sync", "file", file.Name(), "error", err)
		}
	}
}

func (e *Engine) saveCases() {
	for key, c := range e.open {
		if !c.saved || c.changed {
			state.Put(e.state, state.Claim, key.String(), savedCase{c.claim, c.times})
			c.saved, c.changed = true, false
		}
	}
}

func (e *Engine) savePositions(positions []follow.Position) {
	next := make(map[string]follow.Position, len(positions))
	for _, p := range positions {
		name := p.Key()
		if next[name] = p; e.positions[name] != p {
			state.Put(e.state, state.Position, name, p)
		}
	}
	for name := range e.positions {
		if _, ok := next[name]; !ok {
			e.state.Delete(state.Position, name)
		}
	}
	e.positions = next
}

// readClock notices when the wall clock has been set. Everything then moves
// with it, so that bans keep the time they had left, as they do in the kernel.
func (e *Engine) readClock() {
	wall, ticked := e.opts.Wall().Round(0), time.Now()
	jump := wall.Sub(e.now) - ticked.Sub(e.ticked)
	first := e.now.IsZero()
	e.now, e.ticked = wall, ticked
	if !first && jump.Abs() >= jumpAt {
		e.shift(jump)
	}
}

func (e *Engine) shift(jump time.Duration) {
	e.health.jumped, e.health.jump = e.ticked, jump
	for target, ban := range e.state.Bans() {
		e.shiftBan(target, ban, jump)
	}
	for addr, proof := range e.proofs.All() {
		proof.At = proof.At.Add(jump)
		e.proofs.Put(addr, proof)
		state.Put(e.state, state.Proof, addr.String(), proof)
	}
	for _, c := range e.open {
		c.claim.Unix += int64(jump / time.Second)
		c.changed = true
	}
	for _, suspects := range e.probation {
		for i := range suspects {
			suspects[i].since += jump.Milliseconds()
		}
	}
	for _, s := range e.traffic.Shift(jump) {
		state.Put(e.state, state.Shared, s.Addr.String(), s.Hour)
	}
	e.nextSweep = e.now
	e.saveAlive()
	e.saveProbation()
}

func (e *Engine) shiftBan(target netip.Prefix, ban state.Ban, by time.Duration) {
	r := e.record(target)
	if ban.Since += by.Milliseconds(); ban.Until != 0 {
		ban.Until += by.Milliseconds()
	}
	if r.Time = time.UnixMilli(ban.Since).UTC(); r.Event == record.BanEvent {
		r.Until = time.UnixMilli(ban.Until).UTC()
	}
	e.state.PutBan(target, ban, record.AppendJSON(nil, &r))
}
