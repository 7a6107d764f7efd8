package history

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"spoofwall/agent/record"
	"spoofwall/rules"
	"spoofwall/rules/syntax"
)

// ParseSince reads the start of a span: an age, a date, or a date and time. No text is no limit.
func ParseSince(text string, now time.Time) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if age, err := syntax.ParseDuration(text); err == nil {
		return now.Add(-age), nil
	}
	t, err := syntax.ParseTime(text)
	if err != nil {
		return t, fmt.Errorf("%q is neither an age nor a date; write it as 2d, 2027-03-31 or 2027-03-31T18:00", text)
	}
	return t, nil
}

// ParseUntil is ParseSince for the end of a span, where a date alone includes that day.
func ParseUntil(text string, now time.Time) (time.Time, error) {
	t, err := ParseSince(text, now)
	if _, notDate := time.Parse(time.DateOnly, text); err == nil && notDate == nil {
		t = t.AddDate(0, 0, 1)
	}
	return t, err
}

// EventNames lists the events that this version writes.
func EventNames() []string { return names(record.Events) }

// ReasonNames lists the reasons that this version gives.
func ReasonNames() []string { return names(record.Reasons()) }

func names[S ~string](values []S) (texts []string) {
	for _, value := range values {
		texts = append(texts, string(value))
	}
	return texts
}

// Typos are a filter's values that neither this version nor, so far, the log
// knows. The log gets its say, since it may come from other rules or a later version.
type Typos []Typo

// Typo is a value that may be mistyped.
type Typo struct {
	field, value string
	choices      []string
}

func (t Typo) Error() string {
	return fmt.Sprintf("%s: unknown value %q; %s", t.field, t.value, syntax.Suggest(t.value, t.choices))
}

// Tidy trims the filter's values, and returns those that may be mistyped.
func (f *Filter) Tidy(set *rules.Set) (typos Typos) {
	var operators []string
	for _, rule := range set.Rules {
		operators = append(operators, rule.Operator)
	}
	check := func(field string, values, choices []string) {
		for i := range values {
			values[i] = strings.TrimSpace(values[i])
			if !slices.Contains(choices, strings.ToLower(values[i])) {
				typos = append(typos, Typo{field, values[i], choices})
			}
		}
	}
	check("event", f.Events, EventNames())
	check("operator", f.Operators, operators)
	check("reason", f.Reasons, ReasonNames())
	return typos
}

// Acquit drops the values that a record has.
func (t *Typos) Acquit(l *record.Line) {
	*t = slices.DeleteFunc(*t, func(typo Typo) bool {
		has := func(value string) bool { return strings.EqualFold(value, typo.value) }
		return has(string(l.Event)) || has(l.Operator) || has(string(l.Reason)) || has(string(l.Held))
	})
}
