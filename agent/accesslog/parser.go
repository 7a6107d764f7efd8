package accesslog

import (
	"bytes"
	"net/netip"
	"slices"
)

// Parser reads the lines of one file, in order. It is not safe for concurrent use.
//
// A line is read with the formats that the file has shown so far. If it fits
// none, it is judged like a first line: every format is tried, and it is read
// only if all that fit agree. The file's own format is always among those, so
// a client can get its first line refused, but not misread.
type Parser struct {
	format *Format
	// live holds the formats that the file has shown, and any that could have
	// been made to look like them. It is sorted by rank.
	live   []candidate
	leader candidate      // what read the last request
	backed []netip.Prefix // the peers whose lines the leader has read in a row

	matcher   matcher
	json      jsonScanner
	container container
	columns   *columns // set by a W3C header
	wrapper   string
	fallback  *Parser
	agent     []byte // holds a decoded User-Agent

	namesSeen  bool // the client field has held a host name
	headerSeen bool // the client field has been empty, as only a header can be
	newlines   bool // a client can start a new line
	unfinished bool // the last line may have been the first part of a record
}

// peersToSettle is how many clients in a row must fit one format before its
// rivals are dropped. Lines alone would not do: one client can write them all.
const peersToSettle = 8

// Parse reads one line, given without its "\n", into r.
func (p *Parser) Parse(line []byte, r *Request) error {
	if n := len(line); n > 0 && line[n-1] == '\r' {
		line = line[:n-1]
	}
	if len(line) > 0 && (line[0] == 0xEF || line[0] == 0) {
		// NULs are what copytruncate leaves before a writer that does not append.
		line = bytes.TrimPrefix(bytes.TrimLeft(line, "\x00"), []byte("\uFEFF"))
	}
	f := p.parse(line, r)
	if f == mismatch && p.format.fallback != nil {
		if p.fallback == nil {
			p.fallback = p.format.fallback.NewParser()
		}
		if p.fallback.Parse(line, r) == nil {
			r.FromHeader = r.FromHeader || p.format.fromHeader
			return nil
		}
	}
	afterUnfinished := p.unfinished
	p.unfinished = f != noFault && f != strayQuote
	switch {
	case f != noFault:
	case p.namesSeen:
		f = hostNames
	case p.newlines && afterUnfinished:
		f = continuation
	default:
		p.finish(r)
		return nil
	}
	*r = Request{}
	return f
}

func (p *Parser) finish(r *Request) {
	r.FromHeader = p.format.fromHeader || p.headerSeen
	switch agent := r.raw(roleAgent); {
	case absent(agent):
		r.UserAgent = nil
	case r.escape.usedIn(agent):
		p.agent = r.escape.decode(p.agent[:0], agent)
		r.UserAgent = p.agent
	default:
		r.UserAgent = agent
	}
}

func (p *Parser) parse(line []byte, r *Request) fault {
	// No server writes such a file, so only lines before the first request pay for the test.
	if p.leader.layout == nil && bytes.IndexByte(bytes.TrimRight(line, "\r"), '\r') >= 0 {
		return bareReturns
	}
	var f fault
	if len(line) > 0 && line[0] == '{' {
		if line, f = p.container.unwrapDocker(line); f != noFault {
			return f
		}
	}
	if len(p.live) == 1 && !p.leader.wrapped && !p.format.several {
		if f = p.read(p.leader.layout, line, r); f != mismatch {
			return p.note(f)
		}
	}
	if p.columns != nil {
		return p.note(p.readColumns(line, r))
	}
	inner, wrapper, f := p.container.unwrapPrefix(line)
	if f != noFault {
		return f
	}
	if f = mismatch; !p.format.several {
		f = p.choose(p.live, false, line, inner, r)
	}
	if f == mismatch {
		f = p.choose(p.format.candidates, true, line, inner, r)
	}
	switch {
	case f == mismatch:
		return p.unread(line, inner)
	case f == noFault && p.leader.wrapped:
		p.wrapper = wrapper
	}
	return f
}

// read applies one layout to a line.
func (p *Parser) read(l *layout, line []byte, r *Request) fault {
	r.Peer, r.Unix, r.line, r.field, r.escape, r.forwardedList = netip.Addr{}, 0, line, [roleCount]span{}, l.escape, false
	r.hasForwarded = l.forwarded
	if l.keys != nil {
		return p.readJSON(l, line, r)
	}
	return p.matcher.match(l, line, r)
}

