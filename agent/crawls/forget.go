package crawls

import (
	"maps"
	"slices"
	"time"
)

// evictionSample is how many sites are compared, at most, when one has to go.
const evictionSample = 64

// evict drops the least of a few sites picked at random. A made-up name is asked
// for once, so a flood of them pushes out only each other.
func (b *Book) evict(spared *site) {
	var least *site
	picked := 0
	for _, s := range b.sites {
		if s == spared {
			continue
		}
		if least == nil || s.worth() < least.worth() {
			least = s
		}
		picked++
		if least.worth() <= 1 || picked == evictionSample {
			break
		}
	}
	b.series -= len(least.Robots)
	delete(b.sites, least.Name)
}

func (s *site) worth() int64 {
	const known = 1 << 40
	if s.Known {
		return known + s.Requests
	}
	return s.Requests + int64(s.browsers)
}

// Expire forgets what is over Days old, and what a wrong clock has dated after tomorrow.
func (b *Book) Expire(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	today := dayOf(now.Unix())
	if b.expired == today {
		return
	}
	b.expired, b.series = today, 0
	oldest := today - Days
	maps.DeleteFunc(b.sites, func(_ string, s *site) bool {
		s.InUse = slices.DeleteFunc(s.InUse, func(d day) bool { return d < oldest || d > today+1 })
		s.Robots = slices.DeleteFunc(s.Robots, func(r *series) bool {
			r.Buckets = slices.DeleteFunc(r.Buckets, func(b bucket) bool { return b.day() < oldest || b.day() > today+1 })
			if dayOf(r.Last) > today+1 {
				r.Last, r.Watch = now.Unix(), watch{}
			}
			return len(r.Buckets) == 0
		})
		b.series += len(s.Robots)
		return len(s.Robots) == 0
	})
}
