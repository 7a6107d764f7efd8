package record

import (
	"maps"
	"slices"
)

// Meaning puts a reason into words.
type Meaning struct {
	// Text completes the sentence "This was decided because ...".
	Text string
	// Remedy is what an admin can do if they wanted a ban. It may be empty.
	Remedy string
}

const checkResolver = `it is tried again; if this lasts, run "spoofwall check"`

var meanings = map[Reason]Meaning{
	Listed:    {"the address is in the operator's published list", ""},
	Confirmed: {"its reverse name is the operator's, and resolves back to it", ""},

	NoPTR:           {"the address has no reverse name", ""},
	ForeignPTR:      {"its reverse name is not the operator's", ""},
	ForwardMismatch: {"its reverse name looks like the operator's, but does not resolve back to it", ""},
	NotListed:       {"the address is in none of the operator's published lists", ""},
	ReverseFails:    {"its reverse lookup keeps failing, and it is in none of the operator's published lists", ""},

	Relay:       {"the address is a proxy, which passes on other people's requests", ""},
	OtherClass:  {"the address is the operator's, but not one of this robot's", ""},
	ListStale:   {"one of the operator's lists is missing or older than 48 hours", `run "spoofwall lists" to see why`},
	NotChecked:  {"DNS was not asked", ""},
	Untrusted:   {"the resolver does not verify known genuine addresses or names", "set resolvers to one that does not filter"},
	NoCanary:    {"the operator has no canary, and the resolver knows none of the general witnesses", "add one under canaries in its rule file"},
	Timeout:     {"DNS gave no reply in time", checkResolver},
	Unreachable: {"the resolver cannot be reached", checkResolver},
	ServFail:    {"DNS answered SERVFAIL", checkResolver},
	Refused:     {"the resolver refused the query", checkResolver},
	BadReply:    {"the DNS reply was not a definite answer", checkResolver},

	SpecialAddress:  {"private, loopback and other special addresses are never banned", "test from a public address; if every client looks private, set trusted_proxies"},
	OwnAddress:      {"this host's own addresses and its resolvers are never banned", "test from another machine"},
	TrustedProxy:    {"trusted proxies are never banned", "log X-Forwarded-For, so that the client behind it is seen"},
	CDN:             {"CDNs and load balancers are never banned", `run "spoofwall setup" to act on the client behind it`},
	AllowList:       {"the address is on the allow list", `see "spoofwall allow"`},
	CrawlerList:     {"the address is in a crawler's published list", ""},
	OperatorNetwork: {"the address is in an operator's own network", ""},
	Proven:          {"the address was proven to be an operator's within the last seven days", ""},
	UnlistedProxy:   {"the address seems to be a proxy that nobody listed", `if it is your proxy, add it to trusted_proxies; "spoofwall ban" still works`},
	SharedAddress:   {"many people share the address", `if it is your proxy, set trusted_proxies; "spoofwall ban" still works`},

	RuleObserves:   {"the rule only observes", `set "on_impostor: ban" in the operator's rule file`},
	SiteObserves:   {"the site is only observed", "take it out of observe_sites"},
	HeaderAddress:  {"clients may be able to forge addresses in the log, by a request header or a newline", "log the connection's peer, remove any escape=none, and set the log's format"},
	BelowThreshold: {"it has made fewer requests than the rule allows", ""},
	DryRun:         {"this is a dry run", ""},

	Manual:       {"the admin asked for it", ""},
	ResolverLied: {"the resolver behind the ban went on to deny a genuine crawler", ""},
	RuleChanged:  {"the rules no longer ban this claim", ""},
}

// Explain puts a reason into words. One from a later version stays as it is.
func Explain(reason Reason) Meaning {
	if m, ok := meanings[reason]; ok {
		return m
	}
	return Meaning{Text: string(reason)}
}

// Reasons lists every reason, sorted.
func Reasons() []Reason { return slices.Sorted(maps.Keys(meanings)) }
