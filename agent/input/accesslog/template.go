package accesslog

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// variable is what a name in a format string stands for. The zero value is
// the safe one: text that a client may have written, and that we do not use.
type variable struct {
	shape shape
	role  role
	rank  int // among variables of one role, the lowest is used
}

// headerRank and above mark a client address that a request header supplied.
const headerRank = 10

// variables uses nginx's names. Other notations are translated into them.
var variables = map[string]variable{
	"remote_addr":              {shapeAddr, rolePeer, 0},
	"remote_host":              {shapeAddr, rolePeer, 1},
	"realip_remote_addr":       {shapeAddr, rolePeer, 2},
	"proxy_protocol_addr":      {shapeWord, rolePeer, headerRank},
	"http_cf_connecting_ip":    {shapeLoose, rolePeer, headerRank},
	"http_true_client_ip":      {shapeLoose, rolePeer, headerRank},
	"http_x_real_ip":           {shapeLoose, rolePeer, headerRank},
	"http_x_cluster_client_ip": {shapeLoose, rolePeer, headerRank},
	"http_fastly_client_ip":    {shapeLoose, rolePeer, headerRank},
	"http_x_client_ip":         {shapeLoose, rolePeer, headerRank},

	"http_user_agent":           {shapeLoose, roleAgent, 0},
	"http_x_forwarded_for":      {shapeLoose, roleForwarded, 0},
	"proxy_add_x_forwarded_for": {shapeLoose, roleForwarded, 1},

	"time_local":   {shapeCommonTime, roleTime, 0},
	"time_iso8601": {shapeISOTime, roleTime, 0},
	"msec":         {shapeEpoch, roleTime, 1},

	"request":         {shapeLoose, roleTarget, 0},
	"request_uri":     {shapeLoose, roleTarget, 1},
	"uri":             {shapeLoose, roleTarget, 2},
	"status":          {shapeNumber, roleStatus, 0},
	"body_bytes_sent": {shapeNumber, roleBytes, 0},
	"bytes_sent":      {shapeNumber, roleBytes, 1},
	"host":            {shapeLoose, roleHost, 0},
	"http_host":       {shapeLoose, roleHost, 1},
	"_host":           {shapeLoose, roleHost, 2},
	"server_name":     {shapeLoose, roleHost, 3},
	"_names":          {shapeLoose, roleHost, 4}, // words, one of which is a host name
	"_path":           {shapeWord, roleTarget, 1},
	"remote_user":     {shape: shapeUser},
}

var (
	// Servers write these themselves. $_number and $_word are our own names
	// for such fields of other servers.
	numberVariables = regexp.MustCompile(`^(_number|(remote|server)_port|request_(length|time)|connection(_requests|_time)?|pid|gzip_ratio)$`)
	wordVariables   = regexp.MustCompile(`^(_word|scheme|https|pipe|hostname|request_(id|method)|server_(addr|protocol)|ssl_(protocol|cipher))$`)
	listVariables   = regexp.MustCompile(`^upstream_(addr|status|cache_status|bytes_\w+|response_length|(connect|header|response)_time)$`)
	nginxVariable   = regexp.MustCompile(`\$(\w+|\{\w+\})`)
)

func lookUp(name, after string) variable {
	switch {
	case numberVariables.MatchString(name):
		return variable{shape: shapeNumber}
	case name == "server_addr" && strings.HasPrefix(after, ":"): // IPv6 has colons of its own
		return variable{}
	case wordVariables.MatchString(name):
		return variable{shape: shapeWord}
	case listVariables.MatchString(name):
		return variable{shape: shapeList}
	case (name == "_host" || name == "server_name") && (strings.HasPrefix(after, " ") || name == "server_name" && after == ":"):
		// These hold no space. nginx's $host is not one of them: before
		// version 1.21.1 a client could put spaces in it.
		return variable{shapeWord, roleHost, variables[name].rank}
	}
	return variables[name]
}

// field is a variable in a format string, and the literal text after it.
type field struct {
	variable
	name, after string
	multiline   string // the variable in it that can hold a newline, if any
}

// splitTemplate cuts a format string in nginx's notation into its fields.
func splitTemplate(template string) (head string, fields []field, err error) {
	literals := nginxVariable.Split(template, -1)
	names := nginxVariable.FindAllString(template, -1)
	for i, name := range names {
		f := field{name: strings.ToLower(strings.Trim(name, "${}")), after: literals[i+1]}
		f.variable = lookUp(f.name, f.after)
		if (f.shape == shapeLoose || f.shape == shapeUser) && !oneLineVariables.MatchString(f.name) {
			f.multiline = f.name
		}
		if i == 0 || literals[i] != "" {
			fields = append(fields, f)
			continue
		}
		// Fields that touch, such as $uri$is_args$args, are read as one.
		last := &fields[len(fields)-1]
		if last.decides() || f.decides() || last.role == roleTime || f.role == roleTime {
			return "", nil, fmt.Errorf("the log format has no separator between $%s and $%s; put a space or quotes between them, in the server too", last.name, f.name)
		}
		last.shape, last.after = shapeLoose, f.after
		last.multiline = cmp.Or(last.multiline, f.multiline)
		if last.role == roleHost {
			last.role = unused
		}
		if f.role == roleTarget {
			last.role, last.rank = f.role, f.rank
		}
	}
	return literals[0], fields, nil
}

// decides reports whether a field says who asked, or as whom.
func (v variable) decides() bool {
	return v.role == rolePeer || v.role == roleAgent || v.role == roleForwarded
}

