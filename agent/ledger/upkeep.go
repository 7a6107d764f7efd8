package ledger

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"syscall"
	"time"

	"spoofwall/agent/health"
	"spoofwall/agent/ledger/state"
	"spoofwall/agent/policy"
)

var syncFails = health.Warning{Name: "disk not synced", Detail: "; it is tried again, and until then a power cut can lose bans and unbans",
	Remedy: "check the disk, and the kernel's messages about it"}

// disk is how far the files are safe from a power cut.
type disk struct {
	synced int64 // the revision that is
	// doubted is true after a failed sync of the state. The kernel may have
	// dropped the data, and a second sync would not say so.
	doubted bool
}

// Checkpoint hands all changes to the kernel, and syncs the files if a ban has
// changed. With last set, no daemon runs after it. A slow disk holds up only
// other checkpoints.
func (l *Ledger) Checkpoint(last bool) {
	l.saving.Lock()
	defer l.saving.Unlock()
	l.mu.Lock()
	now := l.readClock()
	if last {
		l.noteAlive(now)
	}
	writable := l.flush() == nil
	// A probe can show that there is room again, but not that another fault is gone.
	if !l.closed && (l.banLogErr == nil || errors.Is(l.banLogErr, syscall.ENOSPC) || errors.Is(l.banLogErr, fs.ErrPermission)) {
		l.opts.Board.Report(banLogFails, l.banLog.Probe())
	}
	bloated := l.state.Bloated()
	l.mu.Unlock()

	if writable && (bloated && !last || l.disk.doubted) {
		err := l.state.Compact(now, &l.mu)
		l.opts.Board.Report(stateFails, err)
		l.disk.doubted = l.disk.doubted && err != nil
	}
	// Only a power cut needs a sync, and offsets alone are not worth it.
	if last || l.Revision() != l.disk.synced {
		l.opts.Board.Report(syncFails, l.Sync())
	}
}

// Sync makes the bans and unbans so far safe from a power cut. It is for the
// holder of saving, or of a Ledger that nobody else has.
func (l *Ledger) Sync() error {
	l.mu.Lock()
	banLog, stateFile, revision := l.banLog.File(), l.state.File(), l.Revision()
	l.mu.Unlock()
	logErr, stateErr := l.syncFile(banLog), l.syncFile(stateFile)
	l.disk.doubted = l.disk.doubted || stateErr != nil
	if logErr == nil && !l.disk.doubted {
		l.disk.synced = revision
		return nil
	}
	return cmp.Or(logErr, stateErr, errors.New("the state has yet to be written again"))
}

func (l *Ledger) syncFile(file *os.File) error {
	if file == nil {
		return nil
	}
	// The file may have been rotated away just now, or be one that cannot be synced, such as /dev/null.
	if err := l.opts.Sync(file); !errors.Is(err, os.ErrClosed) && !errors.Is(err, syscall.EINVAL) {
		return err
	}
	return nil
}

// Run does the ledger's timed work until ctx ends.
func (l *Ledger) Run(ctx context.Context) {
	l.prune()
	for minutely, hourly := time.Tick(time.Minute), time.Tick(time.Hour); ; {
		select {
		case <-ctx.Done():
			return
		case <-minutely:
			l.noteProgress()
			l.makeRoom()
		case <-hourly:
			l.prune()
		}
	}
}

func (l *Ledger) noteProgress() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := l.readClock(); l.state.Len() > 0 {
		l.saveFingerprint(now)
		l.noteAlive(now)
	}
}

// prune forgets faded strikes, expired proofs and addresses that are shared no more.
func (l *Ledger) prune() {
	l.forgetBans(faded)
	l.ForgetProofs(func(policy.Proof) bool { return false })
	l.forgetCrowds()
}

func (l *Ledger) forgetBans(needless func(state.Ban, time.Time) bool) {
	now, shift := l.Now()
	for target, ban := range l.walk(shift) {
		if !needless(ban, now) {
			continue
		}
		l.mu.Lock()
		if now := l.readClock(); needless(l.state.Ban(target), now) {
			l.state.ForgetBan(target)
		}
		l.mu.Unlock()
	}
}

// makeRoom gives up the strikes of ended bans, if new ones are waiting for room.
func (l *Ledger) makeRoom() {
	l.mu.Lock()
	cramped := l.cramped
	l.cramped = false
	l.mu.Unlock()
	if !cramped {
		return
	}
	before := l.Size()
	l.forgetBans(func(ban state.Ban, now time.Time) bool { return !ban.Active(now) })
	if l.Size() > before/100*99 {
		l.opts.Board.RaiseFor(warnFor, health.Warning{Name: "too many bans", Detail: errTooManyBans.Error(), Remedy: "shorten ban_times"})
	}
}
