package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"spoofwall/agent/config"
	"spoofwall/agent/review/report"
	"spoofwall/rules"
	"spoofwall/rules/syntax"
)

// setting is one key of a rule, with the place that set it.
type setting struct {
	Key    string   `json:"key"`
	Values []string `json:"values"`
	From   string   `json:"from"`
}

func (a *app) rulesCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rules [OPERATOR...]",
		Short: "Show the rules in force, and which file set what",
		Long: `Show the rules that the configuration gives: a line for each operator, or every
key of the named ones with the file and line that set it.` + exitCodes("shown", "a file has a mistake"),
		Example: `  spoofwall rules
  spoofwall rules google`,
		RunE: func(_ *cobra.Command, args []string) error {
			cfg, err := config.Load(a.flags)
			if err != nil {
				return err
			}
			chosen, err := chooseRules(cfg.Rules, args)
			if err != nil {
				return err
			}
			if len(args) == 0 && !a.json {
				a.summariseRules(chosen)
				return nil
			}
			for _, rule := range chosen {
				a.printRule(rule)
			}
			return nil
		},
	}
}

func chooseRules(set *rules.Set, names []string) ([]*rules.Rule, error) {
	if len(names) == 0 {
		return set.Rules, nil
	}
	operators := mapped(set.Rules, func(r *rules.Rule) string { return r.Operator })
	var chosen []*rules.Rule
	for _, name := range names {
		i, err := syntax.ParseEnum(name, operators)
		if err != nil {
			return nil, usagef("no such operator: %w", err)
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

func settingsOf(rule *rules.Rule) []setting {
	var settings []setting
	add := func(origins syntax.Origins, prefix, key string, values []string) {
		pos, set := origins[key]
		if !set && len(values) == 0 {
			return
		}
		from := "default"
		if set {
			from = pos.String()
		}
		settings = append(settings, setting{prefix + key, append([]string{}, values...), from})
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

func (s setting) changed() bool {
	return s.From != "default" && !strings.HasPrefix(s.From, config.BuiltIn)
}

func (a *app) printRule(rule *rules.Rule) {
	settings := settingsOf(rule)
	if a.json {
		a.printJSON(struct {
			Operator string    `json:"operator"`
			Settings []setting `json:"settings"`
		}{rule.Operator, settings})
		return
	}
	a.out.Linef(report.Bold, "%s", rule.Operator)
	var rows [][]report.Cell
	for _, s := range settings {
		from := report.Cell{Text: s.From, Style: report.Dim}
		if s.changed() {
			from.Style = report.Yellow
		}
		row := []report.Cell{{Text: s.Key}, from, {Text: "[]"}}
		for i, value := range s.Values {
			switch last := &row[2].Text; {
			case i == 0:
				*last = value
			case len(*last)+len(value) < 70:
				*last += ", " + value
			default:
				rows, row = append(rows, row), report.Cells("", "", value)
			}
		}
		rows = append(rows, row)
	}
	a.out.Table([]string{"KEY", "SET BY", "VALUE"}, rows)
}

func (a *app) summariseRules(all []*rules.Rule) {
	var rows [][]report.Cell
	var changes []setting
	for _, rule := range all {
		action, robots, proof := rule.OnImpostor.String(), 0, "DNS"
		if !rule.Enabled {
			action = "off"
		}
		for _, class := range rule.Classes {
			robots += len(class.Robots)
		}
		if !rule.UsesDNS() {
			proof = "lists"
		} else if slices.ContainsFunc(rule.Classes, func(c *rules.Class) bool { return len(c.Lists) > 0 }) {
			proof = "DNS or lists"
		}
		for _, s := range slices.DeleteFunc(settingsOf(rule), func(s setting) bool { return !s.changed() }) {
			s.Key = rule.Operator + "." + s.Key
			changes = append(changes, s)
		}
		row := report.Cells(rule.Operator, action, fmt.Sprint(robots), proof)
		if action == "ban" {
			row[1].Style = report.Red
			row = append(row, report.Cells(fmt.Sprintf("%d in %s", rule.Requests, syntax.FormatDuration(rule.Window)),
				strings.Join(mapped(rule.BanTimes, syntax.FormatDuration), ", "))...)
		}
		rows = append(rows, row)
	}
	a.out.Table([]string{"OPERATOR", "IMPOSTORS", ">ROBOTS", "PROOF", "REQUESTS", "BAN TIMES"}, rows)
	section(a.out, changes, []string{"YOUR CHANGES", "SET BY", "VALUE"}, func(s setting) []string {
		return []string{s.Key, s.From, cmp.Or(strings.Join(s.Values, ", "), "[]")}
	})
}
