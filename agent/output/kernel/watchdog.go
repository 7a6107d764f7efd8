package kernel

import (
	"sync"
	"time"

	"spoofwall/agent/health"
)

// watchdog raises the warning while a job hangs, which the job cannot do itself.
type watchdog struct {
	board *health.Board

	mu       sync.Mutex
	deadline time.Time // zero between jobs
	alarm    *time.Timer
}

func (w *watchdog) start() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deadline, w.alarm = time.Now().Add(hungAfter), time.AfterFunc(hungAfter, w.warn)
}

// progress gives a long job more time.
func (w *watchdog) progress() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deadline = time.Now().Add(hungAfter)
	w.alarm.Reset(hungAfter)
}

// stop leaves the warning up only if the job left a fault.
func (w *watchdog) stop(fault error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deadline = time.Time{}
	w.alarm.Stop()
	w.board.Report(notWorking, fault)
}

func (w *watchdog) warn() {
	w.mu.Lock()
	defer w.mu.Unlock()
	// The job may have ended just as the alarm went off.
	if w.overdue() {
		w.board.Report(notWorking, errHung)
	}
}

func (w *watchdog) hung() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.overdue()
}

func (w *watchdog) overdue() bool { return !w.deadline.IsZero() && !time.Now().Before(w.deadline) }
