package crawls

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"spoofwall/agent/record"
)

// Outcome is what a site did with a request.
type Outcome uint8

// The outcomes. Served is every status that no other covers, redirects included.
const (
	Served    Outcome = iota
	Refused           // 401, 403, and nginx's 444
	Throttled         // 429
	Failed            // 5xx
	NotFound          // 404 and 410
	outcomes
)

func (o Outcome) String() string {
	return [...]string{"served", "refused", "throttled", "error", "not_found"}[o]
}

// OutcomeOf sorts an HTTP status.
func OutcomeOf(status int) Outcome {
	switch {
	case status == 401 || status == 403 || status == 444:
		return Refused
	case status == 429:
		return Throttled
	case status/100 == 5:
		return Failed
	case status == 404 || status == 410:
		return NotFound
	}
	return Served
}

// Counts are requests by Outcome.
type Counts [outcomes]int64

// Add adds other counts to these.
func (c *Counts) Add(other Counts) {
	for outcome, n := range other {
		c[outcome] += n
	}
}

// Requests is the sum of all outcomes.
func (c Counts) Requests() int64 { return c[Served] + c[NotFound] + c.TurnedAway() }

// TurnedAway counts the requests that were refused, throttled or failed.
func (c Counts) TurnedAway() int64 { return c[Refused] + c[Throttled] + c[Failed] }

// day is a date in UTC, in days since 1970.
type day int32

const (
	hoursPerDay   = 24
	secondsPerDay = hoursPerDay * 3600
)

func dayOf(unix int64) day      { return day(unix / secondsPerDay) }
func (d day) hour() record.Hour { return record.Hour(max(d, 0)) * hoursPerDay }

// bucket is the requests of one hour, or of the day that begins with that hour.
type bucket struct {
	hour   record.Hour
	counts [outcomes]uint32
}

func (b *bucket) day() day { return day(b.hour / hoursPerDay) }

func (b *bucket) addTo(counts *Counts) {
	for outcome, n := range b.counts {
		counts[outcome] += int64(n)
	}
}

// bucketOf returns the hour under which a time is counted, as seen from a later
// one: its own on that day and the day before, and otherwise its day's first.
func bucketOf(unix, latest int64) record.Hour {
	if d := dayOf(unix); d < dayOf(latest)-1 {
		return d.hour()
	}
	return record.HourOf(unix)
}

// buckets are in the order of time, and none is empty.
type buckets []bucket

// index returns where an hour's bucket is, or belongs.
func (b buckets) index(hour record.Hour) (i int, found bool) {
	if last := len(b) - 1; last >= 0 && b[last].hour == hour {
		return last, true
	}
	return slices.BinarySearchFunc(b, hour, func(b bucket, hour record.Hour) int { return cmp.Compare(b.hour, hour) })
}

// from returns the buckets from an hour on.
func (b buckets) from(hour record.Hour) buckets {
	i, _ := b.index(hour)
	return b[i:]
}

func (b *buckets) count(hour record.Hour, outcome Outcome) {
	i, found := b.index(hour)
	if !found {
		*b = slices.Insert(*b, i, bucket{hour: hour})
	}
	(*b)[i].counts[outcome]++
}

// coarsen merges the hours that bucketOf no longer tells apart.
func (b *buckets) coarsen(latest int64) {
	merged := (*b)[:0]
	for _, next := range *b {
		next.hour = bucketOf(int64(next.hour)*3600, latest)
		if len(merged) == 0 || merged[len(merged)-1].hour != next.hour {
			merged = append(merged, next)
			continue
		}
		for outcome, n := range next.counts {
			merged[len(merged)-1].counts[outcome] += n
		}
	}
	*b = merged
}

// MarshalBinary writes varints. The buckets are nearly all of a saved book, and
// this is several times faster than gob's own way with a slice of structs.
func (b buckets) MarshalBinary() ([]byte, error) {
	data := binary.AppendUvarint(make([]byte, 0, 8*len(b)+8), uint64(len(b)))
	var previous record.Hour
	for _, next := range b {
		data = binary.AppendUvarint(data, uint64(next.hour-previous))
		previous = next.hour
		for _, n := range next.counts {
			data = binary.AppendUvarint(data, uint64(n))
		}
	}
	return data, nil
}

// UnmarshalBinary reads what MarshalBinary wrote.
func (b *buckets) UnmarshalBinary(data []byte) error {
	whole := true
	number := func() uint32 {
		n, size := binary.Uvarint(data)
		data, whole = data[max(size, 0):], whole && size > 0
		return uint32(n)
	}
	length := number()
	*b = make(buckets, min(int(length), len(data)))
	var hour record.Hour
	for i := range *b {
		hour += record.Hour(number())
		(*b)[i].hour = hour
		for outcome := range outcomes {
			(*b)[i].counts[outcome] = number()
		}
	}
	if !whole || len(data) > 0 {
		return errors.New("malformed counts")
	}
	return nil
}
