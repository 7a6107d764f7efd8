// Package record is the vocabulary that all stages share: claims, identities,
// decisions, the reasons for them in codes and in words, and the record of a
// decision with its one encoding.
package record

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/netip"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxText is how much of a User-Agent or path a record keeps.
const MaxText = 1024

// Event is what a record reports: a decision's name, or UnbanEvent.
type Event string

// The events that change who is dropped.
const (
	BanEvent   Event = "ban"
	UnbanEvent Event = "unban"
)

// RefuseEvent is the gate's first refusal of an address and robot. It bans nobody.
const RefuseEvent Event = "refuse"

// Events lists every event.
var Events = []Event{"allow", "spare", "wait", "observe", BanEvent, UnbanEvent, RefuseEvent}

// Record is one decision about one address, with its evidence.
type Record struct {
	Time  time.Time  `json:"time"`
	Event Event      `json:"event"`
	IP    netip.Addr `json:"ip"`
	// Prefix is set when the ban covers the address's whole /64.
	Prefix netip.Prefix `json:"prefix,omitzero"`
	// Proxy is the trusted proxy that the request came through.
	Proxy netip.Addr `json:"proxy,omitzero"`
	Site  string     `json:"site,omitempty"`
	// Log is the access log that the request was read from.
	Log       string   `json:"log,omitempty"`
	Operator  string   `json:"operator,omitempty"`
	Class     string   `json:"class,omitempty"`
	Robot     string   `json:"robot,omitempty"`
	UserAgent string   `json:"user_agent,omitempty"`
	Path      string   `json:"path,omitempty"`
	Identity  Identity `json:"identity"`
	// Reason is the guard for a spare, the cause for an unban, and otherwise
	// what the identity rests on.
	Reason Reason `json:"reason"`
	// Detail is the CDN, operator or host behind a guard, or the admin's note.
	Detail string `json:"detail,omitempty"`
	// Finding is what the identity rests on, when Reason says something else.
	Finding  Reason   `json:"finding,omitempty"`
	Decision Decision `json:"decision"`
	// Held says why an impostor is only observed.
	Held  Reason    `json:"held,omitempty"`
	Until time.Time `json:"until,omitzero"`
	// Strike counts the address's bans, this one included unless it is lifted.
	Strike int `json:"strike,omitempty"`
	// Origin is the other server that made the ban.
	Origin string `json:"origin,omitempty"`
	// Requests is how many requests of a scanned log the record stands for.
	Requests int64    `json:"requests,omitempty"`
	Evidence Evidence `json:"evidence"`
}

// Target is what a ban or unban covers.
func (r *Record) Target() netip.Prefix {
	if r.Prefix.IsValid() {
		return r.Prefix
	}
	return Single(r.IP)
}

// Subject is the record's target as people write it.
func (r *Record) Subject() string { return Subject(r.Target()) }

// Subject is a target as people write it.
func Subject(target netip.Prefix) string {
	if target.IsSingleIP() {
		return target.Addr().String()
	}
	return target.String()
}

// Stamp gives a time the precision and zone that records use.
func Stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }

// AppendJSON appends v as one line. Characters that could act on a terminal are
// escaped, which JSON itself does only for some.
func AppendJSON(dst []byte, v any) []byte {
	buf := bytes.NewBuffer(dst)
	enc := json.NewEncoder(buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		panic(err) // Only a type that JSON cannot hold, which is a bug.
	}
	out := buf.Bytes()
	for i := len(dst); i < len(out); i++ {
		if out[i] >= utf8.RuneSelf-1 {
			return appendEscaped(out[:i], string(out[i:]))
		}
	}
	return out
}

func appendEscaped(dst []byte, text string) []byte {
	for _, r := range text {
		if r == '\n' || unicode.IsGraphic(r) {
			dst = utf8.AppendRune(dst, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			dst = fmt.Appendf(dst, `\u%04x`, unit)
		}
	}
	return dst
}
