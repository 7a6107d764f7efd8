package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Line is a record as it is written, decoded but for its evidence, which costs
// more than all the rest. Its strings share memory with the text that it was
// decoded from, so whoever keeps one should clone it.
type Line struct {
	// An identity or decision from a later version is the zero one.
	Record
	// Text is the whole line, with any fields that this version lacks.
	Text string
	// RawIdentity and RawDecision are those fields as written.
	RawIdentity, RawDecision string

	evidence string // its JSON
	// foreign is the key of a value that this version cannot have written.
	foreign string
}

// Sieve is asked about the fields that come first in a record, each as soon as
// it is known. That saves decoding most of every line that a search passes over.
type Sieve interface {
	WantsTime(time.Time) bool
	WantsEvent(Event) bool
	WantsIP(netip.Addr) bool
	WantsOperator(string) bool
}

var (
	// ErrUnwanted means that the Sieve turned a record down.
	ErrUnwanted = errors.New("it is not wanted")

	errNotJSON  = errors.New("it is not one whole JSON object")
	errNoRecord = errors.New("it lacks a time, an event or an address, or one of its times or addresses is malformed")
	errPrefix   = errors.New("its prefix is not the /64 of its address")
)

// Parse reads one record, and refuses one that this version cannot have written.
func Parse(line []byte) (Record, error) {
	var l Line
	if err := l.Decode(strings.TrimSpace(string(line)), nil); err != nil {
		return l.Record, err
	}
	if l.foreign != "" {
		return l.Record, fmt.Errorf("its %s has a value that no record has", l.foreign)
	}
	err := l.decodeEvidence(&l.Evidence)
	return l.Record, err
}

// Grounds are what a rule's ban rests on.
type Grounds struct{ Site, Log, Robot, UserAgent string }

// ParseGrounds reads only those from a record that is known to be whole. It is
// many times faster than Parse, which counts when every ban is looked at.
func ParseGrounds(line []byte) (g Grounds) {
	gjson.ParseBytes(line).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "site":
			g.Site = value.Str
		case "log":
			g.Log = value.Str
		case "robot":
			g.Robot = value.Str
		case "user_agent":
			g.UserAgent = value.Str
		}
		return key.Str != "user_agent" // The others are written before it.
	})
	return g
}

// Decode reads one record with no space around it, which may be from a later
// version. The sieve may be nil.
func (l *Line) Decode(text string, sieve Sieve) (err error) {
	*l = Line{Text: text}
	if !strings.HasPrefix(text, "{") || !strings.HasSuffix(text, "}") {
		return errNotJSON
	}
	wanted := true
	gjson.Parse(text).ForEach(func(key, value gjson.Result) bool {
		err = l.set(key.Str, &value)
		wanted = sieve == nil || l.passes(key.Str, sieve)
		return wanted && err == nil
	})
	switch {
	case err != nil:
		return errNoRecord
	case !wanted:
		return ErrUnwanted
	case !validJSON(text):
		return errNotJSON
	case !l.IP.IsValid() || l.IP.Zone() != "" || l.IP.Is4In6() || l.Event == "" || l.Time.IsZero():
		return errNoRecord
	}
	if network, _ := Network(l.IP); l.Prefix.IsValid() && l.Prefix != network {
		return errPrefix
	}
	return nil
}

func (l *Line) passes(key string, sieve Sieve) bool {
	switch key {
	case "time":
		return sieve.WantsTime(l.Time)
	case "event":
		return sieve.WantsEvent(l.Event)
	case "ip":
		return sieve.WantsIP(l.IP)
	case "operator":
		return sieve.WantsOperator(l.Operator)
	}
	return true
}

// validJSON leaves long lines to the slower check, since the faster one
// recurses as deep as a line is nested.
func validJSON(text string) bool {
	if len(text) > 32<<10 {
		return json.Valid([]byte(text))
	}
	return gjson.Valid(text)
}

func (l *Line) set(key string, value *gjson.Result) (err error) {
	if value.Type == gjson.Null {
		return nil
	}
	want := gjson.String
	switch s := value.Str; key {
	case "time":
		l.Time, err = time.Parse(time.RFC3339, s)
	case "event":
		l.Event = Event(s)
	case "ip":
		l.IP, err = netip.ParseAddr(s)
	case "operator":
		l.Operator = s
	case "prefix":
		err = l.Prefix.UnmarshalText([]byte(s))
	case "proxy":
		err = l.Proxy.UnmarshalText([]byte(s))
	case "until":
		l.Until, err = time.Parse(time.RFC3339, s)
	case "identity":
		l.Identity, l.RawIdentity = Identity(l.named(key, s, identityNames)), s
	case "decision":
		l.Decision, l.RawDecision = Decision(l.named(key, s, decisionNames)), s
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
		l.Reason = Reason(s)
	case "finding":
		l.Finding = Reason(s)
	case "held":
		l.Held = Reason(s)
	case "detail":
		l.Detail = s
	case "origin":
		l.Origin = s
	case "strike":
		want, l.Strike = gjson.Number, int(value.Int())
	case "requests":
		want, l.Requests = gjson.Number, value.Int()
	case "evidence":
		want, l.evidence = gjson.JSON, value.Raw
	default:
		return nil
	}
	if value.Type != want {
		l.foreign = key
	}
	return err
}

// named returns the place of a name, or zero for one that this version lacks.
func (l *Line) named(key, name string, names []string) int {
	for i := range names {
		if names[i] == name {
			return i
		}
	}
	l.foreign = key
	return 0
}

func (l *Line) decodeEvidence(into *Evidence) error {
	if l.evidence == "" {
		return nil
	}
	return json.Unmarshal([]byte(l.evidence), into)
}

// Whole returns the record with its evidence.
func (l *Line) Whole() *Record {
	r := l.Record
	if l.decodeEvidence(&r.Evidence) != nil {
		r.Evidence = Evidence{} // Half of it could tell a false story.
	}
	return &r
}

// Answers returns the reverse names and forward addresses in the evidence, as
// written. For a table of many records, that is far cheaper than Whole.
func (l *Line) Answers() (ptr, forward []string) {
	gjson.Parse(l.evidence).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "ptr":
			ptr = texts(value)
		case "forward":
			forward = texts(value)
		}
		return ptr == nil || forward == nil
	})
	return ptr, forward
}

func texts(array gjson.Result) (values []string) {
	array.ForEach(func(_, value gjson.Result) bool {
		values = append(values, value.Str)
		return true
	})
	return values
}
