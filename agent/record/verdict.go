package record

import "spoofwall/rules/syntax"

// Identity is what the evidence says about a claim.
type Identity uint8

// The identities. The zero value is the one that bans nobody.
const (
	Unknown Identity = iota
	Genuine
	Impostor
)

var identityNames = []string{"unknown", "genuine", "impostor"}

func (i Identity) String() string { return identityNames[i] }

// MarshalText gives the identity's name.
func (i Identity) MarshalText() ([]byte, error) { return []byte(i.String()), nil }

// UnmarshalText reads an identity's name.
func (i *Identity) UnmarshalText(text []byte) error {
	n, err := syntax.ParseEnum(string(text), identityNames)
	*i = Identity(n)
	return err
}

// Decision is what is done about a claim.
type Decision uint8

// The decisions. The zero value bans nobody.
const (
	Wait Decision = iota
	Allow
	Spare
	Observe
	Ban
)

var decisionNames = []string{"wait", "allow", "spare", "observe", "ban"}

func (d Decision) String() string { return decisionNames[d] }

// MarshalText gives the decision's name.
func (d Decision) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads a decision's name.
func (d *Decision) UnmarshalText(text []byte) error {
	n, err := syntax.ParseEnum(string(text), decisionNames)
	*d = Decision(n)
	return err
}