// choose reads a line with each of the candidates and requires them to agree.
// With fresh set they are all that the format allows, and the winner goes live.
func (p *Parser) choose(candidates []candidate, fresh bool, whole, inner []byte, r *Request) fault {
	var (
		winner  candidate
		rivals  = make([]candidate, 0, 4)
		refusal = mismatch
		read    bool // r holds a reading
		try     Request
	)
	for _, c := range candidates {
		line := whole
		if c.wrapped {
			if line = inner; line == nil {
				continue
			}
		}
		f := p.read(c.layout, line, &try)
		if f == mismatch {
			continue
		}
		if fresh {
			c.leads = p.plausible(c, line)
			if !c.leads && c.escape == escapeNone {
				continue // it would contradict every line with an escaped quote
			}
		}
		switch {
		case f == ambiguous, f == noFault && read && !r.agrees(&try):
			return ambiguous
		case f != noFault:
			if winner.layout == nil && refusal == mismatch {
				refusal = f
			}
			continue
		case winner.layout == nil && c.leads:
			winner, *r = c, try
		case !read:
			*r = try
		}
		if read = true; fresh && c.startsLoose() {
			rivals = append(rivals, c)
		}
	}
	switch {
	case refusal == badPeer && read: // the line has an address, but not where one can be trusted
		return ambiguous
	case refusal != mismatch && read:
		// Nothing is noted about the file from a line that a client may have shaped.
		return refusal
	case winner.layout != nil:
		p.adopt(winner, rivals, r)
		return noFault
	case read && fresh:
		return ambiguous
	}
	return p.note(refusal)
}

func (p *Parser) plausible(c candidate, line []byte) bool {
	return !p.format.guess || c.sign == nil || c.sign(line)
}

// adopt records that winner read r.
func (p *Parser) adopt(winner candidate, rivals []candidate, r *Request) {
	for _, c := range append(rivals, winner) {
		i, found := slices.BinarySearchFunc(p.live, c, func(a, b candidate) int { return a.rank - b.rank })
		if !found {
			p.live = slices.Insert(p.live, i, c)
		}
		p.live[i].leads = p.live[i].leads || c == winner
	}
	if p.leader != winner {
		p.leader, p.backed = winner, p.backed[:0]
		p.newlines = p.newlines || winner.newlines
	}
	if len(p.live) == 1 {
		return
	}
	if !p.plausible(winner, r.line) {
		p.backed = p.backed[:0]
		return
	}
	// One client commands a whole IPv6 network.
	if network, _ := r.Peer.Prefix(min(r.Peer.BitLen(), 48)); !slices.Contains(p.backed, network) {
		p.backed = append(p.backed, network)
	}
	if len(p.backed) == peersToSettle {
		p.live, p.backed = append(p.live[:0], winner), p.backed[:0]
	}
}

// note remembers what a refusal reveals about the file's client field.
func (p *Parser) note(f fault) fault {
	switch f {
	case hostNames:
		p.namesSeen = true
	case emptyPeer:
		p.headerSeen = p.format.guess
	}
	return f
}

// unread sorts out a line that no format fits.
func (p *Parser) unread(line, inner []byte) fault {
	switch {
	case len(bytes.TrimSpace(line)) == 0:
		return notRequest
	case line[0] == '#':
		return p.readDirective(line)
	case inner != nil && isErrorLine(inner), p.container.kind != "" && isErrorLine(line):
		return notRequest
	}
	return mismatch
}

// Name returns the recognised format, such as "combined" or "docker+combined".
// It is empty until a request has been read.
func (p *Parser) Name() string {
	if p.leader.layout == nil {
		return ""
	}
	name := p.leader.name
	if p.leader.keys != nil && p.json.writer != nil {
		name = p.json.writer.name
	}
	if p.leader.wrapped {
		name = p.wrapper + "+" + name
	}
	if p.container.kind == dockerName {
		name = dockerName + "+" + name
	}
	return name
}

// HeaderSeen reports whether the lines alone have shown that the address field
// holds a request header. No client can bring that about in a log of peers.
func (p *Parser) HeaderSeen() bool { return p.headerSeen }

// UserAgentHint returns the server setting that puts the User-Agent in a log
// of the recognised format.
func (p *Parser) UserAgentHint() string {
	switch {
	case p.leader.layout == nil:
		return textHint
	case p.leader.keys != nil && p.json.writer != nil:
		return p.json.writer.hint
	}
	return p.leader.hint
}

// Fork returns an independent parser that knows what p knows, for reading
// another block of the same file. It returns nil until a format is recognised,
// and for formats whose lines depend on earlier ones.
func (p *Parser) Fork() *Parser {
	if len(p.live) == 0 || p.columns != nil || p.container.kind != "" || p.newlines || p.fallback != nil {
		return nil
	}
	fork := *p
	fork.live, fork.backed = slices.Clone(p.live), slices.Clone(p.backed)
	fork.agent, fork.json.key, fork.container = nil, nil, container{}
	return &fork
}
