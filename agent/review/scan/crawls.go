package scan

import (
	"cmp"
	"time"

	"spoofwall/agent/crawls"
	"spoofwall/agent/record"
)

// maxHeld is how many claims may be read ahead of their lookups while crawlers are counted.
const maxHeld = 100_000

// Options narrow a scan, or add to it.
type Options struct {
	// Filter chooses the claims. All lines still teach the guards.
	Filter crawls.Filter
	// Crawls, if set, gets the requests of proven crawlers.
	Crawls *crawls.Book
}

// heldVisits are the claims that wait for their lookups, in the order of the logs.
type heldVisits struct {
	visits []record.Visit
	claims []heldClaim // one for each visit
	// sightings wait too, since they count only for a site that has been crawled.
	sightings []record.Sighting
}

type heldClaim struct {
	entry      *Entry
	log        string
	fromHeader bool
}

func (s *scanner) wants(hit *record.Hit) bool {
	f := &s.opts.Filter
	if !f.Since.IsZero() && hit.Unix < f.Since.Unix() {
		return false
	}
	if len(f.Sites) == 0 {
		return true
	}
	wanted, known := s.wanted[hit.Site.Name]
	if !known {
		if len(s.wanted) >= crawls.MaxSites {
			clear(s.wanted)
		}
		wanted = f.WantsSite(hit.Site.Name)
		s.wanted[hit.Site.Name] = wanted
	}
	return wanted
}

func (h *heldVisits) add(e *Entry, hit *record.Hit, now int64) {
	visit := hit.Visit(false).Kept()
	visit.Unix = min(visit.Unix, now)
	h.visits, h.claims = append(h.visits, visit), append(h.claims, heldClaim{e, hit.Log, hit.FromHeader})
}

func (h *heldVisits) isFull() bool { return len(h.visits)+len(h.sightings) >= maxHeld }

// countCrawls waits for the lookups so far, and passes on all claims but the impostors'.
func (s *scanner) countCrawls() {
	if s.wait() != nil {
		return
	}
	h, identities := &s.held, map[*Entry]record.Identity{}
	visits := h.visits[:0]
	for i, visit := range h.visits {
		c := h.claims[i]
		identity, known := identities[c.entry]
		if !known {
			identity = c.entry.decide(s.Examiner, &moment{now: time.Now()}).Identity
			identities[c.entry] = identity
		}
		if identity != record.Impostor {
			visit.Proven = identity == record.Genuine && !c.fromHeader && !s.flawedLogs[c.log]
			visits = append(visits, visit)
		}
	}
	s.opts.Crawls.Count(visits)
	s.opts.Crawls.BrowsedAll(h.sightings)
	h.visits, h.claims, h.sightings = h.visits[:0], h.claims[:0], h.sightings[:0]
}

// End is when the logs end, for asking their crawls.Book. It is a minute after the
// last line, which lets trouble in the last lines settle.
func (r *Report) End(now time.Time) time.Time {
	return time.Unix(min(cmp.Or(r.Total().Newest, now.Unix()), now.Unix()), 0).Add(time.Minute)
}
