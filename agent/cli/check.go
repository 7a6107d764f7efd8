package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"spoofwall/agent"
	"spoofwall/agent/config"
	"spoofwall/agent/review/check"
	"spoofwall/agent/review/report"
	"spoofwall/rules/syntax"
)

func (a *app) checkCommand() *cobra.Command {
	var filesOnly, all bool
	cmd := &cobra.Command{
		Use:   "check [LOG...]",
		Short: "Check the configuration, the rules and the surroundings",
		Long: `Report every mistake in the configuration and rule files, and run the rules'
examples. If there is none, try the surroundings: the logs, the resolvers, the
lists, nftables, the fleet, and whether another firewall drops a crawler. It
changes no ban.` + exitCodes("nothing failed, though there may be warnings", "something failed"),
		Example: `  sudo spoofwall check
  spoofwall check --files-only --config ./spoofwall.yaml`,
		RunE: func(cmd *cobra.Command, args []string) error {
			a.flags.Logs = args
			cfg, err := config.Load(a.flags)
			problems, _ := errors.AsType[syntax.Problems](err)
			findings := check.Files(cfg, problems)
			if !failed(findings) && !filesOnly {
				lists := refresh(cmd.Context(), a.listStore(cfg, false), true)
				evidence, unread := agent.SavedEvidence(cfg)
				findings = append(findings, check.Surroundings(cmd.Context(), cfg, lists, evidence)...)
				findings = append(findings, check.OtherFirewalls(cmd.Context(), cfg, lists, evidence, unread)...)
			}
			if !all && !a.json {
				findings = check.Summarise(findings)
			}
			for _, f := range findings {
				if a.json {
					a.printJSON(f)
					continue
				}
				style := map[check.Outcome]report.Style{check.OK: report.Green, check.Warn: report.Yellow, check.Fail: report.Red}[f.Outcome]
				a.out.Table(nil, [][]report.Cell{{{Text: fmt.Sprintf("%-4s", f.Outcome), Style: style}, {Text: f.Subject + ": " + f.Text}}})
			}
			if failed(findings) {
				return exitError{code: exitFailed}
			}
			return cmd.Context().Err()
		},
	}
	cmd.Flags().BoolVar(&filesOnly, "files-only", false, "check the files, and not the surroundings")
	cmd.Flags().BoolVar(&all, "all", false, "show a line for every log, however many there are")
	a.formatFlag(cmd)
	return cmd
}

func failed(findings []check.Finding) bool {
	return slices.ContainsFunc(findings, func(f check.Finding) bool { return f.Outcome == check.Fail })
}
