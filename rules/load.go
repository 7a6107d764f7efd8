package rules

import (
	"cmp"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"spoofwall/rules/syntax"
)

// Limits on what a rule may ask for.
const (
	MaxRequests = 1000
	MaxBanTime  = 365 * 24 * time.Hour
	MaxWindow   = time.Hour
)

// Set is the rules in force. It does not change once loaded.
type Set struct {
	Rules []*Rule // sorted by operator

	robots map[string]*Robot // by lower-case name, disabled rules included
	index  index
}

// Load reads rule files in order. A later file changes only the keys it sets
// for its operator. The set is fit for use only if no problem was added.
func Load(files []syntax.File, problems *syntax.Problems) *Set {
	byOperator := map[string]*Rule{}
	everNamed := map[string][]string{}
	for _, file := range files {
		doc := syntax.Parse(file, problems)
		if doc == nil {
			continue
		}
		stem := strings.TrimSuffix(filepath.Base(file.Name), filepath.Ext(file.Name))
		operator := strings.ToLower(cmp.Or(doc.Text("operator"), stem))
		rule := byOperator[operator]
		if rule == nil {
			rule = &Rule{Enabled: true, Requests: 1, Window: 10 * time.Minute,
				BanTimes: []time.Duration{15 * time.Minute, 4 * time.Hour, 48 * time.Hour}}
			byOperator[operator] = rule
		}
		doc.Decode(rule, problems)
		rule.Operator = operator
		everNamed[operator] = append(everNamed[operator], rule.robotNames()...)
	}

	s := &Set{robots: map[string]*Robot{}}
	var known []string
	for _, operator := range slices.Sorted(maps.Keys(byOperator)) {
		s.Rules = append(s.Rules, byOperator[operator])
		if len(byOperator[operator].Classes) > 0 {
			known = append(known, operator)
		}
	}
	for _, rule := range s.Rules {
		if len(rule.Classes) == 0 {
			problems.Add(rule.Origins.Of("operator"), "the new operator %q needs classes; to change a known one, %s",
				rule.Operator, syntax.Suggest(rule.Operator, known))
		}
		rule.check(problems)
		for _, class := range rule.Classes {
			s.addRobots(class, problems)
		}
		s.addUnlisted(rule, everNamed[rule.Operator], problems)
	}
	return s
}

// Robot finds a robot by its name, in any letter case. It may return nil.
func (s *Set) Robot(name string) *Robot { return s.robots[strings.ToLower(name)] }

// Owner returns the first operator that a host name fits, or nil.
func (s *Set) Owner(name string) *Rule {
	for _, rule := range s.Rules {
		if rule.Owns(name) {
			return rule
		}
	}
	return nil
}

