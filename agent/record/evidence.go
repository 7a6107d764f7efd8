package record

import (
	"net/netip"
	"time"
)

// Evidence is what an identity rests on, as the ban log keeps it.
type Evidence struct {
	Checked  time.Time    `json:"checked,omitzero"`
	Resolver string       `json:"resolver,omitempty"`
	Trusted  bool         `json:"trusted,omitempty"`
	Witness  string       `json:"witness,omitempty"`
	PTR      []string     `json:"ptr,omitzero"`
	Forward  []netip.Addr `json:"forward,omitzero"`
	Error    string       `json:"error,omitempty"`
	Lists    []Listing    `json:"lists,omitempty"`
}

// Listing is what one list said about an address.
type Listing struct {
	URL      string    `json:"url"`
	Fetched  time.Time `json:"fetched"`
	Contains bool      `json:"contains"`
	Stale    bool      `json:"stale,omitempty"`
}
