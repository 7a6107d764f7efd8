package check

import "strings"

// manyLogs is how many logs' findings of one outcome are shown one by one.
const manyLogs = 10

// Summarise puts one finding in the place of many about logs: of all that are
// fine, and of the problems after the first few.
func Summarise(findings []Finding) (shown []Finding) {
	isLog := func(f Finding) bool { return strings.HasPrefix(f.Subject, "log ") }
	total, seen := map[Outcome]int{}, map[Outcome]int{}
	for _, f := range findings {
		if isLog(f) {
			total[f.Outcome]++
		}
	}
	for _, f := range findings {
		if !isLog(f) || total[f.Outcome] <= manyLogs {
			shown = append(shown, f)
			continue
		}
		seen[f.Outcome]++
		switch n := seen[f.Outcome]; {
		case f.Outcome == OK && n == 1:
			shown = append(shown, found(OK, "logs", "%d are readable and understood; --all shows each", total[OK]))
		case f.Outcome != OK && n < manyLogs:
			shown = append(shown, f)
		case f.Outcome != OK && n == manyLogs:
			shown = append(shown, found(f.Outcome, "logs", "%d more have a problem; --all shows each", total[f.Outcome]-manyLogs+1))
		}
	}
	return shown
}
