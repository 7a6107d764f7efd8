package cli

import (
	"encoding/json"
	"fmt"
	"time"

	"spoofwall/agent/record"
	"spoofwall/agent/review/history"
	"spoofwall/agent/review/report"
)

// output takes the chosen records. Flush shows what it has held back.
type output struct {
	add     func(*record.Line)
	flush   func()
	streams bool
}

func (r *historyRun) output(summary *history.Summary) output {
	switch {
	case r.summary:
		return output{add: func(*record.Line) {}, flush: func() { r.printSummary(summary) }}
	case r.json:
		return output{r.printLine, func() {}, true}
	case r.csv:
		csv := report.NewRecordCSV(r.out.Writer)
		return output{csv.Record, csv.Flush, true}
	case r.reader.Filter.Target.IsSingleIP():
		return r.story()
	default:
		return r.table()
	}
}

// printLine passes a record on as it was written, so that it keeps any fields of later versions.
func (r *historyRun) printLine(l *record.Line) {
	if report.Safe(l.Text) != l.Text {
		r.printJSON(json.RawMessage(l.Text))
		return
	}
	_, _ = r.out.WriteString(l.Text) // Flush reports it.
	_ = r.out.WriteByte('\n')
}

func (r *historyRun) printSummary(s *history.Summary) {
	switch {
	case r.json:
		for _, row := range report.SummaryRows(s) {
			r.printJSON(row)
		}
	case r.csv:
		report.WriteSummaryCSV(r.out, report.SummaryRows(s))
	case s.Total() == 0:
		r.sayNone()
	default:
		r.out.WriteSummary(s, r.top)
	}
	if (r.json || r.csv) && s.Networks.Partial {
		r.warnf("networks: %s", report.TooMany)
	}
}

func (r *historyRun) sayNone() {
	if r.reader.Filter.Target.IsValid() || r.narrowing() != nil {
		r.out.Linef(report.Plain, "No record in the ban log matches.")
	} else {
		r.out.Linef(report.Plain, "The ban log has no records yet.")
	}
}

// latest holds the last records back until the first flush, which hands them to
// show. Those that come after that, or all with --all, go straight to write.
func (r *historyRun) latest(write func(*record.Line), show func(*history.Tail)) output {
	tail, shown := &history.Tail{Keep: r.top}, false
	return output{streams: r.all, add: func(l *record.Line) {
		if shown || r.all {
			write(l)
		} else {
			tail.Add(l)
		}
	}, flush: func() {
		if !shown {
			shown = true
			show(tail)
		}
	}}
}

func (r *historyRun) story() output {
	story := &report.Story{Out: r.out, Addr: r.reader.Filter.Target.Addr()}
	out := r.latest(story.Write, func(tail *history.Tail) {
		if r.totals.Total() == 0 && r.narrowing() == nil {
			r.out.Linef(report.Plain, "The ban log has no record of %s.", story.Addr)
			return
		} else if r.totals.Total() == 0 {
			r.sayNone()
		}
		if hidden := tail.Seen - int64(r.top); hidden > 0 {
			r.warnf("leaving out %s; --all shows them", report.Count(hidden, "earlier record"))
		}
		for l := range tail.Lines() {
			story.Write(l)
		}
		// A filter may have hidden the record that settles it.
		if r.narrowing() == nil && !r.follow {
			story.End(time.Now())
		}
	})
	add := out.add
	out.add = func(l *record.Line) {
		story.Note(l)
		add(l)
	}
	return out
}

func (r *historyRun) table() output {
	table := &report.RecordTable{Out: r.out}
	if r.all || r.follow {
		table.Open()
	}
	quiet := !r.all && !r.reader.Filter.Target.IsValid() && r.narrowing() == nil
	out := r.latest(table.Write, func(tail *history.Tail) {
		for l := range tail.Lines() {
			table.Fit(l)
		}
		for l := range tail.Lines() {
			table.Write(l)
		}
		if !r.follow {
			r.sayTotals(min(tail.Seen, int64(r.top)), quiet)
		}
	})
	add := out.add
	out.add = func(l *record.Line) {
		if !quiet || l.Event != "allow" {
			add(l)
		}
	}
	return out
}

func (r *historyRun) sayTotals(shown int64, quiet bool) {
	if r.totals.Total() == 0 {
		r.sayNone()
		return
	}
	if shown > 0 || r.all {
		r.out.Linef(report.Plain, "")
	}
	r.out.Linef(report.Bold, "%s", report.Totals(&r.totals))
	if !r.all && shown < r.totals.Total() {
		text := fmt.Sprintf("Shown: the last %s", report.Number(shown))
		if quiet && r.totals.Of("allow") > 0 {
			text += ` other than "allow"`
		}
		r.out.Linef(report.Plain, `%s. --all shows every record, and "spoofwall history IP" tells one address's story.`, text)
	}
}
