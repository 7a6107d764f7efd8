package control

import (
	"time"

	"spoofwall/agent/health"
	"spoofwall/agent/record"
	"spoofwall/agent/serve/gate"
)

// Status is the health of a running daemon.
type Status struct {
	Version  string           `json:"version"`
	Started  time.Time        `json:"started"`
	DryRun   bool             `json:"dry_run"`
	Healthy  bool             `json:"healthy"`
	Ports    []uint16         `json:"ports"`
	Warnings []health.Warning `json:"warnings"`
	Sources  []Source         `json:"sources"`
	// Claims counts the decisions since the start, one per address and robot.
	Claims []Count `json:"claims"`
	// Checking and Waiting are the claims not decided yet: on their first
	// lookup, and between retries.
	Checking  int          `json:"checking"`
	Waiting   int          `json:"waiting"`
	Bans      int          `json:"bans"`
	Dropped   uint64       `json:"packets_dropped"`
	Resolvers []Resolver   `json:"resolvers"`
	Lists     []List       `json:"lists"`
	Gate      *gate.Counts `json:"gate,omitempty"`
	Fleet     *Fleet       `json:"fleet,omitempty"`
}

// Source is one followed log.
type Source struct {
	Name     string `json:"name"`
	Format   string `json:"format,omitempty"`
	Lines    int64  `json:"lines"`
	Unparsed int64  `json:"unparsed"`
	Claims   int64  `json:"claims"`
	// TooOld counts the claims that were over an hour old when read.
	TooOld int64  `json:"too_old"`
	Lag    int64  `json:"lag_bytes"`
	Error  string `json:"error,omitempty"`
}

// Count is how often one kind of decision was made.
type Count struct {
	Identity record.Identity `json:"identity"`
	Decision record.Decision `json:"decision"`
	Reason   record.Reason   `json:"reason"`
	Count    int64           `json:"count"`
}

// Resolver is the last check of one resolver for one operator.
type Resolver struct {
	Address  string    `json:"address"`
	Operator string    `json:"operator"`
	Trusted  bool      `json:"trusted"`
	State    string    `json:"state"`
	Checked  time.Time `json:"checked"`
}

// List is the state of one address list.
type List struct {
	Owner   string    `json:"owner"`
	URL     string    `json:"url"`
	Entries int       `json:"entries"`
	Fetched time.Time `json:"fetched,omitzero"`
	Fresh   bool      `json:"fresh"`
	Error   string    `json:"error,omitempty"`
}

// Fleet is the state of the link to the other servers.
type Fleet struct {
	Name      string `json:"name"`
	Connected bool   `json:"connected"`
	Error     string `json:"error,omitempty"`
	Sent      int64  `json:"sent"`
	Received  int64  `json:"received"`
	// Refused counts the bans that a guard of this server stopped.
	Refused   int64 `json:"refused"`
	Malformed int64 `json:"malformed"`
	// NameTaken is true while another running server has the same name.
	NameTaken bool `json:"name_taken,omitempty"`
}
