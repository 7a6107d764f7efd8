package accesslog

import "bytes"

// Middle is the part of a line in which a visitor's requests of one second differ: the
// request, status, size and Referer. The zero value is for a line that has no such part.
type Middle span

// Middle returns that of the request's line. The request must have a User-Agent.
func (r *Request) Middle() Middle {
	if !r.byShortcut {
		return Middle{}
	}
	return Middle{r.field[roleTarget].from, r.field[roleAgent].from - int32(len(`" "`))}
}

// Repeats reports whether a line differs only in the middle from an earlier one
// that p has read. It then has the same peer, time, host and headers, and need not be read.
//
// Two quotes are all that a middle has, and a client can only add more. So no
// field of the line's own can hide there.
func (p *Parser) Repeats(line, earlier []byte, middle Middle) bool {
	start, end := earlier[:middle.from], earlier[middle.to:]
	return middle.from > 0 && len(line) > len(start)+len(end) && bytes.HasPrefix(line, start) && bytes.HasSuffix(line, end) &&
		bytes.Count(line[len(start):len(line)-len(end)], []byte(`"`)) == 2 && p.mayShortcut()
}
