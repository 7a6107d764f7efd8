// Package history reads the ban log and its rotated copies, chooses records
// from them and adds them up. It needs no daemon, and its memory does not grow
// with the log.
package history

import (
	"encoding/json"
	"errors"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"spoofwall/agent/record"

	"github.com/tidwall/gjson"
)

// Line is one record of the ban log. Its strings share memory with the lines
// around it, so whoever keeps one must clone it.
type Line struct {
	// Record lacks its evidence, which costs more to decode than all the rest.
	// An identity or decision from a later version is the zero one.
	record.Record
	// Text is the line as written, with any fields that this version lacks.
	Text string
	// RawIdentity and RawDecision are those fields as written.
	RawIdentity, RawDecision string
	// RawEvidence is the JSON of the evidence.
	RawEvidence string
}

// Whole returns the record with its evidence.
func (l *Line) Whole() *record.Record {
	r := l.Record
	if json.Unmarshal([]byte(l.RawEvidence), &r.Evidence) != nil {
		r.Evidence = record.Evidence{} // Half of it could tell a false story.
	}
	return &r
}

// Filter chooses records. The zero value chooses all.
type Filter struct {
	// Target chooses the addresses in it, and the /64 bans that touch it.
	Target netip.Prefix
	// A record must have one of each of these. A reason may be the one that held a ban back.
	Operators, Events, Reasons []string
	// Sites are host names, or the paths or base names of logs.
	Sites []string
	// Since is inclusive, and Until exclusive.
	Since, Until time.Time
}

func among(values []string, value string) bool {
	return len(values) == 0 || slices.ContainsFunc(values, func(v string) bool { return strings.EqualFold(v, value) })
}

func (f *Filter) during(t time.Time) bool {
	return (f.Since.IsZero() || !t.Before(f.Since)) && (f.Until.IsZero() || t.Before(f.Until))
}

// near reports whether a record of this address could touch the target.
func (f *Filter) near(addr netip.Addr) bool {
	network, _ := record.Network(addr)
	return !f.Target.IsValid() || f.Target.Contains(addr) || f.Target.Overlaps(network)
}

// chooses tests what decode could not, because it rests on fields that may be absent.
func (f *Filter) chooses(l *Line) bool {
	return (!f.Target.IsValid() || f.Target.Overlaps(l.Target())) && among(f.Operators, l.Operator) &&
		(among(f.Sites, l.Site) || l.Site != "" && among(f.Sites, filepath.Base(l.Site))) &&
		(among(f.Reasons, string(l.Reason)) || among(f.Reasons, string(l.Held)))
}

var (
	errNotChosen = errors.New("the filter does not choose it")
	errNotJSON   = errors.New("it is not one whole JSON object")
	errNoRecord  = errors.New("it lacks a time, an event or an address, or one of its times or addresses is malformed")
)

// decode stops at the first field that the filter rejects. The time, event and
// address come first in a record, so most of a rejected line is never read.
func (l *Line) decode(text string, f *Filter) (err error) {
	if text[0] != '{' || text[len(text)-1] != '}' {
		return errNotJSON
	}
	*l = Line{Text: text}
	wanted := true
	gjson.Parse(text).ForEach(func(key, value gjson.Result) bool {
		switch s := value.Str; key.Str {
		case "time":
			l.Time, err = time.Parse(time.RFC3339, s)
			wanted = f.during(l.Time)
		case "event":
			l.Event, wanted = record.Event(s), among(f.Events, s)
		case "ip":
			l.IP, err = netip.ParseAddr(s)
			wanted = f.near(l.IP)
		case "operator":
			l.Operator, wanted = s, among(f.Operators, s)
		default:
			err = l.set(key.Str, &value)
		}
		return wanted && err == nil
	})
	switch {
	case err != nil:
		return errNoRecord
	case !wanted:
		return errNotChosen
	case !gjson.Valid(text):
		return errNotJSON
	case !l.sound():
		return errNoRecord
	case !f.chooses(l):
		return errNotChosen
	}
	return nil
}

func (l *Line) sound() bool {
	network, _ := record.Network(l.IP)
	return l.IP.IsValid() && l.IP.Zone() == "" && l.Event != "" && !l.Time.IsZero() && (!l.Prefix.IsValid() || l.Prefix == network)
}

func (l *Line) set(key string, value *gjson.Result) (err error) {
	if value.Type == gjson.Null {
		return nil
	}
	switch s := value.Str; key {
	case "prefix":
		l.Prefix, err = netip.ParsePrefix(s)
	case "proxy":
		l.Proxy, err = netip.ParseAddr(s)
	case "until":
		l.Until, err = time.Parse(time.RFC3339, s)
	case "identity":
		l.Identity, l.RawIdentity = named(s, record.Impostor), s
	case "decision":
		l.Decision, l.RawDecision = named(s, record.Ban), s
	case "site":
		l.Site = s
	case "log":
		l.Log = s
	case "class":
		l.Class = s
	case "robot":
		l.Robot = s
	case "user_agent":
		l.UserAgent = s
	case "path":
		l.Path = s
	case "reason":
		l.Reason = record.Reason(s)
	case "finding":
		l.Finding = record.Reason(s)
	case "held":
		l.Held = record.Reason(s)
	case "detail":
		l.Detail = s
	case "origin":
		l.Origin = s
	case "strike":
		l.Strike = int(value.Int())
	case "requests":
		l.Requests = value.Int()
	case "evidence":
		l.RawEvidence = value.Raw
	}
	return err
}

// named finds the value of a name among those up to last, or else gives zero.
func named[E interface {
	~uint8
	String() string
}](name string, last E) E {
	for last > 0 && last.String() != name {
		last--
	}
	return last
}

// revive decodes a copy of a line that was sound before.
func revive(text []byte) *Line {
	l := new(Line)
	_ = l.decode(string(text), &Filter{})
	return l
}
