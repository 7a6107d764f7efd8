package crawls

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"spoofwall/agent/record"
)

// TrendDays is how many days a site's trend has. The last is the report's own.
const TrendDays = Days + 1

// Filter chooses requests. The zero value chooses all.
type Filter struct {
	// Sites are names, patterns, or the paths or base names of logs.
	Sites []string
	Since time.Time
}

// WantsSite reports whether the filter allows a site.
func (f Filter) WantsSite(name string) bool {
	return len(f.Sites) == 0 || record.SiteAmong(f.Sites, name) || record.SiteAmong(f.Sites, filepath.Base(name))
}

// Report is a book's counts over some time.
type Report struct {
	// From is the start of the first hour or day that is counted, and zero if there is none.
	From, To time.Time
	Counts   Counts
	// Problems are those at the time To, whenever they began.
	Problems []Problem
	// Rows and Sites have the worst first.
	Rows  []*Row
	Sites []*SiteReport
}

// Row is one robot's requests to one site.
type Row struct {
	Site     string
	Robot    Robot
	Counts   Counts
	LastSeen time.Time
	Problems []Problem
}

// SiteReport is all robots' requests to one site.
type SiteReport struct {
	Name   string
	Counts Counts
	// Trend has the counts of each day in UTC.
	Trend [TrendDays]Counts
	Rows  []*Row
}

// Report adds up the counts. The filter's time is rounded down to the hour on the
// day of now and the day before, and otherwise to the day.
func (b *Book) Report(f Filter, c Concern, now time.Time) *Report {
	report := &Report{To: now}
	since := max(f.Since.Unix(), 0)
	from, firstDay := bucketOf(since, now.Unix()), dayOf(now.Unix())-TrendDays+1
	earliest := record.HourOf(now.Unix())
	siteOf := map[*Row]*SiteReport{}

	b.mu.Lock()
	for _, s := range b.sites {
		if !f.WantsSite(s.Name) {
			continue
		}
		site := &SiteReport{Name: s.Name}
		for _, r := range s.Robots {
			row := &Row{Site: s.Name, Robot: r.Robot, LastSeen: time.Unix(r.Last, 0), Problems: c.problems(s, r, now.Unix())}
			if r.Last < since && len(row.Problems) == 0 {
				continue
			}
			for _, bucket := range r.Buckets.from(from) {
				earliest = min(earliest, bucket.hour)
				bucket.addTo(&row.Counts)
				if i := bucket.day() - firstDay; i >= 0 && i < TrendDays {
					bucket.addTo(&site.Trend[i])
				}
			}
			report.Rows, siteOf[row] = append(report.Rows, row), site
		}
	}
	b.mu.Unlock()

	slices.SortFunc(report.Rows, worstFirst)
	for _, row := range report.Rows {
		site := siteOf[row]
		if len(site.Rows) == 0 {
			report.Sites = append(report.Sites, site)
		}
		site.Rows = append(site.Rows, row)
		site.Counts.Add(row.Counts)
		report.Counts.Add(row.Counts)
		report.Problems = append(report.Problems, row.Problems...)
	}
	sortProblems(report.Problems)
	if len(report.Rows) > 0 {
		report.From = time.Unix(int64(earliest)*3600, 0)
	}
	return report
}

// Harm ranks counts. It is the requests turned away times their share, so that a
// small site that is closed comes before a large one with a few errors. The
// share has a few requests added, so that one refusal of one is no great harm.
func (c Counts) Harm() float64 {
	bad := float64(c.TurnedAway())
	return bad * bad / float64(c.Requests()+badNeeded)
}

func worstFirst(a, b *Row) int {
	order := cmp.Or(cmp.Compare(min(len(b.Problems), 1), min(len(a.Problems), 1)),
		cmp.Compare(b.Counts.Harm(), a.Counts.Harm()), cmp.Compare(b.Counts.Requests(), a.Counts.Requests()))
	if order != 0 {
		return order
	}
	return byName(a.Site, a.Robot.Name, b.Site, b.Robot.Name)
}

// digestLines is how many problems, and how many robots, a digest names.
const digestLines = 10

// Digest words the report as plain lines, for a daily or weekly message.
func (r *Report) Digest() []string {
	if len(r.Rows) == 0 {
		return []string{"No proven crawler came."}
	}
	lines := []string{fmt.Sprintf("Proven crawlers: %s. Sites crawled: %s.", r.Counts.words(), humanize.Comma(int64(len(r.Sites))))}
	robots := map[string]Counts{}
	for _, row := range r.Rows {
		counts := robots[row.Robot.Name]
		counts.Add(row.Counts)
		robots[row.Robot.Name] = counts
	}
	names := slices.SortedFunc(maps.Keys(robots), func(a, b string) int {
		return cmp.Or(cmp.Compare(robots[b].Requests(), robots[a].Requests()), cmp.Compare(a, b))
	})
	for _, name := range names[:min(len(names), digestLines)] {
		lines = append(lines, "- "+name+": "+robots[name].words())
	}
	if len(r.Problems) == 0 {
		return append(lines, "No site needs attention.")
	}
	lines = append(lines, "Needs attention:")
	for _, p := range r.Problems[:min(len(r.Problems), digestLines)] {
		lines = append(lines, "- "+p.Summary())
	}
	if more := len(r.Problems) - digestLines; more > 0 {
		lines = append(lines, fmt.Sprintf(`- and %d more, which "spoofwall crawlers --all" shows`, more))
	}
	return lines
}

func (c Counts) words() string {
	text := humanize.Comma(c.Requests()) + " requests"
	if c.Requests() == 1 {
		text = "1 request"
	}
	for outcome, word := range [...]string{Refused: "refused", Throttled: "throttled", Failed: "failed"} {
		if word != "" && c[outcome] > 0 {
			text += ", " + humanize.Comma(c[outcome]) + " " + word
		}
	}
	return text
}
