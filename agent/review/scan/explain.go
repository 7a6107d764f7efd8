package scan

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/netip"
	"time"

	"spoofwall/agent/cases"
	"spoofwall/agent/config"
	"spoofwall/agent/input/accesslog"
	"spoofwall/agent/input/follow"
	"spoofwall/agent/input/sift"
	"spoofwall/agent/policy"
	"spoofwall/agent/record"
	"spoofwall/rules"
)

// Line is every step for one line of a log.
type Line struct {
	Number int
	Text   string
	Format string
	// EndsBlock is true if the next line has yet to be read.
	EndsBlock bool
	// Err is why the line is no request. It is accesslog.ErrNotRequest for one
	// that is not meant to be, such as a header or a blank line.
	Err error

	// These are set for a request. Time is zero if the format has none.
	Peer, Client, Proxy                 netip.Addr
	Site, UserAgent, Path, ForwardedFor string
	Status                              int
	Time                                time.Time

	// These are set for a claim.
	Robot  *rules.Robot
	Record *record.Record
	// TooOld is true if the daemon would ignore the line for its age.
	TooOld bool

	claim   record.Claim
	reached bool
	then    *cases.Surroundings
}

// Explain calls fn for each line of a log, in order. Each line is judged on what
// the log has shown up to about there, as the daemon would.
func (x *Examiner) Explain(log config.Log, fn func(*Line) error) error {
	reader, err := follow.OpenFinished(log.Path)
	if err != nil {
		return err
	}
	defer reader.Close()
	x.learnOlder([]config.Log{log})
	lineReader := explainer{Examiner: x, log: finishedLog(log), counts: map[entryKey]policy.Count{}}
	buf := make([]byte, follow.BlockSize)
	for skipped := 0; ; {
		block, readErr := reader.Await(x.ctx, buf)
		var lines []*Line
		for ; skipped < reader.TooLong(); skipped++ {
			lineReader.number++
			lines = append(lines, &Line{Number: lineReader.number, Err: follow.ErrTooLong})
		}
		for text := range bytes.Lines(block) {
			lines = append(lines, lineReader.read(text))
		}
		if err := x.wait(); err != nil {
			return err
		}
		for i, line := range lines {
			line.EndsBlock = i == len(lines)-1
			if line.Robot != nil {
				conduct := cases.Conduct{Reached: line.reached, Then: line.then}
				line.Record = new(x.decide(&line.claim, line.Robot, x.answerTo(line.claim.Addr, line.Robot), conduct, time.Now()))
			}
			if err := fn(line); err != nil {
				return err
			}
		}
		if errors.Is(readErr, io.EOF) {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}

type explainer struct {
	*Examiner
	log    *sift.Log
	number int
	counts map[entryKey]policy.Count
}

func (x *explainer) read(text []byte) *Line {
	x.number++
	now := time.Now()
	block := x.log.Sift(text, x.sifting, now.Unix())
	defer block.Release()
	x.learn(x.log, block)
	line := &Line{Number: x.number, Text: string(bytes.TrimRight(text, "\r\n")), Format: x.log.Parser.Name()}
	if block.Tally.Requests == 0 {
		line.Err = cmp.Or(block.Tally.Cause, accesslog.ErrNotRequest)
		return line
	}
	r := &block.Request
	line.Peer, line.UserAgent, line.Path, line.Status = r.Peer, string(r.UserAgent), string(r.Path()), r.Status()
	line.Site, line.ForwardedFor = x.log.Source.Site(r.Host()).Name, string(r.ForwardedFor())
	line.Client, line.Proxy = x.sifting.Proxies.Client(r.Peer, r.ForwardedFor())
	if r.Unix != 0 {
		line.Time = time.Unix(r.Unix, 0).UTC()
	}
	if len(block.Hits) == 0 {
		return line
	}
	hit := &block.Hits[0]
	line.Robot, line.claim, line.TooOld = hit.Robot, hit.Claim(), now.Sub(time.Unix(hit.Unix, 0)) > policy.MaxLineAge
	key, rule := entryKey{hit.Addr, hit.Robot}, hit.Robot.Rule()
	count := x.counts[key]
	count.Add(hit.Unix, rule.Requests, rule.Window)
	x.counts[key], line.reached = count, count.Reached(rule.Requests, rule.Window)
	line.then = x.Judge.Surroundings(&line.claim, time.Unix(hit.Unix, 0))
	x.ask(hit.Addr, hit.Robot)
	return line
}

type entryKey struct {
	addr  netip.Addr
	robot *rules.Robot
}
