package record

import (
	"net/netip"
	"strings"

	"spoofwall/rules"
)

// Claim is one request that named a robot.
type Claim struct {
	Addr       netip.Addr `json:"ip"`
	Proxy      netip.Addr `json:"proxy,omitzero"`
	Robot      string     `json:"robot"`
	UserAgent  string     `json:"user_agent"`
	Path       string     `json:"path,omitempty"`
	Unix       int64      `json:"unix"`
	FromHeader bool       `json:"from_header,omitempty"`
	Site       Site       `json:"site,omitzero"`
	Log        string     `json:"log,omitempty"`
	// ForwardedFor is the address that an untrusted peer said it was passing on.
	ForwardedFor netip.Addr `json:"forwarded_for,omitzero"`
}

// Hit is a claim as the per-line path passes it on. Its slices are valid until
// the Sifter's next block.
type Hit struct {
	Addr, Proxy     netip.Addr
	Robot           *rules.Robot
	UserAgent, Path []byte
	Unix            int64
	Status          int
	Bytes           int64
	FromHeader      bool
	Site            *Site
	Log             string
	// ForwardedFor is the last address in the X-Forwarded-For of a peer that is not trusted.
	ForwardedFor     netip.Addr
	Route            Route
	LogsForwardedFor bool
}

// Claim returns a copy that can be kept.
func (h *Hit) Claim() Claim {
	return Claim{Addr: h.Addr, Proxy: h.Proxy, Robot: h.Robot.Name, UserAgent: string(h.UserAgent), Path: string(h.Path),
		Unix: h.Unix, FromHeader: h.FromHeader, Site: *h.Site, Log: h.Log, ForwardedFor: h.ForwardedFor}
}

// Batch is what one block of a log holds that bears on a decision.
type Batch struct {
	Hits []Hit
	// FirstHits are the places of the Hits that differ in address or site from those shortly before.
	FirstHits []int
	Sightings []Sighting
}

// Sighting is some requests of one browser, from one address to one site.
type Sighting struct {
	Addr     netip.Addr
	Site     *Site
	Agent    uint32 // a hash of the User-Agent
	Hour     Hour
	Requests uint32
	Route    Route
	SiteHash uint16 // tells most sites of one log apart
}

// Route is what a request's peer and X-Forwarded-For header say of its way here.
type Route uint8

// The routes.
const (
	Direct    Route = iota // The peer is not trusted, and sent no header.
	Forwarded              // The peer is not trusted, and sent one that names someone else.
	Resolved               // A trusted proxy named the client.
	Nameless               // A trusted proxy named no client.
	Restored               // The web server has taken the peer's address from the header.
)

// Site is what a request was for. It never changes.
type Site struct {
	Name string `json:"name"`
	// Group is the name under which its traffic is counted. Names that lead to
	// the same place share one, since they are behind the same proxy.
	Group string `json:"group"`
	// Known is true if the name is the admin's, and not only a client's word.
	Known bool `json:"known,omitempty"`
}

// SiteNamed returns the site of a name that a client may have made up.
func SiteNamed(name string) Site { return Site{Name: name, Group: strings.TrimPrefix(name, "www.")} }

// Hour is a time in hours since 1970.
type Hour uint32

// HourOf returns the hour of a Unix time.
func HourOf(unix int64) Hour { return Hour(unix / 3600) }
