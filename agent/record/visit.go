package record

import (
	"path"
	"slices"
	"strings"

	"spoofwall/rules"
)

// Visit is a request in a robot's name that is not known to be an impostor's.
type Visit struct {
	Site   *Site
	Robot  *rules.Robot
	Path   []byte
	Unix   int64
	Status int
	// Proven is true if the robot really made it.
	Proven bool
}

// MaxVisitPath is how much of its path a visit keeps.
const MaxVisitPath = 100

// Visit returns the hit as a visit, whose path is valid as long as the hit's.
func (h *Hit) Visit(proven bool) Visit {
	return Visit{Site: h.Site, Robot: h.Robot, Path: h.Path[:min(len(h.Path), MaxVisitPath)], Unix: h.Unix, Status: h.Status, Proven: proven}
}

// Kept returns a copy that outlasts its line.
func (v Visit) Kept() Visit {
	v.Path = slices.Clone(v.Path)
	return v
}

// SiteAmong reports whether a site fits one of some names or patterns, in any
// letter case. A name stands for its www too.
func SiteAmong(patterns []string, site string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		pattern, name := strings.ToLower(pattern), strings.ToLower(site)
		fits, _ := path.Match(pattern, name) // A malformed pattern fits nothing.
		return fits || SiteNamed(pattern).Group == SiteNamed(name).Group
	})
}
