// Package rulebook describes the rules in force, and which file set what.
package rulebook

import (
	"fmt"
	"slices"
	"strings"

	"spoofwall/agent/config"
	"spoofwall/rules"
	"spoofwall/rules/syntax"
)

// Setting is one key of a rule, with the place that set it.
type Setting struct {
	Key    string   `json:"key"`
	Values []string `json:"values"`
	From   string   `json:"from"`
}

// Choose returns the rules of some operators, or all if none is named.
func Choose(set *rules.Set, names []string) ([]*rules.Rule, error) {
	if len(names) == 0 {
		return set.Rules, nil
	}
	operators := mapped(set.Rules, func(r *rules.Rule) string { return r.Operator })
	var chosen []*rules.Rule
	for _, name := range names {
		i, err := syntax.ParseEnum(name, operators)
		if err != nil {
			return nil, fmt.Errorf("no such operator: %w", err)
		}
		chosen = append(chosen, set.Rules[i])
	}
	return chosen, nil
}

func mapped[T any](items []T, text func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return texts
}

func sprinted[T any](items ...T) []string {
	return mapped(items, func(item T) string { return fmt.Sprint(item) })
}

// Settings lists every key of a rule that has a value.
func Settings(rule *rules.Rule) []Setting {
	var settings []Setting
	add := func(origins syntax.Origins, prefix, key string, values []string) {
		pos, set := origins[key]
		if !set && len(values) == 0 {
			return
		}
		from := "default"
		if set {
			from = pos.String()
		}
		settings = append(settings, Setting{prefix + key, append([]string{}, values...), from})
	}
	top := func(key string, values []string) { add(rule.Origins, "", key, values) }
	top("enabled", sprinted(rule.Enabled))
	top("on_impostor", sprinted(rule.OnImpostor))
	top("requests", sprinted(rule.Requests))
	top("window", []string{syntax.FormatDuration(rule.Window)})
	top("ban_times", mapped(rule.BanTimes, syntax.FormatDuration))
	top("networks", sprinted(rule.Networks...))
	top("network_lists", mapped(rule.NetworkLists, func(n rules.NetworkList) string {
		return strings.Join(append([]string{n.List.Display()}, mapped(n.Minus, rules.List.Display)...), " minus ")
	}))
	top("canaries", sprinted(rule.Canaries...))
	top("witnesses", sprinted(rule.Witnesses...))
	top("failing_reverse_is_impostor", sprinted(rule.FailingReverse))
	top("any_robot", rule.AnyRobot)
	top("borrowers", rule.Borrowers)
	top("requires", rule.Requires)
	top("except", rule.Except)
	top("except_hosts", sprinted(rule.ExceptHosts...))
	for _, c := range rule.Classes {
		add(c.Origins, c.Name+".", "robots", mapped(c.Robots, func(r *rules.Robot) string { return r.Name }))
		add(c.Origins, c.Name+".", "hosts", sprinted(c.Hosts...))
		add(c.Origins, c.Name+".", "lists", mapped(c.Lists, rules.List.Display))
		add(c.Origins, c.Name+".", "accepts", c.Accepts)
		if _, set := c.Origins["observe_only"]; set {
			add(c.Origins, c.Name+".", "observe_only", sprinted(c.ObserveOnly))
		}
	}
	return settings
}

// Changed reports whether the user's own files set it.
func (s Setting) Changed() bool {
	return s.From != "default" && !strings.HasPrefix(s.From, config.BuiltIn)
}

// Summary is one rule in brief.
type Summary struct {
	// Action is what becomes of impostors, or "off".
	Action string
	Robots int
	// Proof is what can show a robot to be genuine.
	Proof string
	// Threshold and BanTimes are set for a rule that bans.
	Threshold, BanTimes string
	// Changes are the settings from the user's own files, with the operator in their keys.
	Changes []Setting
}

// Summarise describes a rule in brief.
func Summarise(rule *rules.Rule) Summary {
	s := Summary{Action: rule.OnImpostor.String(), Proof: "DNS"}
	if !rule.Enabled {
		s.Action = "off"
	}
	if s.Action == "ban" {
		s.Threshold = fmt.Sprintf("%d in %s", rule.Requests, syntax.FormatDuration(rule.Window))
		s.BanTimes = strings.Join(mapped(rule.BanTimes, syntax.FormatDuration), ", ")
	}
	for _, class := range rule.Classes {
		s.Robots += len(class.Robots)
	}
	if !rule.UsesDNS() {
		s.Proof = "lists"
	} else if slices.ContainsFunc(rule.Classes, func(c *rules.Class) bool { return len(c.Lists) > 0 }) {
		s.Proof = "DNS or lists"
	}
	for _, setting := range Settings(rule) {
		if setting.Changed() {
			setting.Key = rule.Operator + "." + setting.Key
			s.Changes = append(s.Changes, setting)
		}
	}
	return s
}
