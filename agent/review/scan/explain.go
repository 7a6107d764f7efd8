package scan

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/netip"
	"slices"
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

	claim record.Claim
	times []int64
	then  *cases.Surroundings
}

// Explain calls fn for each line of a log, in order. Each line is judged on what
// the log has shown up to about there, as the daemon would.
func (a *Auditor) Explain(log config.Log, fn func(*Line) error) error {
	reader, err := follow.OpenFinished(log.Path)
	if err != nil {
		return err
	}
	defer func() {
		if a.ctx.Err() == nil { // Otherwise a read may still be under way.
			reader.Close()
		}
	}()
	a.learnOlder([]config.Log{log})
	x := explainer{Auditor: a, parser: log.Compiled.NewParser(), source: sift.FileSource(log.Path, log.Sites), times: map[entryKey][]int64{}}
	buf := make([]byte, follow.BlockSize)
	for skipped := 0; ; {
		block, readErr := a.next(reader, buf)
		var lines []*Line
		for ; skipped < reader.TooLong(); skipped++ {
			x.number++
			lines = append(lines, &Line{Number: x.number, Err: follow.ErrTooLong})
		}
		for text := range bytes.Lines(block) {
			lines = append(lines, x.read(text))
		}
		if err := a.wait(); err != nil {
			return err
		}
		for i, line := range lines {
			line.EndsBlock = i == len(lines)-1
			if line.Robot != nil {
				line.Record = new(a.decide(&line.claim, line.Robot, line.times, line.then))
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

// next gives up when the Auditor's context ends, which a read from a terminal does not.
func (a *Auditor) next(reader *follow.Reader, buf []byte) ([]byte, error) {
	var block []byte
	read := make(chan error, 1)
	go func() {
		var err error
		block, err = reader.Next(buf)
		read <- err
	}()
	select {
	case err := <-read:
		return block, err
	case <-a.ctx.Done():
		return nil, a.ctx.Err()
	}
}

type explainer struct {
	*Auditor
	parser *accesslog.Parser
	source *sift.Source
	sifter sift.Sifter
	number int
	times  map[entryKey][]int64
}

func (x *explainer) read(text []byte) *Line {
	x.number++
	now := time.Now()
	tally := x.sifter.Sift(text, x.parser, x.source, x.sifting, now.Unix())
	line := &Line{Number: x.number, Text: string(bytes.TrimRight(text, "\r\n")), Format: x.parser.Name()}
	if tally.Requests == 0 {
		line.Err = cmp.Or(tally.Cause, accesslog.ErrNotRequest)
		return line
	}
	r := &x.sifter.Request
	line.Peer, line.UserAgent, line.Path, line.Status = r.Peer, string(r.UserAgent), string(r.Path()), r.Status()
	line.Site, line.ForwardedFor = x.source.Site(r.Host()).Name, string(r.ForwardedFor())
	line.Client, line.Proxy = x.sifting.Proxies.Client(r.Peer, r.ForwardedFor())
	if r.Unix != 0 {
		line.Time = time.Unix(r.Unix, 0).UTC()
	}
	x.Judge.Learn(&x.sifter.Batch, now)
	if len(x.sifter.Hits) == 0 {
		return line
	}
	hit := &x.sifter.Hits[0]
	line.Robot, line.claim, line.TooOld = hit.Robot, hit.Claim(), now.Sub(time.Unix(hit.Unix, 0)) > policy.MaxLineAge
	if key, n := (entryKey{hit.Addr, hit.Robot}), hit.Robot.Rule().Requests; n > 1 {
		earlier := x.times[key]
		x.times[key] = append(earlier[max(len(earlier)-n+1, 0):], hit.Unix)
		line.times = slices.Clone(x.times[key])
	}
	line.then = x.Judge.Surroundings(&line.claim, time.Unix(hit.Unix, 0))
	x.ask(hit.Addr, hit.Robot)
	return line
}
