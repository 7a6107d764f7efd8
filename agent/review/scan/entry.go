package scan

import (
	"cmp"
	"net/netip"
	"time"
	"unique"

	"spoofwall/agent/cases"
	"spoofwall/agent/identity/ranges"
	"spoofwall/agent/identity/verify"
	"spoofwall/agent/record"
	"spoofwall/rules"
)

// Entry is all requests of one address in the name of one robot.
//
// A flood leaves millions of entries that differ in little but their address. So
// an entry shares what it has in common with others, and makes its Record on demand.
type Entry struct {
	Addr            netip.Addr
	Robot           *rules.Robot
	Requests, Bytes int64
	// First and Last are Unix times.
	First, Last int64

	// These are of its first request. The claim lacks its address, path and time.
	shared unique.Handle[record.Claim]
	path   string
	status int
	then   unique.Handle[cases.Surroundings]

	activity *Activity // nil until the second request
	answer   *answer
	verdict  unique.Handle[Verdict]
	next     *Entry // the last one whose address has the same hash
}

// Verdict is what was decided of an entry. Its fields are those of a record.Record.
type Verdict struct {
	Identity              record.Identity
	Decision              record.Decision
	Reason, Finding, Held record.Reason
	Detail                string

	moment *moment
}

// moment is when a scan judged its entries, and by which lists.
type moment struct {
	now   time.Time
	lists ranges.Snapshot
}

// newEntry makes an entry of its first request.
func newEntry(hit *record.Hit, judge *cases.Judge) *Entry {
	claim := hit.Claim()
	e := &Entry{Addr: hit.Addr, Robot: hit.Robot, Requests: 1, Bytes: hit.Bytes, First: hit.Unix, Last: hit.Unix,
		path: claim.Path, status: hit.Status, then: unique.Make(*judge.Surroundings(&claim, time.Unix(hit.Unix, 0)))}
	e.share(claim)
	return e
}

func (e *Entry) share(claim record.Claim) {
	claim.Addr, claim.Path, claim.Unix = netip.Addr{}, "", 0
	e.shared = unique.Make(claim)
}

// claim is the first request, at the time of the last.
func (e *Entry) claim() record.Claim {
	claim := e.shared.Value()
	claim.Addr, claim.Path, claim.Unix = e.Addr, e.path, e.Last
	return claim
}

// add counts a request after the first.
func (e *Entry) add(hit *record.Hit, judge *cases.Judge) {
	e.activity = e.Activity()
	e.Requests++
	e.Bytes += hit.Bytes
	e.First, e.Last = min(e.First, hit.Unix), max(e.Last, hit.Unix)
	e.activity.add(hit, e.Requests)

	// One request that can lead to a ban is enough.
	if e.isOnlyObserved(judge) && !hit.FromHeader && !judge.Observes(hit.Site.Name, hit.Log) {
		claim := e.shared.Value()
		claim.FromHeader, claim.Site, claim.Log = false, *hit.Site, hit.Log
		e.share(claim)
	}
}

func (e *Entry) isOnlyObserved(judge *cases.Judge) bool {
	return e.shared.Value().FromHeader || len(judge.ObserveSites) > 0 && judge.Observes(e.shared.Value().Site.Name, e.shared.Value().Log)
}

// Activity is what the entry's requests were for, and how they were answered.
func (e *Entry) Activity() *Activity {
	if e.activity != nil {
		return e.activity
	}
	only := new(Activity)
	only.add(&record.Hit{Robot: e.Robot, Path: []byte(e.path), Unix: e.First, Status: e.status, Site: new(e.shared.Value().Site)}, 1)
	return only
}

// decide judges the entry, whose lookup has ended.
func (e *Entry) decide(x *Examiner, at *moment) Verdict {
	rule := e.Robot.Rule()
	conduct := cases.Conduct{Reached: e.Activity().count.Reached(rule.Requests, rule.Window), Then: new(e.then.Value())}
	r := x.decide(new(e.claim()), e.Robot, e.answer, conduct, at.now)
	return Verdict{r.Identity, r.Decision, r.Reason, r.Finding, r.Held, r.Detail, at}
}

// Verdict is the part of the Record that costs nothing to get.
func (e *Entry) Verdict() Verdict { return e.verdict.Value() }

// Record has the verdict with its evidence, the first request and the number of requests.
func (e *Entry) Record() *record.Record {
	c, v := e.claim(), e.Verdict()
	facts := verify.Facts{Addr: e.Addr, Now: v.moment.now, Lists: v.moment.lists, DNS: e.answer.lookup()}
	return &record.Record{
		Time: record.Stamp(facts.Now), Event: record.Event(v.Decision.String()), IP: c.Addr, Proxy: c.Proxy, Site: c.Site.Name, Log: c.Log,
		Operator: e.Robot.Rule().Operator, Class: e.Robot.Class.Name, Robot: e.Robot.Name, UserAgent: c.UserAgent, Path: c.Path,
		Identity: v.Identity, Reason: v.Reason, Detail: v.Detail, Finding: v.Finding, Decision: v.Decision, Held: v.Held,
		Requests: e.Requests, Evidence: facts.Evidence(e.Robot, cmp.Or(v.Finding, v.Reason)),
	}
}
