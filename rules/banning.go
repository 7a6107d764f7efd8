package rules

import (
	"maps"
	"slices"
	"strings"
)

// BanningRobots returns the robots whose impostors are banned, in the order of their names.
func (s *Set) BanningRobots() (robots []*Robot) {
	for _, name := range slices.Sorted(maps.Keys(s.robots)) {
		if s.robots[name].Bans() {
			robots = append(robots, s.robots[name])
		}
	}
	return robots
}

// BanningNeedles returns those of Needles that a claim can hold if its operator's
// impostors are banned. Each needle in a web server's filter costs every visitor
// time, and the others could get nobody refused.
func (s *Set) BanningNeedles() []string {
	var texts []string
	for _, entries := range s.index.byStart {
		for _, e := range entries {
			if e.kind != dropped && e.robot.Rule().Bans() {
				texts = append(texts, strings.ToLower(e.text))
			}
		}
	}
	return slices.DeleteFunc(s.Needles(), func(needle string) bool {
		return !slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, needle) })
	})
}