var (
	plainName = regexp.MustCompile(`^[a-zA-Z0-9](?:[a-zA-Z0-9._-]{0,62}[a-zA-Z0-9])?$`)
	robotName = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9._! -]{1,62}[a-zA-Z0-9]$`)
)

// browserWords are in the User-Agents of ordinary visitors.
var browserWords = []string{"mozilla", "applewebkit", "khtml", "gecko", "chrome", "safari", "firefox", "edg", "opr",
	"mobile", "version", "compatible", "like", "linux", "android", "windows", "macintosh", "iphone", "ipad", "yabrowser"}

func (s *Set) addRobots(class *Class, problems *syntax.Problems) {
	for _, robot := range class.Robots {
		robot.Class = class
		name, pos := strings.ToLower(robot.Name), robot.Origins.Of("name")
		switch other := s.robots[name]; {
		case !robotName.MatchString(name):
			problems.Add(pos, "%q is not a robot's name; write the whole name without a version or a pattern, as in \"ExampleBot\"", robot.Name)
		case slices.Contains(browserWords, name):
			problems.Add(pos, "browsers send %q too, so visitors would be taken for impostors; use the robot's own name", robot.Name)
		case other != nil:
			problems.Add(pos, "the robot %q is also named at %s; keep one of them", robot.Name, other.Origins.Of("name"))
		default:
			s.robots[name] = robot
			if class.Rule.Enabled {
				s.index.add(entry{text: robot.Name, robot: robot})
			}
		}
	}
}

// check links the rule's parts and refuses what cannot be safe.
func (r *Rule) check(problems *syntax.Problems) {
	at := r.Origins.Of
	if !plainName.MatchString(r.Operator) {
		problems.Add(at("operator"), "operator %q must be one word of letters, digits and hyphens", r.Operator)
	}
	if r.Requests < 1 || r.Requests > MaxRequests {
		problems.Add(at("requests"), "requests must be from 1 to %d", MaxRequests)
	}
	if r.Window > MaxWindow {
		problems.Add(at("window"), "window can be 1h at most, because older lines ban nobody")
	}
	if len(r.BanTimes) == 0 || slices.Min(r.BanTimes) < time.Second || slices.Max(r.BanTimes) > MaxBanTime {
		problems.Add(at("ban_times"), "ban_times needs at least one time, each from 1s to 365d, as in [15m, 4h, 2d]")
	}
	for key, texts := range map[string][]string{"except": r.Except, "borrowers": r.Borrowers, "requires": r.Requires} {
		if slices.Contains(texts, "") {
			problems.Add(at(key), "%s has an empty text, which every User-Agent holds; remove it", key)
		}
	}
	if r.OnImpostor == Ban && r.UsesDNS() && len(r.Canaries) == 0 {
		pos := at("on_impostor")
		if emptied, ok := r.Origins["canaries"]; ok {
			pos = emptied
		}
		problems.Add(pos, "a ban by DNS needs a canary, or a lying resolver would get the real robot banned; add \"canaries: [ADDRESS]\" with a genuine address of %s", r.Operator)
	}
	for _, host := range r.Witnesses {
		if host.first != "" {
			problems.Add(at("witnesses"), "the witness %q has a star; write the name of one host, as in \"www.%s\"", host, host.domain)
		}
	}
	for i := range r.NetworkLists {
		n := &r.NetworkLists[i]
		if n.List.Origins == nil {
			n.List.Origins = syntax.Origins{"": at("network_lists")}
		}
		n.List.Resolve(problems)
		for j := range n.Minus {
			n.Minus[j].Resolve(problems)
		}
	}
	r.Classes = slices.DeleteFunc(r.Classes, func(c *Class) bool { return c == nil || c.Origins == nil })
	for _, class := range r.Classes {
		class.Rule = r
		class.check(problems)
	}
}

func (c *Class) check(problems *syntax.Problems) {
	if !plainName.MatchString(c.Name) {
		problems.Add(c.Origins.Of("name"), "a class needs a name of letters, digits and hyphens, as in \"name: main\"")
	}
	for i := range c.Lists {
		c.Lists[i].Resolve(problems)
	}
	var others []string
	for _, other := range c.Rule.Classes {
		if other != c {
			others = append(others, other.Name)
		}
	}
	c.Provers = []*Class{c}
	for _, name := range c.Accepts {
		i := slices.IndexFunc(c.Rule.Classes, func(o *Class) bool { return strings.EqualFold(o.Name, name) })
		if i < 0 {
			problems.Add(c.Origins.Of("accepts"), "%s has no class %q; %s", c.Rule.Operator, name, syntax.Suggest(name, others))
			continue
		}
		c.Provers = append(c.Provers, c.Rule.Classes[i])
	}
	if !slices.ContainsFunc(c.Provers, func(p *Class) bool { return len(p.Hosts)+len(p.Lists) > 0 }) {
		hint := ""
		if len(others) > 0 {
			hint = ", or to change a known class, " + syntax.Suggest(c.Name, others)
		}
		problems.Add(c.Origins.Of(""), "class %q has no way to verify its robots; give it hosts or lists%s", c.Name, hint)
	}
}

// TryExamples runs the rules' example User-Agents and returns how many it ran.
// Examples are left out once a later file has changed what their rule matches.
func (s *Set) TryExamples(problems *syntax.Problems) (tried int) {
	for _, rule := range s.Rules {
		for _, kind := range []struct {
			key, fault string
			agents     []string
		}{{"match", "is not", rule.Examples.Match}, {"no_match", "is", rule.Examples.NoMatch}} {
			pos := rule.Examples.Origins.Of(kind.key)
			if !rule.Enabled || pos.File != rule.Origins.Of("").File && rule.matchingChanged(pos.File) {
				continue
			}
			for _, agent := range kind.agents {
				tried++
				robot := s.Match([]byte(agent))
				if claimed := robot != nil && robot.Rule() == rule; claimed != (kind.key == "match") {
					problems.Add(pos, "the example %q %s a claim of %s; check robots, requires and except", agent, kind.fault, rule.Operator)
				}
			}
		}
	}
	return tried
}

// matchingChanged reports whether a file other than the given one has set a
// key that decides what is a claim.
func (r *Rule) matchingChanged(file string) bool {
	elsewhere := func(pos syntax.Pos) bool { return pos.File != "" && pos.File != file }
	return elsewhere(r.Origins["except"]) || elsewhere(r.Origins["requires"]) ||
		elsewhere(r.Origins["any_robot"]) || elsewhere(r.Origins["borrowers"]) ||
		slices.ContainsFunc(r.Classes, func(c *Class) bool { return elsewhere(c.Origins["robots"]) })
}
