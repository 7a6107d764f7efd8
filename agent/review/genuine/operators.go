package genuine

import (
	"fmt"
	"slices"
	"strings"

	"spoofwall/rules"
)

// Operators returns the rules of some names, in the set's order. The name "all"
// stands for every enabled one, and no name for those whose impostors are banned.
func Operators(set *rules.Set, names []string) ([]*rules.Rule, error) {
	var known []string
	for _, rule := range set.Rules {
		known = append(known, rule.Operator)
	}
	among := func(list []string, name string) bool {
		return slices.ContainsFunc(list, func(other string) bool { return strings.EqualFold(strings.TrimSpace(other), strings.TrimSpace(name)) })
	}
	for _, name := range names {
		if !among(append(known, "all"), name) {
			return nil, fmt.Errorf("there is no operator %q; choose from all, %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(set.Rules), func(rule *rules.Rule) bool {
		chosen := among(names, rule.Operator) || rule.Enabled && among(names, "all") || rule.Bans() && len(names) == 0
		return !chosen
	}), nil
}

// Lists returns the lists of the operators' classes.
func Lists(operators []*rules.Rule) []rules.List {
	var lists []rules.List
	for _, rule := range operators {
		for _, class := range rule.Classes {
			lists = append(lists, class.Lists...)
		}
	}
	return lists
}
