package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"spoofwall/agent/record"
)

// maxBars keeps each bar visible on a phone.
const maxBars = 72

const day = 24 * 60 * 60

// widths are the lengths of a bar in seconds, each a multiple of the one before.
// After the last they double.
var widths = []int64{60, 5 * 60, 15 * 60, 30 * 60, 3600, 3 * 3600, 6 * 3600, 12 * 3600, day}

// Timeline counts by identity over time, in bars that widen as the span grows.
// The zero value is ready for use.
type Timeline struct {
	width       int64
	first, last int64
	bars        map[int64]*split // by their start on the local clock
}

// Add counts n at a time.
func (t *Timeline) Add(at time.Time, identity record.Identity, n int64) {
	_, offset := at.Local().Zone()
	clock := max(at.Unix()+int64(offset), 0)
	if t.bars == nil {
		t.width, t.first, t.last, t.bars = widths[0], clock, clock, map[int64]*split{}
	}
	t.first, t.last = min(t.first, clock), max(t.last, clock)
	for t.len() > maxBars {
		t.widen()
	}
	t.bar(clock)[identity] += n
}

func (t *Timeline) len() int64 { return t.last/t.width - t.first/t.width + 1 }

func (t *Timeline) bar(clock int64) *split {
	start := clock / t.width * t.width
	bar := t.bars[start]
	if bar == nil {
		bar = new(split)
		t.bars[start] = bar
	}
	return bar
}

func (t *Timeline) widen() {
	if i := slices.Index(widths, t.width); i >= 0 && i+1 < len(widths) {
		t.width = widths[i+1]
	} else {
		t.width *= 2
	}
	narrow := t.bars
	t.bars = map[int64]*split{}
	for start, counts := range narrow {
		for identity, n := range counts {
			t.bar(start)[identity] += n
		}
	}
}

// chart is a timeline laid out in percentages, so that it stretches and its text does not.
type chart struct {
	Title        string
	Bars         []bar
	Levels, Days []tick
}

type bar struct {
	X, Width float64
	Title    string
	Parts    []part
}

// part is one identity's share of a bar.
type part struct {
	Identity   record.Identity
	From, Size float64
}

type tick struct {
	At    float64
	Label string
}

// parts lays counts end to end, on a scale where full is 100.
func (s split) parts(full int64) (parts []part) {
	from := 0.0
	for _, identity := range identities {
		if size := 100 * float64(s[identity]) / float64(full); s[identity] > 0 {
			parts = append(parts, part{identity, from, size})
			from += size
		}
	}
	return parts
}

func (s split) String() string {
	return fmt.Sprintf("%s genuine, %s impostor, %s unknown", Number(s[record.Genuine]), Number(s[record.Impostor]), Number(s[record.Unknown]))
}

// level is a round number, of which four or fewer reach the highest bar.
func level(highest int64) int64 {
	for power := int64(1); ; power *= 10 {
		for _, n := range []int64{power, 2 * power, 5 * power} {
			if 4*n >= highest {
				return n
			}
		}
	}
}

// minBars keeps a short log from filling the chart with one bar.
const minBars = 12

func (t *Timeline) chart(what string) *chart {
	if t.bars == nil {
		return nil
	}
	c := &chart{Title: fmt.Sprintf("%s per %s", what, period(t.width))}
	var highest int64
	for counts := range maps.Values(t.bars) {
		highest = max(highest, counts.total())
	}
	step := level(highest)
	full := int64(math.Ceil(float64(highest)/float64(step))) * step
	for n := int64(0); n <= full; n += step {
		c.Levels = append(c.Levels, tick{100 - 100*float64(n)/float64(full), Number(n)})
	}
	layout := "2 Jan 15:04"
	if t.width >= day {
		layout = "2 Jan 2006"
	}
	slots := max(t.len(), minBars)
	slot := 100 / float64(slots)
	for i := range slots {
		start := (t.first/t.width + i) * t.width
		label := time.Unix(start, 0).UTC().Format(layout)
		if every := (slots + 2) / 3; i%every == 0 {
			c.Days = append(c.Days, tick{slot * float64(i), label})
		}
		if counts := t.bars[start]; counts != nil {
			b := bar{slot * (float64(i) + 0.1), slot * 0.8, label + ": " + counts.String(), counts.parts(full)}
			for j := range b.Parts {
				b.Parts[j].From = 100 - b.Parts[j].From - b.Parts[j].Size // They stack from the bottom.
			}
			c.Bars = append(c.Bars, b)
		}
	}
	return c
}

func period(seconds int64) string {
	n, unit := seconds/60, "minute"
	if seconds >= day {
		n, unit = seconds/day, "day"
	} else if seconds >= 3600 {
		n, unit = seconds/3600, "hour"
	}
	if n == 1 {
		return unit
	}
	return Count(n, unit)
}
