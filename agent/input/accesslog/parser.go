package accesslog

import (
	"bytes"
	"cmp"
	"slices"

	"go4.org/netipx"

	"spoofwall/agent/record"
)

// maxKeptAgent is the longest User-Agent whose buffer is used again. A parser
// lives as long as its log, so a huge one would otherwise be held for good.
const maxKeptAgent = 16 << 10

// Parser reads the lines of one file, in order. It is not safe for concurrent use.
type Parser struct {
	// Proxies, if set, are believed about their clients, who then count as different witnesses.
	Proxies *netipx.IPSet

	format *Format
	// given and guessed hold the layouts that the file has proved, which read a
	// line at first sight. They only grow, so a line that one of them reads
	// would be read alike at any later time. Fork depends on that.
	given, guessed []candidate
	leader         candidate // what read the last request
	shapes         []*lineShape
	captures       witnesses // of a User-Agent in the capture that is assumed for HAProxy

	matcher   matcher
	json      jsonScanner
	container container
	columns   *columns // set by a W3C header
	sketch    sketch
	advice    []*advice
	wrapper   string
	agent     []byte // holds a decoded User-Agent

	spoiled   fault // why no later line of the file can be believed, if so
	flaw      record.Flaw
	listFirst bool // the client field held a list before any request was read
	absences  absences
	torn      tear
	forked    bool
}

// Parse reads one line, given without its "\n", into r.
func (p *Parser) Parse(line []byte, r *Request) error {
	if n := len(line); n > 0 && line[n-1] == '\r' {
		line = line[:n-1]
	}
	if p.readByShortcut(line, r) {
		p.finish(r)
		return nil
	}
	defer p.letGo()
	if len(line) > 0 && (line[0] == 0xEF || line[0] == 0) {
		// NULs are what copytruncate leaves before a writer that does not append.
		line = bytes.TrimPrefix(bytes.TrimLeft(line, "\x00"), []byte("\uFEFF"))
	}
	var f fault
	switch {
	// No server writes such a file, so only lines before the first request pay for the test.
	case p.leader.layout == nil && bytes.IndexByte(bytes.TrimRight(line, "\r"), '\r') >= 0:
		inner, _, _ := p.container.unwrapPrefix(line)
		// A carriage return in a user name must not hide a newline after it.
		f, p.torn.inName = bareReturns, p.torn.inName || opensRecord(innermost(line, inner))
	case len(line) > 0 && line[0] == '{':
		line, f = p.container.unwrapDocker(line)
	}
	if f == noFault {
		f = p.parse(line, r)
	}
	if f == noFault {
		f = p.spoiled
	}
	if f == noFault && p.leader.sketched && p.flaw == record.NoFlaw {
		f = p.noteAbsences(r)
	}
	if f == noFault {
		p.finish(r)
		return nil
	}
	*r = Request{}
	if f == twoAddresses || f == unclearFields {
		return p.advise(f)
	}
	return f
}

// letGo keeps a parser, which lives as long as its log, from holding on to a whole block of lines.
func (p *Parser) letGo() { p.sketch.line = nil }

func (p *Parser) finish(r *Request) {
	r.FromHeader = p.format.fromHeader || p.flaw != record.NoFlaw && !p.leader.given
	switch agent := r.raw(roleAgent); {
	case absent(agent):
		r.UserAgent = nil
	case !r.escape.usedIn(agent):
		r.UserAgent = agent
	case len(agent) > maxKeptAgent:
		r.UserAgent = r.escape.decodeAgent(nil, agent)
	default:
		p.agent = r.escape.decodeAgent(p.agent[:0], agent)
		r.UserAgent = p.agent
	}
}

// parse keeps track of records that a client has cut in two with a newline.
func (p *Parser) parse(line []byte, r *Request) fault {
	if p.torn.open() {
		inner, _, f := p.container.unwrapPrefix(line)
		if f == noFault {
			p.torn = p.torn.after(innermost(line, inner))
		}
		return cmp.Or(f, continuation)
	}
	proved := p.proved()
	f := p.readProved(proved, false, line, r)
	if f == noFault {
		return noFault
	}
	if f == mismatch && p.columns != nil {
		return p.note(p.readColumns(line, r), line, p.format.guess)
	}
	var inner []byte
	if f == mismatch {
		inner, f = p.readWrapped(proved, line, r)
	}
	if f != noFault {
		p.noteHeader(f, line, inner)
	}
	if f == mismatch {
		f = p.readUnproved(line, inner, r)
	}
	if f == mismatch && p.deniesFormat(innermost(line, inner)) {
		f = otherEscaping
	}
	if f != noFault && !p.format.pasted {
		p.noteTear(innermost(line, inner))
	}
	return f
}

