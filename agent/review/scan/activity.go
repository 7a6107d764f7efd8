package scan

import (
	"spoofwall/agent/crawls"
	"spoofwall/agent/policy"
	"spoofwall/agent/record"
)

// Activity is what an entry's requests were for, and how they were answered.
type Activity struct {
	// ClientErrors counts 4xx responses, ServerErrors 5xx, and Throttled the 429s among the former.
	ClientErrors, ServerErrors, Throttled int64
	// Paths are up to maxPaths of the most requested. Each count is a lower bound.
	Paths []PathCount
	// Minutes counts requests by Unix minute, in the order of the log. A minute may recur.
	Minutes []MinuteCount
	Sites   []SiteCount

	count     policy.Count
	siteIndex map[string]int // into Sites, once there are many
}

// PathCount is how often a path was asked for.
type PathCount struct {
	Path  string
	Count int64
}

// MinuteCount is the requests of one minute since 1970.
type MinuteCount struct{ Minute, Count uint32 }

const maxPaths = 6

// add counts the entry's nth request.
func (a *Activity) add(hit *record.Hit, nth int64) {
	switch hit.Status / 100 {
	case 4:
		a.ClientErrors++
		if hit.Status == 429 {
			a.Throttled++
		}
	case 5:
		a.ServerErrors++
	}
	if minute, last := uint32(hit.Unix/60), len(a.Minutes)-1; last >= 0 && a.Minutes[last].Minute == minute {
		a.Minutes[last].Count++
	} else {
		a.Minutes = append(a.Minutes, MinuteCount{minute, 1})
	}
	rule := hit.Robot.Rule()
	a.count.Add(hit.Unix, rule.Requests, rule.Window)
	a.countPath(hit.Path, nth)
	a.countsOf(hit.Site)[crawls.OutcomeOf(hit.Status)]++
}

// countPath keeps memory fixed for a crawler that never asks for a path twice.
// Now and then the rarest path gives way, so that a favourite that starts late
// is still found.
func (a *Activity) countPath(path []byte, nth int64) {
	rarest := 0
	for i := range a.Paths {
		if a.Paths[i].Path == string(path) {
			a.Paths[i].Count++
			return
		}
		if a.Paths[i].Count <= a.Paths[rarest].Count {
			rarest = i
		}
	}
	if len(a.Paths) < maxPaths {
		a.Paths = append(a.Paths, PathCount{string(path), 1})
	} else if nth%31 == 0 {
		a.Paths[rarest] = PathCount{string(path), 1}
	}
}
