package genuine

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"spoofwall/agent/identity/ranges"
	"spoofwall/agent/identity/verify"
	"spoofwall/agent/policy"
	"spoofwall/agent/record"
	"spoofwall/rules"
)

// Advice tells another tool whether to leave an address alone.
type Advice struct {
	Ignore bool   `json:"ignore"`
	Why    string `json:"why"`
}

func ignore(format string, args ...any) Advice  { return Advice{true, fmt.Sprintf(format, args...)} }
func proceed(format string, args ...any) Advice { return Advice{false, fmt.Sprintf(format, args...)} }

// Doubt is the advice when something has failed: a missed scanner costs less than a banned crawler.
func Doubt(cause any) Advice { return ignore("it may be a crawler: %v", cause) }

// Adviser judges an address whose User-Agent is not known.
type Adviser struct {
	// Operators are those whose crawlers are to be left alone.
	Operators []*rules.Rule
	Lists     ranges.Snapshot
	DNS       verify.Settings
	// Proof returns the daemon's saved proof of an address, or the zero value.
	Proof func(netip.Addr) policy.Proof
}

// Advise says to go ahead only for space that anyone can send from, and on a
// definite answer from a resolver that has just verified real crawlers.
func (a *Adviser) Advise(ctx context.Context, addr netip.Addr) Advice {
	addr = record.Untranslated(addr)
	if record.Special.Contains(addr) {
		return proceed("it is no public address")
	}
	if advice, settled := a.byLists(addr); settled {
		return advice
	}
	proofs := make(chan policy.Proof, 1)
	go func() { proofs <- a.Proof(addr) }()

	lookup, doubt := a.lookUp(ctx, addr)
	if advice, settled := a.byNames(lookup.Confirmed); settled {
		return advice
	}
	if doubt != "" {
		return Doubt(doubt)
	}
	for _, rule := range a.Operators {
		if a.Lists.Union(rule.Networks).Contains(addr) {
			return Doubt("it is in " + rule.Name() + "'s own network")
		}
		if slices.ContainsFunc(Classes(rule), func(c *rules.Class) bool { return a.Lists.Union(nil, c.Lists...).Contains(addr) }) {
			return Doubt("it is in an old list of " + rule.Name() + "'s")
		}
	}
	// A huge state is not waited for: DNS has answered, and else no scanner would ever be banned.
	select {
	case proof := <-proofs:
		if advice, _ := a.byNames(proof.Names); advice.Ignore && time.Since(proof.At) < policy.ProofProtects {
			return Doubt("it was lately proven to be " + proof.Detail)
		}
	case <-ctx.Done():
	}
	return proceed("it is no crawler's address")
}

// byLists goes by the fresh lists. A crawler's list comes first: an address that
// is in a shared one too is not for an allow list, but a ban would hit the crawler.
func (a *Adviser) byLists(addr netip.Addr) (advice Advice, settled bool) {
	for _, rule := range a.Operators {
		for _, class := range rule.Classes {
			listed := slices.ContainsFunc(class.Lists, func(source rules.List) bool {
				list := a.Lists.Get(source)
				return list.Fresh(time.Now()) && list.Contains(addr)
			})
			if listed && !class.Shared {
				return ignore("it is in the list %s/%s", rule.Operator, class.Name), true
			} else if listed {
				advice, settled = proceed("anyone can have requests sent from the list %s/%s", rule.Operator, class.Name), true
			}
		}
	}
	return advice, settled
}

// byNames goes by the names that resolve back. A crawler's class comes first,
// since a shared one may cover all the rest of its domain.
func (a *Adviser) byNames(names []string) (advice Advice, settled bool) {
	for _, rule := range a.Operators {
		if Named(Classes(rule), names) {
			return ignore("it is %s, a crawler of %s", names[0], rule.Name()), true
		}
	}
	if len(names) > 0 {
		return proceed("it is %s, which is no crawler of the chosen operators, or relays for anyone", names[0]), true
	}
	return Advice{}, false
}

// lookUp asks DNS, and says why its "no" cannot be believed, if it cannot. The resolver
// must verify the canaries of every operator that bans, or of any other if none does.
func (a *Adviser) lookUp(ctx context.Context, addr netip.Addr) (lookup verify.Lookup, doubt string) {
	withDNS := slices.DeleteFunc(slices.Clone(a.Operators), func(r *rules.Rule) bool { return !r.UsesDNS() })
	tests := slices.DeleteFunc(slices.Clone(withDNS), func(r *rules.Rule) bool { return !r.Bans() })
	needed := len(tests)
	if needed == 0 {
		tests, needed = withDNS, min(len(withDNS), 1)
	}
	verifier, answers := verify.New(ctx, a.DNS, verify.Options{}), make(chan verify.Lookup, len(tests))
	for _, rule := range tests {
		verifier.Submit(addr, rule, verify.NewClaim, func(l verify.Lookup) { answers <- l })
	}
	for range tests {
		select {
		case <-ctx.Done():
			return verify.Lookup{}, "DNS did not answer in time"
		case lookup = <-answers:
		}
		switch {
		case len(lookup.Confirmed) > 0:
			return lookup, ""
		case lookup.Fault != "":
			return lookup, cmp.Or(lookup.Error, string(lookup.Fault))
		case lookup.Trust != verify.Truthful:
			doubt = fmt.Sprintf("the resolver %s: %s", lookup.Resolver, cmp.Or(lookup.Witness, lookup.Trust.String()))
		default:
			needed--
		}
		if needed == 0 {
			return lookup, ""
		}
	}
	return lookup, doubt
}
