package rules

import (
	"regexp"
	"slices"
	"strings"

	"spoofwall/rules/syntax"
)

// A mark is long enough to be nobody else's by chance.
var (
	nameMark = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_-]{4,62}\*$`)
	urlMark  = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9-]*(\.[a-zA-Z0-9-]+)+/[a-zA-Z0-9._/-]*[a-zA-Z0-9]$`)
)

// addUnlisted makes the one robot that stands for all that the rule's marks give
// away. Nobody knows their class, so any of the operator's classes proves them.
// A robot that some file named, and a later one dropped, stays no claim.
func (s *Set) addUnlisted(rule *Rule, everNamed []string, problems *syntax.Problems) {
	if len(rule.AnyRobot) == 0 || len(rule.Classes) == 0 {
		return
	}
	pos := rule.Origins.Of("any_robot")
	class := &Class{Name: "any", Rule: rule, Provers: rule.Classes, ObserveOnly: rule.Classes[0].ObserveOnly}
	// No listed robot can have this name, which holds brackets.
	robot := &Robot{Name: rule.Operator + "(unlisted)", Token: "*", Purpose: "a robot that the rule does not name", Class: class}
	class.Robots, rule.Unlisted = []*Robot{robot}, robot
	s.robots[strings.ToLower(robot.Name)] = robot
	for _, name := range everNamed {
		if s.Robot(name) == nil && robotName.MatchString(name) {
			s.index.add(entry{text: name, robot: robot, kind: dropped})
		}
	}
	for _, mark := range rule.AnyRobot {
		e := entry{text: strings.TrimSuffix(mark, "*"), robot: robot, kind: page}
		inBrowsers := slices.ContainsFunc(browserWords, func(word string) bool { return strings.HasPrefix(word, strings.ToLower(e.text)) })
		if nameMark.MatchString(mark) {
			e.kind = nameStart
		}
		switch {
		case e.kind == page && !urlMark.MatchString(mark):
			problems.Add(pos, `%q is no mark of a robot; write five or more letters and a star, as in "ExampleBot*", or a page, as in "example.com/bots"`, mark)
		case inBrowsers:
			problems.Add(pos, "browsers send %q too, so visitors would be taken for impostors; use the robot's own name", mark)
		case rule.Enabled:
			s.index.add(e)
		}
	}
}

func (r *Rule) robotNames() (names []string) {
	for _, class := range r.Classes {
		if class == nil {
			continue
		}
		for _, robot := range class.Robots {
			names = append(names, robot.Name)
		}
	}
	return names
}

// Needles returns a short, sorted list of lower-case texts. Every User-Agent
// that is a claim holds one of them, in some letter case, so a filter can pass
// over all others without Match.
func (s *Set) Needles() []string {
	var texts []string
	for _, entries := range s.index.byStart {
		for _, e := range entries {
			if e.kind == dropped {
				continue
			}
			text := strings.ToLower(e.text)
			// Most of an operator's robots carry its name, which then serves for them all.
			if operator := e.robot.Rule().Operator; len(operator) >= minNeedle && strings.Contains(text, operator) && !isBrowserPart(operator) {
				text = operator
			}
			texts = append(texts, text)
		}
	}
	slices.Sort(texts)
	texts = slices.Compact(texts)
	return slices.DeleteFunc(slices.Clone(texts), func(text string) bool {
		return slices.ContainsFunc(texts, func(part string) bool { return part != text && strings.Contains(text, part) })
	})
}

const minNeedle = 4

// isBrowserPart keeps out a needle such as "apple", which is in "AppleWebKit".
func isBrowserPart(text string) bool {
	return slices.ContainsFunc(browserWords, func(word string) bool { return strings.Contains(word, text) })
}
