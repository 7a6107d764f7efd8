// Package accesslog turns one line of a web server's access log into a
// request. It knows bytes and fields, and nothing about crawlers.
//
// Much of a line is written by the client, who must never decide how the line
// is read. Three rules see to that:
//
//   - A field ends at a byte that the server escapes in values. Where a format
//     has no such byte, every possible end is tried, and a line with two
//     readings is refused (matcher.go).
//   - With no format given, a line is read by the shapes of its fields
//     (sketch.go), and only if it has one address that can be the peer. What
//     lines teach is used once several clients bear it out (recognise.go).
//   - Built-in and recognised formats are data for the engine that reads pasted
//     ones (builtin.go), so there is one reader to get right.
package accesslog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Spec says how a log is written. The zero value recognises it per file.
type Spec struct {
	// Format is empty, a built-in name, or an nginx log_format or Apache
	// LogFormat: the bare string or the whole directive.
	Format string
	Keys   Keys
	// Others are further formats that write to the same file.
	Others []string
	// FromHeader marks every request as FromHeader, for a server that takes
	// the client's word for its address.
	FromHeader bool
	// Fallback has lines that fit no given format recognised as if none were
	// given, as for those written before the server's configuration changed.
	Fallback bool
}

// Keys are dotted paths into a JSON line. An empty one means the usual keys.
type Keys struct{ Peer, UserAgent, ForwardedFor, Time, Path, Status, Bytes string }

// Format is a compiled Spec. It is safe for concurrent use.
type Format struct {
	given      []*layout // in order of precedence
	guess      bool      // no format was given
	fallback   bool      // one was, but lines that do not fit it are recognised
	several    bool      // more than one was
	pasted     bool      // they spell out the server's escaping, as a name does not
	w3c        bool      // a #Fields line may define the columns
	fromHeader bool
	forgery    string // how a client can forge the address, if it can
}

// Compile checks a Spec and prepares it for reading.
func Compile(spec Spec) (*Format, error) {
	text := strings.TrimSpace(spec.Format)
	if text == "" && spec.Keys == (Keys{}) && len(spec.Others) == 0 {
		return &Format{guess: true, w3c: true, fromHeader: spec.FromHeader}, nil
	}
	layouts, err := givenLayouts(text, spec)
	if err != nil {
		return nil, err
	}
	f := &Format{given: layouts, fallback: spec.Fallback, several: len(spec.Others) > 0, w3c: text == w3cName}
	for _, l := range layouts {
		l.given = true
		f.forgery = cmp.Or(f.forgery, l.forgery)
		f.pasted = f.pasted || l.name == customName && !spec.Fallback
	}
	f.fromHeader = spec.FromHeader || f.forgery != ""
	return f, nil
}

// Forgeable reports whether the format lets a client choose the address that
// is logged, and if so why. Its requests are then marked FromHeader. It speaks
// of the given formats alone, and not of Spec.FromHeader.
func (f *Format) Forgeable() (why string, forgeable bool) { return f.forgery, f.forgery != "" }

// givenLayouts compiles a format and the others that share its file. One that
// lacks a field we need is an error only if all do.
func givenLayouts(text string, spec Spec) ([]*layout, error) {
	texts := spec.Others
	if text != "" || len(texts) == 0 || spec.Keys != (Keys{}) {
		texts = append([]string{text}, texts...)
	}
	var (
		all     []*layout
		lacking error
	)
	for _, text := range texts {
		layouts, err := layoutsFor(strings.TrimSpace(text), spec.Keys)
		switch {
		case errors.Is(err, errNoPeer), errors.Is(err, errNoUserAgent):
			lacking = cmp.Or(lacking, err)
		case err != nil:
			return nil, err
		default:
			all = append(all, layouts...)
		}
	}
	if len(all) == 0 && lacking != nil {
		return nil, lacking
	}
	if len(texts) > 1 {
		// A format that extends another must come first, or its added fields go unread.
		slices.SortStableFunc(all, func(a, b *layout) int { return len(b.steps) - len(a.steps) })
	}
	return all, nil
}

func layoutsFor(text string, keys Keys) ([]*layout, error) {
	if keys != (Keys{}) {
		if text != "" && text != jsonName {
			return nil, errors.New("keys are for JSON logs and cannot be combined with another format; remove one of the two")
		}
		l, err := jsonLayout(keys)
		return []*layout{l}, err
	}
	if captures, ok := strings.CutPrefix(text, haproxyName+" "); ok {
		return haproxyLayouts(captures)
	}
	if strings.ContainsAny(text, "$%") {
		l, err := compilePasted(text)
		return []*layout{l}, err
	}
	if !slices.Contains(Names(), text) {
		return nil, fmt.Errorf("unknown log format %q; paste your log_format or LogFormat, or use one of: %s",
			text, strings.Join(Names(), ", "))
	}
	return builtinLayouts(text), nil
}

// NewParser returns a parser for one file.
func (f *Format) NewParser() *Parser { return &Parser{format: f} }