// assignRoles leaves each role to its best field, and returns those fields.
func assignRoles(fields []field) (best [roleCount]*field) {
	for i := range fields {
		f := &fields[i]
		if old := best[f.role]; old == nil || f.rank < old.rank {
			best[f.role] = f
		}
	}
	if best[rolePeer] == nil && best[roleForwarded] != nil {
		best[rolePeer], best[roleForwarded] = best[roleForwarded], nil
		best[rolePeer].role, best[rolePeer].rank = rolePeer, headerRank
	}
	for i := range fields {
		if f := &fields[i]; best[f.role] != f {
			f.role = unused
		}
	}
	return best
}

var (
	errNoPeer      = errors.New("the log format has no peer address; add $remote_addr in nginx or %a in Apache")
	errNoUserAgent = errors.New(`the log format has no User-Agent field; add "$http_user_agent" in nginx or \"%{User-Agent}i\" in Apache`)
)

// oneLineVariables cannot hold a newline: they are the server's own text, or
// come undecoded from one line of the request.
var oneLineVariables = regexp.MustCompile(`^((http|sent_http|cookie|arg|upstream|geoip2?)_\w+|request(_uri|_completion)?|args|is_args|query_string|` +
	`host|server_name|content_(type|length)|proxy_(host|port|add_x_forwarded_for)|http[23]|nginx_version|realip_remote_port)$`)

// forgery says how a client can get another's address into the log, if it can.
func forgery(fields []field, peer *field, newlines bool) string {
	if peer != nil && peer.rank >= headerRank {
		return fmt.Sprintf("the address in the log is $%s, which a client can set to anything; log $remote_addr in nginx or %%a in Apache", peer.name)
	}
	for _, f := range fields {
		if newlines && f.multiline != "" {
			return fmt.Sprintf("with escape=none a client can put a newline in $%s, and so write whole lines; remove escape=none from the log_format", f.multiline)
		}
	}
	return ""
}

// compileTemplate turns a format string in nginx's notation into a layout.
func compileTemplate(template string, t traits) (*layout, error) {
	head, fields, err := splitTemplate(template)
	if err != nil {
		return nil, err
	}
	best := assignRoles(fields)
	if t.refusal == noFault && best[rolePeer] == nil {
		return nil, errNoPeer
	}
	if t.refusal == noFault && best[roleAgent] == nil && !t.captures {
		return nil, errNoUserAgent
	}
	l := &layout{traits: t, head: newLiteral(head), fromHeader: best[rolePeer] != nil && best[rolePeer].rank >= headerRank}
	l.forgery, l.forwarded = forgery(fields, best[rolePeer], t.newlines), best[roleForwarded] != nil
	l.hostAmongWords, l.quotes = best[roleHost] != nil && best[roleHost].name == "_names", strings.Count(template, `"`)
	splitAsBrowsers(fields, t.escape)
	for i := range fields {
		l.steps = append(l.steps, newStep(fields[i:], t.escape))
	}
	l.shortcut = shortcutFor(l)
	return l, nil
}

// splitAsBrowsers settles how a client's own text is split, where only spaces
// part a request, a Referer and a User-Agent. It takes the reading that a
// browser could have sent, in which a URL has no spaces. Fields that could move
// an address or the time are left to be tried at every end.
func splitAsBrowsers(fields []field, e escape) {
	movable := false // such a field comes before the next fence
	for i := len(fields) - 1; i >= 0; i-- {
		f := &fields[i]
		movable = movable && !strings.ContainsAny(f.after, fences[e]) || f.role == rolePeer || f.role == roleForwarded || f.role == roleTime
		if movable || f.shape != shapeLoose || f.after != " " && f.after != "" {
			continue
		}
		besideAgent := i > 0 && fields[i-1].role == roleAgent && fields[i-1].after == " " || i+1 < len(fields) && fields[i+1].role == roleAgent
		switch {
		case f.name == "request" && f.after == " ":
			f.shape = shapeRequest
		case besideAgent && (f.name == "http_referer" || f.name == "request_uri" || f.role == roleHost):
			f.shape = shapeWord
		}
	}
}

// newStep compiles the first of the fields.
func newStep(fields []field, e escape) step {
	f, later := fields[0], fields[1:]
	s := step{shape: f.shape, role: f.role, after: newLiteral(f.after)}
	if f.after != "" {
		s.stop = f.after[0]
	}
	fenceAt := strings.IndexAny(f.after, fences[e])
	switch {
	case s.shape == shapeUser && fenceAt < 0 && len(later) > 0 && (later[0].shape == shapeCommonTime || later[0].shape == shapeISOTime):
	case s.shape == shapeRequest:
		s.contested = mattersBeforeQuote(fields)
	case s.shape != shapeUser && s.shape != shapeLoose:
	case fenceAt >= 0:
		s.shape, s.stop, s.fenceAt = shapeFenced, f.after[fenceAt], fenceAt
	case f.after == "":
		s.shape = shapeRest
	default:
		s.shape, s.contested = shapeLoose, mattersBeforeQuote(fields)
	}
	return s
}

// mattersBeforeQuote reports whether a field that matters comes before the
// next quote. From that quote on, all readings of a line are the same.
func mattersBeforeQuote(fields []field) bool {
	for _, f := range fields {
		quoted := strings.Contains(f.after, `"`)
		if f.decides() || f.role == roleTime && !quoted {
			return true
		}
		if quoted {
			break
		}
	}
	return false
}
