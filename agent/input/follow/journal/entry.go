package journal

import (
	"bytes"

	"github.com/tidwall/gjson"
)

// entry is one record of journalctl's JSON output.
type entry struct {
	at      Place
	message []byte
	stream  string // the pipe or container that wrote it
	partial bool   // the line goes on in the stream's next entry
	about   bool   // systemd wrote it about the unit, as it does "Started"
}

const fields = "MESSAGE,_STREAM_ID,_LINE_BREAK,CONTAINER_ID,CONTAINER_PARTIAL_MESSAGE,UNIT,COREDUMP_UNIT,OBJECT_SYSTEMD_UNIT"

func parseEntry(line []byte) (e entry) {
	gjson.ParseBytes(line).ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "__CURSOR":
			e.at.Cursor = value.Str
		case "__REALTIME_TIMESTAMP":
			e.at.Time = value.Int() * 1e3
		case "MESSAGE":
			e.message = text(value)
		case "_STREAM_ID", "CONTAINER_ID":
			e.stream = value.Str
		case "_LINE_BREAK":
			e.partial = value.Str == "line-max"
		case "CONTAINER_PARTIAL_MESSAGE":
			e.partial = value.Str == "true"
		case "UNIT", "COREDUMP_UNIT", "OBJECT_SYSTEMD_UNIT":
			// These are how journalctl finds a unit's entries that are not its own.
			e.about = true
		}
		return true
	})
	return e
}

// text decodes a field: a string, an array of bytes when it is not printable
// UTF-8, or an array of those when it is repeated, of which the first counts.
func text(value gjson.Result) (out []byte) {
	if !value.IsArray() {
		return []byte(value.Str)
	}
	value.ForEach(func(_, item gjson.Result) bool {
		if item.Type != gjson.Number {
			out = text(item)
			return false
		}
		out = append(out, byte(item.Int()))
		return true
	})
	return out
}

// joiner puts together the lines that journald (at 48 KiB) or Docker (at
// 16 KiB) stored in pieces. A piece is never a line: a client would choose
// how it starts.
type joiner struct {
	maxLine int
	pending map[string][]byte
}

// add appends to block the line that e completes, if any.
func (j *joiner) add(block []byte, e entry) (_ []byte, tooLong bool) {
	if e.about {
		return block, false
	}
	line := j.pending[e.stream]
	line = append(line, e.message...)
	if e.partial {
		j.pending[e.stream] = line[:min(len(line), j.maxLine+2)]
		return block, false
	}
	delete(j.pending, e.stream)
	line = bytes.TrimSuffix(line, []byte("\n"))
	if len(line) == 0 || len(line) > j.maxLine {
		return block, len(line) > 0
	}
	// One message is one line, so that text inside it cannot pose as another.
	return append(append(block, bytes.ReplaceAll(line, []byte("\n"), []byte(" "))...), '\n'), false
}
