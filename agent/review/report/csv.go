package report

import (
	"encoding/csv"
	"io"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"spoofwall/agent/record"
)

// CSV writes rows that a spreadsheet takes as text. The caller must Flush it.
type CSV struct{ *csv.Writer }

var recordColumns = []string{"time", "event", "ip", "prefix", "proxy", "operator", "class", "robot", "identity", "reason", "finding", "held",
	"detail", "decision", "until", "strike", "origin", "path", "user_agent", "ptr", "forward", "site"}

// NewRecordCSV begins a CSV of records.
func NewRecordCSV(w io.Writer) CSV {
	c := CSV{csv.NewWriter(w)}
	c.row(recordColumns...)
	return c
}

// Record writes one record.
func (c CSV) Record(l *record.Line) {
	var prefix, until, strike string
	if l.Prefix.IsValid() {
		prefix = l.Prefix.String()
	}
	if !l.Until.IsZero() {
		until = l.Until.Format(time.RFC3339Nano)
	}
	if l.Strike != 0 {
		strike = strconv.Itoa(l.Strike)
	}
	ptr, forward := l.Answers()
	c.row(l.Time.Format(time.RFC3339Nano), string(l.Event), l.IP.String(), prefix, optional(l.Proxy), l.Operator, l.Class, l.Robot,
		l.RawIdentity, string(l.Reason), string(l.Finding), string(l.Held), l.Detail, l.RawDecision, until, strike, l.Origin,
		l.Path, l.UserAgent, strings.Join(ptr, " "), strings.Join(forward, " "), l.Site)
}

func optional(addr netip.Addr) string {
	if !addr.IsValid() {
		return ""
	}
	return addr.String()
}

// WriteSummaryCSV writes the rows of a summary.
func WriteSummaryCSV(w io.Writer, rows []SummaryRow) {
	c := CSV{csv.NewWriter(w)}
	defer c.Flush()
	c.row(append([]string{"by", "key", "records"}, eventNames...)...)
	for _, row := range rows {
		fields := []string{row.By, row.Key, strconv.FormatInt(row.Records, 10)}
		for _, name := range eventNames {
			fields = append(fields, strconv.FormatInt(row.Events[name], 10))
		}
		c.row(fields...)
	}
}

func (c CSV) row(fields ...string) {
	for i, field := range fields {
		if field != "" {
			fields[i] = inert(field)
		}
	}
	_ = c.Write(fields) // The writer below keeps the error for its own Flush.
}

// inert puts an apostrophe before whatever a spreadsheet would run. That can
// follow a semicolon too, at which many countries' spreadsheets split a line.
func inert(field string) string {
	field = Safe(field)
	if formula(strings.TrimLeft(field, ` "`)) {
		field = "'" + field
	}
	var b strings.Builder
	written := 0
	for at := 0; ; {
		i := strings.IndexByte(field[at:], ';')
		if i < 0 {
			break
		}
		// A space keeps "; +http://" as robots send it, and makes text of it already.
		at += i + 1
		if formula(strings.TrimLeft(field[at:], `"`)) {
			b.WriteString(field[written:at])
			b.WriteByte('\'')
			written = at
		}
	}
	if written == 0 {
		return field
	}
	return b.String() + field[written:]
}

func formula(text string) bool {
	for _, r := range text {
		return strings.ContainsRune("=+-@＝＋－＠", r)
	}
	return false
}
