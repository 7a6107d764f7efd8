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
// that p has read. Parse would then find the same peer, time, host and headers in it.
func (p *Parser) Repeats(line, earlier []byte, middle Middle) bool {
	start, end := earlier[:middle.from], earlier[middle.to:]
	if middle.from == 0 || !bytes.HasPrefix(line, start) || !bytes.HasSuffix(line, end) {
		return false
	}
	return combinedMiddle(line, len(start), new([roleCount]span)) == len(line)-len(end) && p.mayShortcut()
}
