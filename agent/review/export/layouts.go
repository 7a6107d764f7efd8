package export

import (
	"bytes"
	"fmt"
	"net/netip"
	"strings"

	"go4.org/netipx"

	"spoofwall/agent/record"
)

// Layout is one tool's way of writing an allow list.
type Layout struct {
	Name string
	// HasComments is true if the text itself says what the list lacks.
	HasComments bool
	write       func(*bytes.Buffer, List)
}

// Layouts are all of them, the default first. Operators' names need no escaping
// in any, since rule files allow only letters, digits, dots, dashes and underscores.
var Layouts = []Layout{
	{"prefixes", false, prefixes},
	{"nginx", true, nginx},
	{"crowdsec", true, crowdsec},
	{"anubis", true, anubis},
}

// JSON is one object for each prefix.
var JSON = Layout{"json", false, jsonLines}

// Text returns the list in a layout. It holds no time, so it changes only with the addresses and notes.
func (l List) Text(layout Layout) ([]byte, error) {
	if len(l.Spaces) == 0 {
		return nil, ErrEmpty
	}
	var b bytes.Buffer
	if layout.HasComments {
		b.WriteString("# Search crawlers' addresses, written by \"spoofwall export\".\n")
		for _, note := range l.Notes() {
			// A note may quote a server's error, which must not end the comment.
			fmt.Fprintf(&b, "# Incomplete: %s\n", strings.Map(printableASCII, note))
		}
	}
	layout.write(&b, l)
	return b.Bytes(), nil
}

func printableASCII(r rune) rune {
	if r < ' ' || r > '~' {
		return '?'
	}
	return r
}

// merged returns every operator's prefixes, each address once.
func (l List) merged() []netip.Prefix {
	var all netipx.IPSetBuilder
	for _, space := range l.Spaces {
		all.AddSet(space.Set)
	}
	set, _ := all.IPSet() // Only invalid ranges fail.
	return set.Prefixes()
}

func prefixes(b *bytes.Buffer, l List) {
	for _, prefix := range l.merged() {
		fmt.Fprintln(b, prefix)
	}
}

func jsonLines(b *bytes.Buffer, l List) {
	type line struct {
		Operator string       `json:"operator"`
		Prefix   netip.Prefix `json:"prefix"`
	}
	for _, space := range l.Spaces {
		for _, prefix := range space.Set.Prefixes() {
			b.Write(record.AppendJSON(nil, line{space.Operator, prefix}))
		}
	}
}

// nginx is a geo block for the http context.
func nginx(b *bytes.Buffer, l List) {
	b.WriteString("geo $genuine_crawler {\n    default \"\";\n")
	for _, space := range l.Spaces {
		for _, prefix := range space.Set.Prefixes() {
			fmt.Fprintf(b, "    %s %s;\n", prefix, space.Operator)
		}
	}
	b.WriteString("}\n")
}

// crowdsec is a whitelist for the parsers' stage s02-enrich.
func crowdsec(b *bytes.Buffer, l List) {
	b.WriteString("name: spoofwall/crawlers\ndescription: Search crawlers' own addresses\nwhitelist:\n  reason: genuine search crawler\n  cidr:\n")
	for _, prefix := range l.merged() {
		fmt.Fprintf(b, "    - \"%s\"\n", prefix)
	}
}

// anubis is a file of bot rules for a policy to import.
func anubis(b *bytes.Buffer, l List) {
	for _, space := range l.Spaces {
		fmt.Fprintf(b, "- name: spoofwall-%s\n  action: ALLOW\n  remote_addresses:\n", space.Operator)
		for _, prefix := range space.Set.Prefixes() {
			fmt.Fprintf(b, "    - \"%s\"\n", prefix)
		}
	}
}