// proved returns the layouts that read a line at first sight.
func (p *Parser) proved() []candidate {
	if p.format.guess {
		return p.guessed
	}
	return p.given
}

// readWrapped takes off a syslog or CRI prefix. inner is nil if there is none.
func (p *Parser) readWrapped(proved []candidate, line []byte, r *Request) (inner []byte, f fault) {
	inner, wrapper, f := p.container.unwrapPrefix(line)
	if f != noFault || inner == nil {
		return nil, cmp.Or(f, mismatch)
	}
	p.wrapper = wrapper
	return inner, p.readProved(proved, true, inner, r)
}

func innermost(line, inner []byte) []byte {
	if inner != nil {
		return inner
	}
	return line
}

// readProved reads text by the first of the layouts that fits it.
func (p *Parser) readProved(proved []candidate, wrapped bool, text []byte, r *Request) fault {
	for _, c := range proved {
		if c.wrapped != wrapped {
			continue
		}
		f := p.read(c.layout, text, r)
		switch {
		case f == mismatch:
		case f == noFault && c.sketched && !hasPrefix(r.raw(roleAgent), browserStart) && doubts(r):
		case f == noFault && c.captures:
			p.leader = c
			return p.checkCaptures(r)
		case f == noFault:
			p.leader = c
			return noFault
		case !c.sketched:
			return p.note(f, text, !c.given)
		case f == ambiguous, f == strayQuote && c.hasMoreQuotes(text):
			return f
		}
	}
	return mismatch
}

// readUnproved reads a line that nothing proved fits. inner is what follows its
// syslog or CRI prefix, or nil.
func (p *Parser) readUnproved(line, inner []byte, r *Request) fault {
	f := p.choose(p.format.given, line, inner, r)
	if f == mismatch && p.format.fallback {
		f = p.readProved(p.guessed, false, line, r)
		if f == mismatch && inner != nil {
			f = p.readProved(p.guessed, true, inner, r)
		}
	}
	guessing := p.format.guess || p.format.fallback
	switch {
	case f != mismatch:
		return f
	case len(bytes.TrimSpace(line)) == 0:
		return notRequest
	case isDirective(line):
		return p.readDirective(line)
	case guessing && p.readFamiliar(line, inner, r):
		return noFault
	}
	if guessing && !p.forked {
		f = p.choose(knownLayouts(), line, inner, r)
		if f != mismatch {
			return f
		}
	}
	mixed := p.container.kind != "" || p.leader.layout != nil
	f, isMessage := asMessage(line, mixed)
	if !isMessage && inner != nil {
		f, isMessage = asMessage(inner, true)
	}
	switch {
	case isMessage:
		return f
	case !guessing:
		return mismatch
	case p.forked:
		return needsParent
	}
	return p.note(p.recognise(line, inner, r), line, true)
}

// read applies one layout to a line.
func (p *Parser) read(l *layout, line []byte, r *Request) fault {
	r.begin(l, line)
	if l.keys != nil {
		return p.readJSON(l, line, r)
	}
	return p.matcher.match(l, line, r)
}

func (p *Parser) readAs(c candidate, line, inner []byte, r *Request) fault {
	switch {
	case !c.wrapped:
		return p.read(c.layout, line, r)
	case inner == nil:
		return mismatch
	}
	return p.read(c.layout, inner, r)
}

// note remembers what a refusal reveals about the file's client field. That
// stops all bans, so it takes a line with no address where the peer could be,
// which no client can get into a log of peers.
func (p *Parser) note(f fault, line []byte, guessed bool) fault {
	if f != hostNames && f != emptyPeer {
		return f
	}
	head, _, _ := bytes.Cut(line, []byte(` "`))
	if !bytes.Contains(head, []byte(`{"`)) && holdsAddress(head) {
		return f
	}
	if f == hostNames && (!guessed || !p.format.fallback) {
		p.spoiled = hostNames
	}
	p.flawedIf(f == emptyPeer && guessed, record.HeaderAsPeer)
	return f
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
// another block of the same file. It returns nil until a format is proved, and
// for formats whose lines depend on earlier ones.
//
// A fork learns nothing: it refuses a line that p would learn from. So if it
// refuses any line, p must read that block itself.
func (p *Parser) Fork() *Parser {
	proved := len(p.guessed) > 0 || p.leader.layout != nil && p.leader.given
	if !proved || p.columns != nil || p.container.kind != "" || p.torn.open() {
		return nil
	}
	fork := *p
	fork.given, fork.guessed, fork.forked = slices.Clone(p.given), slices.Clone(p.guessed), true
	fork.shapes, fork.sketch, fork.advice, fork.agent, fork.json.key, fork.container = nil, sketch{}, nil, nil, nil, container{}
	fork.json.usual = slices.Clone(p.json.usual)
	return &fork
}
