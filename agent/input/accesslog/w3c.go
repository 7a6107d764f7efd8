package accesslog

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"time"
)

// maxColumns is far above what any server offers.
const maxColumns = 256

// columns holds the layouts for a W3C #Fields line. That line does not say
// whether rows use spaces, as in IIS, or tabs, as in CloudFront.
type columns struct {
	spaced, tabbed *layout
	row            []byte // holds a row without its quoted values
}

var w3cVariables = map[string]string{
	"c-ip":                "$remote_addr",
	"cs(user-agent)":      "$http_user_agent",
	"x-forwarded-for":     "$http_x_forwarded_for",
	"cs(x-forwarded-for)": "$http_x_forwarded_for",
	"cs-uri-stem":         "$uri",
	"cs-uri":              "$request_uri",
	"cs-host":             "$host",
	"x-host-header":       "$host",
	"cs(host)":            "$http_host",
	"sc-status":           "$status",
	"sc-bytes":            "$bytes_sent",
}

// isDirective tells a comment or a W3C header from a request in which a client
// wrote the first field.
func isDirective(line []byte) bool {
	if list, ok := bytes.CutPrefix(line, []byte("#Fields:")); ok {
		return columnNames.Match(list)
	}
	return line[0] == '#' && bytes.IndexByte(line, '"') < 0 && !bytes.Contains(line, []byte(" HTTP/"))
}

var columnNames = regexp.MustCompile(`^(\s*[A-Za-z][\w().-]*)*\s*$`)

func (p *Parser) readDirective(line []byte) fault {
	list, ok := bytes.CutPrefix(line, []byte("#Fields:"))
	if !ok || !p.format.w3c || p.columns == nil && p.leader.layout != nil {
		return notRequest
	}
	names := strings.Fields(strings.ToLower(string(list)))
	p.columns = &columns{}
	if len(names) <= maxColumns && slices.Contains(names, "c-ip") && slices.Contains(names, "cs(user-agent)") {
		p.columns.spaced, p.columns.tabbed = w3cLayout(names, " ", escapePlus), w3cLayout(names, "\t", escapePercent)
	}
	return notRequest
}

func w3cLayout(names []string, separator string, e escape) *layout {
	var fields []string
	for i, name := range names {
		switch {
		case name == "time" && i > 0 && names[i-1] == "date":
			fields[len(fields)-1] = "$time_iso8601"
		case w3cVariables[name] != "":
			fields = append(fields, w3cVariables[name])
		default:
			fields = append(fields, "$_text")
		}
	}
	l := must(compileTemplate(strings.Join(fields, separator), traits{name: w3cName, escape: e, hint: w3cHint}))
	l.zone = time.UTC
	return l
}

// readColumns reads a row. A row that does not fit is not offered to other
// formats, because W3C leaves a client's quotes unescaped.
func (p *Parser) readColumns(line []byte, r *Request) fault {
	switch {
	case len(bytes.TrimSpace(line)) == 0:
		return notRequest
	case isDirective(line):
		return p.readDirective(line)
	case p.columns.spaced == nil:
		return w3cColumns
	}
	l := p.columns.spaced
	if i := bytes.IndexAny(line, " \t"); i >= 0 && line[i] == '\t' {
		l = p.columns.tabbed
	}
	p.leader = candidate{layout: l}
	f := p.read(l, line, r)
	// IIS writes a client's quotes as they are, so quotes are taken to hold a
	// value together only in a row that has too many spaces without them.
	if f == mismatch && l == p.columns.spaced {
		p.columns.row = unquoteValues(p.columns.row[:0], line)
		return p.read(l, p.columns.row, r)
	}
	return f
}

// unquoteValues appends a row to dst, with its quoted values written as IIS
// would: without the quotes, and with plus signs for spaces.
func unquoteValues(dst, row []byte) []byte {
	quoted := false
	for i := 0; i < len(row); i++ {
		switch c := row[i]; {
		case c == '"' && !quoted && (i == 0 || row[i-1] == ' '):
			quoted = true
		case c == '"' && quoted && hasPrefix(row[i+1:], `"`): // a quote in the value is doubled
			dst = append(dst, c)
			i++
		case c == '"' && quoted:
			quoted = false
		case c == ' ' && quoted:
			dst = append(dst, '+')
		default:
			dst = append(dst, c)
		}
	}
	return dst
}
