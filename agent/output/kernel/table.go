package kernel

import (
	"log/slog"
	"net/netip"
	"time"

	"spoofwall/firewall"
)

const (
	checkEvery   = 500 * time.Millisecond
	longestPause = 4 * time.Second // between attempts at a rebuild
	stride       = 1000            // bans that a rebuild writes between looks at the changes
)

// table is what is known of the kernel's table, and the steps that change it.
type table struct {
	filter   Filter
	bans     Bans
	changes  Changes
	log      *slog.Logger
	progress func()

	spec    firewall.Spec
	behind  bool           // changes were missed since the last rebuild began
	fault   error          // why the last rebuild failed
	failed  []netip.Prefix // the changes that the kernel refused, which go first in the rebuild
	pause   time.Duration
	retryAt time.Time
}

// update applies the queued changes and spec. After a fault it only notes the
// spec, since the rebuild that is due reads all bans afresh.
func (t *table) update(spec firewall.Spec) {
	targets := t.take()
	sameSpec := spec.Equal(t.spec)
	t.spec = spec
	if t.fault != nil {
		return
	}
	if t.behind {
		t.rebuild()
		return
	}
	err := t.apply(targets)
	if err == nil && !sameSpec {
		err = t.filter.Configure(spec)
	}
	if err != nil {
		t.failed = targets
		t.repair(err)
	}
}

func (t *table) take() []netip.Prefix {
	targets, missed := t.changes.Take()
	t.behind = t.behind || missed
	targets, t.failed = append(t.failed, targets...), nil
	return targets
}

func (t *table) apply(targets []netip.Prefix) error {
	if len(targets) == 0 {
		return nil
	}
	return t.filter.Apply(t.sort(targets))
}

// sort tells the targets that are banned now from those that are not.
func (t *table) sort(targets []netip.Prefix) (add []firewall.Ban, lift []netip.Prefix) {
	for _, target := range targets {
		if left := t.bans.Left(target); left > 0 {
			add = append(add, firewall.Ban{Prefix: target, For: left})
		} else {
			lift = append(lift, target)
		}
	}
	return add, lift
}

// check puts the table back after a fault, or after someone else has changed it.
func (t *table) check() {
	if t.fault == nil {
		if err := t.filter.Check(); err != nil {
			t.repair(err)
		}
	} else if !time.Now().Before(t.retryAt) {
		t.repair(t.fault)
	}
}

func (t *table) repair(cause error) {
	t.rebuild()
	if t.fault == nil {
		t.log.Warn("rebuilt the nftables table", "because", cause)
	}
}

func (t *table) rebuild() {
	t.fault = t.refill()
	for t.fault == nil && t.behind {
		t.fault = t.refill()
	}
	if t.fault == nil {
		t.pause = 0
		return
	}
	t.retryAt = time.Now().Add(t.pause)
	t.pause = min(max(2*t.pause, checkEvery), longestPause)
}

// refill writes all bans. That can take seconds, so new ones jump the queue.
func (t *table) refill() error {
	t.behind = false
	var changed []netip.Prefix
	err := t.filter.Rebuild(t.spec, func(yield func(firewall.Ban) bool) {
		written := 0
		for target, left := range t.bans.InForce() {
			batch := []firewall.Ban{{Prefix: target, For: left}}
			written++
			if written%stride == 0 {
				t.progress()
				targets := t.take()
				changed = append(changed, targets...)
				fresh, _ := t.sort(targets)
				batch = append(batch, fresh...)
			}
			for _, ban := range batch {
				if !yield(ban) {
					return
				}
			}
		}
	})
	if err != nil {
		return err
	}
	// A rebuild can only add, so what was lifted or prolonged meanwhile is still to do.
	return t.apply(changed)
}
