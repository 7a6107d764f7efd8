package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"spoofwall/agent/config"
	"spoofwall/agent/review/report"
	"spoofwall/agent/review/rulebook"
	"spoofwall/rules"
)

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
			chosen, err := rulebook.Choose(cfg.Rules, args)
			if err != nil {
				return usagef("%w", err)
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

func (a *app) printRule(rule *rules.Rule) {
	settings := rulebook.Settings(rule)
	if a.json {
		a.printJSON(struct {
			Operator string             `json:"operator"`
			Settings []rulebook.Setting `json:"settings"`
		}{rule.Operator, settings})
		return
	}
	a.out.Linef(report.Bold, "%s", rule.Operator)
	var rows [][]report.Cell
	for _, s := range settings {
		from := report.Cell{Text: s.From, Style: report.Dim}
		if s.Changed() {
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
	var changes []rulebook.Setting
	for _, rule := range all {
		s := rulebook.Summarise(rule)
		changes = append(changes, s.Changes...)
		row := report.Cells(rule.Operator, s.Action, fmt.Sprint(s.Robots), s.Proof)
		if s.Threshold != "" {
			row[1].Style = report.Red
			row = append(row, report.Cells(s.Threshold, s.BanTimes)...)
		}
		rows = append(rows, row)
	}
	a.out.Table([]string{"OPERATOR", "IMPOSTORS", ">ROBOTS", "PROOF", "REQUESTS", "BAN TIMES"}, rows)
	section(a.out, changes, []string{"YOUR CHANGES", "SET BY", "VALUE"}, func(s rulebook.Setting) []string {
		return []string{s.Key, s.From, cmp.Or(strings.Join(s.Values, ", "), "[]")}
	})
}
