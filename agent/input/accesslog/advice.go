package accesslog

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// advice is a refusal, with a format that reads the refused line.
type advice struct {
	cause    fault
	segments int // of the line, to tell lines of another format
	format   string
}

func (a *advice) Error() string {
	cause, _, _ := strings.Cut(a.cause.Error(), ";")
	return fmt.Sprintf("%s; if $remote_addr stands where the server logs the peer, set format: '%s'", cause, a.format)
}

func (a *advice) Unwrap() error { return a.cause }

// maxAdvice bounds the formats that one parser works out.
const maxAdvice = 16

// advise adds a format to paste to the refusal of the line just sketched.
func (p *Parser) advise(f fault) error {
	segments := len(p.sketch.segments)
	for _, a := range p.advice {
		if a.cause == f && a.segments == segments && a.format != "" {
			return a
		}
	}
	if len(p.advice) == maxAdvice {
		return f
	}
	a := &advice{cause: f, segments: segments, format: p.sketch.describe()}
	p.advice = append(p.advice, a)
	if l, err := compilePasted(a.format); err != nil || p.read(l, p.sketch.line, new(Request)) != noFault {
		a.format = ""
		return f
	}
	return a
}

const (
	otherAddress = "$other_address"
	dash         = "-"
	agentName    = "$http_user_agent"
	// maxDescribed is the most fields and delimiters that are worth showing.
	maxDescribed = 400
)

// describe names every field of the line, for a person to check. Of the line's
// text it keeps only delimiters and labels.
func (s *sketch) describe() string {
	var parts []string
	pos := 0
	fields := slices.DeleteFunc(slices.Clone(s.segments), func(seg segment) bool { return !seg.whole || seg.from == s.requestMark.from })
	agent, _ := s.chooseAgent(fields)
	for _, seg := range s.segments {
		parts = append(parts, strings.ReplaceAll(string(s.line[pos:seg.from]), "\t", `\t`))
		if agent >= 0 && seg == fields[agent] && s.agent > unlikeAgent {
			parts = append(parts, agentName)
		} else {
			parts = s.describeSegment(parts, seg)
		}
		pos = seg.to
	}
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	if peer := likeliestPeer(parts); peer >= 0 {
		parts[peer] = "$remote_addr"
	}
	for i, part := range parts {
		next := strings.Join(parts[i+1:min(i+4, len(parts))], "")
		switch {
		case part == dash && strings.HasPrefix(next, " "+dash+" ["): // the ident field
		case (part == dash || part == "$_word") && strings.HasPrefix(next, " "+agentName):
			parts[i] = "$http_referer"
		case part == dash && strings.HasPrefix(next, " [$time"):
			parts[i] = "$remote_user"
		case part == dash:
			parts[i] = "$_word"
		case part == "$status" && slices.Index(parts, part) < i:
			parts[i] = "$_number"
		}
	}
	return strings.Join(parts, "")
}

var (
	peerLabel  = regexp.MustCompile(`(?i)(client|remote|src|source|peer)\w*[=:][ "]?$`)
	otherLabel = regexp.MustCompile(`(?i)(\bto|dest|dst|server|upstream|backend|forwarded|xff|real)\w*[=:][ "]?$`)
)

// likeliestPeer returns the index of the address with the best sign of being
// the peer, or -1. Of equals it takes the last before the request, else the first.
func likeliestPeer(parts []string) int {
	best, bestRank := -1, -1
	request := slices.Index(parts, "$request")
	for i, part := range parts {
		if part != otherAddress {
			continue
		}
		rank := peerRank(strings.Join(parts[:i], ""), strings.Join(parts[i+1:], ""))
		if rank > bestRank || rank == bestRank && i < request {
			best, bestRank = i, rank
		}
	}
	return best
}

// peerRank judges an address by the format before and after it.
func peerRank(before, after string) int {
	switch {
	case otherLabel.MatchString(before):
		return 0
	case peerLabel.MatchString(before):
		return 4
	case strings.HasPrefix(after, " - - ["): // the ident field and the user
		return 3
	case before == "":
		return 2
	}
	return 1
}

func (s *sketch) describeSegment(parts []string, seg segment) []string {
	line := s.line[:seg.to]
	for i := seg.from; i < seg.to && len(parts) < maxDescribed; {
		end, part := describeAt(line, i)
		if seg.whole && i == seg.from && line[i] != '[' && (end < seg.to || part == "$_word" || part == dash) {
			return append(parts, "$_text")
		}
		parts = append(parts, part)
		if addressEnd, portEnd := addressAt(line, i); portEnd > addressEnd && end == portEnd {
			parts = append(parts, ":$_number")
		}
		i = end
	}
	if seg.whole && seg.from == seg.to {
		return append(parts, "$_text")
	}
	return parts
}

// describeAt names the field at line[i], or returns the delimiter or label there.
func describeAt(line []byte, i int) (end int, part string) {
	if end, variable := stampAt(line, i); end > i {
		return end, variable
	}
	_, end = addressAt(line, i)
	if end > i {
		for hasPrefix(line[end:], ", ") && end+2 < len(line) {
			_, next := addressAt(line, end+2)
			if next == end+2 {
				break
			}
			end = next
		}
		return end, otherAddress
	}
	end, _ = requestAt(line, i)
	if end > i {
		return end, "$request"
	}
	end = agentAt(line, i)
	if end > i {
		return end, agentName
	}
	if isDelimiter(line[i]) || labelLength(line[i:]) > 0 {
		end = i + cmp.Or(labelLength(line[i:]), 1)
		return end, string(line[i:end])
	}
	stops := " |;,])"
	if isURL(line[i:]) || line[i] == '/' {
		stops = " |"
	}
	end = i
	for end < len(line) && strings.IndexByte(stops, line[end]) < 0 {
		end++
	}
	word := line[i:end]
	_, epoch := epochTime(word)
	switch {
	case epoch == len(word):
		return end, "$msec"
	case isStatus(word):
		return end, "$status"
	case absent(word):
		return end, dash
	case isNumber(word):
		return end, "$_number"
	case isSite(word):
		return end, "$host"
	case word[0] == '/':
		return end, "$request_uri"
	}
	return end, "$_word"
}
