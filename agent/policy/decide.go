// Package policy turns an identity into a decision, and owns the guards: the
// addresses that nothing may ban.
package policy

import (
	"time"

	"spoofwall/agent/record"
)

// Situation is everything but the identity that bears on a decision.
type Situation struct {
	Guard Guard
	// RuleBans is true if the rule asks for a ban on this robot's impostors.
	RuleBans bool
	// SiteObserves is true if the admin wants the site only observed.
	SiteObserves bool
	// FromHeader is true if the log took the address from a request header.
	FromHeader bool
	// Reached is true once the rule's number of requests fell within its window.
	Reached bool
	DryRun  bool
}

// Decide says what to do. For Observe it also says what held the ban back.
func Decide(identity record.Identity, s Situation) (record.Decision, record.Reason) {
	switch {
	case identity == record.Genuine:
		return record.Allow, ""
	case s.Guard.Covers():
		return record.Spare, ""
	case identity != record.Impostor:
		return record.Wait, ""
	case !s.RuleBans:
		return record.Observe, record.RuleObserves
	case s.SiteObserves:
		return record.Observe, record.SiteObserves
	case s.FromHeader:
		return record.Observe, record.HeaderAddress
	case !s.Reached:
		return record.Observe, record.BelowThreshold
	case s.DryRun:
		return record.Observe, record.DryRun
	default:
		return record.Ban, ""
	}
}

const (
	// MaxLineAge is the age beyond which a line bans nobody.
	MaxLineAge = time.Hour
	// StrikesFade is how long after a ban the next one is a first again.
	StrikesFade = 30 * 24 * time.Hour
	// WidenAt is the impostor that turns a ban in an IPv6 /64 into a ban of it.
	WidenAt = 3
)

// Reached reports whether n of the sorted request times fall within a window.
func Reached(times []int64, n int, window time.Duration) bool {
	for i := n - 1; i < len(times); i++ {
		if time.Duration(times[i]-times[i-n+1])*time.Second <= window {
			return true
		}
	}
	return false
}

// NextCheck is the age at which a ban of a given age is checked again.
func NextCheck(age time.Duration) time.Duration {
	const period = 6 * time.Hour
	switch {
	case age < time.Minute:
		return time.Minute
	case age < 10*time.Minute:
		return 10 * time.Minute
	default:
		return age.Truncate(period) + period
	}
}

// Backoff is the growing pause between attempts that decide nothing.
type Backoff struct{ doublings int }

const (
	longestPause = 5 * time.Minute
	maxDoublings = 10
)

// Next returns the pause after one more attempt.
func (b *Backoff) Next() time.Duration {
	pause := min(time.Second<<b.doublings, longestPause)
	b.doublings = min(b.doublings+1, maxDoublings)
	return pause
}

// SkipToLongest is for an attempt whose outcome time alone will not change.
func (b *Backoff) SkipToLongest() { b.doublings = maxDoublings }

// Shorten is for when what the attempts wait for may have come.
func (b *Backoff) Shorten() { b.doublings = min(b.doublings, 3) }
