package record

// Reason is a short code for why something was found or decided.
type Reason string

// The reasons for an identity.
const (
	Listed    Reason = "listed"
	Confirmed Reason = "dns-confirmed"

	NoPTR           Reason = "no-ptr"
	ForeignPTR      Reason = "foreign-ptr"
	ForwardMismatch Reason = "forward-mismatch"
	NotListed       Reason = "not-listed"
	ReverseFails    Reason = "reverse-always-fails"

	Relay       Reason = "relay"
	OtherClass  Reason = "other-class"
	ListStale   Reason = "list-stale"
	NotChecked  Reason = "not-checked"
	Untrusted   Reason = "resolver-untrusted"
	NoCanary    Reason = "no-canary"
	Timeout     Reason = "dns-timeout"
	Unreachable Reason = "dns-unreachable"
	ServFail    Reason = "dns-servfail"
	Refused     Reason = "dns-refused"
	BadReply    Reason = "dns-bad-reply"
)

// The guards.
const (
	SpecialAddress  Reason = "special-address"
	OwnAddress      Reason = "own-address"
	TrustedProxy    Reason = "trusted-proxy"
	CDN             Reason = "cdn"
	AllowList       Reason = "allow-list"
	CrawlerList     Reason = "crawler-list"
	OperatorNetwork Reason = "operator-network"
	Proven          Reason = "proven-crawler"
	SharedAddress   Reason = "shared-address"
	UnlistedProxy   Reason = "unlisted-proxy"
)

// Why an impostor is only observed.
const (
	RuleObserves   Reason = "rule-observes"
	SiteObserves   Reason = "site-observes"
	HeaderAddress  Reason = "address-from-header"
	BelowThreshold Reason = "below-threshold"
	DryRun         Reason = "dry-run"
)

// Why a ban began or ended, when no identity or guard is the cause.
const (
	Manual       Reason = "manual"
	ResolverLied Reason = "resolver-lied"
	RuleChanged  Reason = "rule-changed"
)
