package scan

import (
	"errors"
	"io"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"spoofwall/agent/config"
	"spoofwall/agent/input/follow"
	"spoofwall/agent/input/inorder"
	"spoofwall/agent/input/sift"
	"spoofwall/rules"
)

// Scan reads finished logs and judges every claim in them. Blocks are parsed on
// all cores and counted in their order, so the result is that of one reader.
// The bytes read from disk are added to consumed as it goes.
func (x *Examiner) Scan(logs []config.Log, opts Options, consumed *atomic.Int64) (*Report, error) {
	s := &scanner{Examiner: x, opts: opts, wanted: map[string]bool{},
		logs: logs, consumed: consumed, entries: map[entryKey]*Entry{}, now: time.Now().Unix()}
	x.learnOlder(logs)
	inorder.Run(inorder.Cores(), s.read, (*batch).Ahead, s.count)
	if err := x.wait(); err != nil {
		return nil, err
	}
	if opts.Crawls != nil {
		s.countCrawls()
	}
	// A crawler's direct visit shows that a site has no proxy, so all are noted first.
	for _, e := range s.report.Entries {
		if len(x.lookup(e.claim.Addr, e.Robot).Confirmed) > 0 {
			for _, c := range e.Sites {
				x.Judge.Crawled(c.Site, e.Last)
			}
		}
	}
	for _, e := range s.report.Entries {
		e.claim.Unix = e.Last
		e.Record = x.decide(&e.claim, e.Robot, e.count.Reached(e.Robot.Rule().Requests, e.Robot.Rule().Window), e.then)
		e.Record.Requests = e.requests
	}
	s.report.sort()
	return &s.report, nil
}

type entryKey struct {
	addr  netip.Addr
	robot *rules.Robot
}

type scanner struct {
	*Examiner
	opts     Options
	now      int64
	consumed *atomic.Int64

	// Only read uses these, and report.Files.
	logs []config.Log
	open *openLog

	// Only count uses these.
	entries map[entryKey]*Entry
	report  Report
	wanted  map[string]bool // what the filter has said of recent sites
	held    heldVisits
}

type openLog struct {
	*sift.Log
	file     *File
	reader   *follow.Reader
	consumed int64
}

// batch is one block on its way from the file to the report.
type batch struct {
	*sift.Block
	log *openLog
	buf *[follow.BlockSize]byte
}

var buffers = sync.Pool{New: func() any { return new([follow.BlockSize]byte) }}

// read returns the next block of the logs, if there is one.
func (s *scanner) read() (*batch, bool) {
	buf := buffers.Get().(*[follow.BlockSize]byte)
	for s.ctx.Err() == nil && (s.open != nil || s.openNext()) {
		log := s.open
		block, err := log.reader.Await(s.ctx, buf[:])
		s.consumed.Add(log.reader.Consumed() - log.consumed)
		log.consumed = log.reader.Consumed()
		if err == nil {
			return &batch{log.Begin(block, s.sifting, s.now), log, buf}, true
		}
		if !errors.Is(err, io.EOF) {
			log.file.Err = err
		}
		log.file.TooLong = log.reader.TooLong()
		log.reader.Close()
		s.open = nil
	}
	return nil, false
}

func (s *scanner) openNext() bool {
	for len(s.logs) > 0 {
		log := s.logs[0]
		s.logs = s.logs[1:]
		reader, err := follow.OpenFinished(log.Path)
		file := &File{Path: log.Path, Err: err}
		s.report.Files = append(s.report.Files, file)
		if err == nil {
			s.open = &openLog{Log: finishedLog(log), file: file, reader: reader}
			return true
		}
	}
	return false
}

func (s *scanner) count(b *batch) {
	defer buffers.Put(b.buf)
	defer b.Release()
	b.Settle()
	if s.ctx.Err() != nil {
		return
	}
	log := b.log
	log.file.Format, log.file.Hint = log.Parser.Name(), log.Parser.UserAgentHint()
	log.file.Add(b.Tally)
	s.learn(log.Log, b.Block)
	for i := range b.Hits {
		hit := &b.Hits[i]
		if !s.wants(hit) {
			continue
		}
		key := entryKey{hit.Addr, hit.Robot}
		e := s.entries[key]
		if e == nil {
			e = &Entry{Robot: hit.Robot, First: hit.Unix, claim: hit.Claim()}
			e.then = s.Judge.Surroundings(&e.claim, time.Unix(hit.Unix, 0))
			s.entries[key] = e
			s.report.Entries = append(s.report.Entries, e)
			s.ask(hit.Addr, hit.Robot) // DNS works while the reading goes on.
		}
		e.add(hit)
		if s.Judge.Observes(e.claim.Site.Name) && !s.Judge.Observes(hit.Site.Name) {
			e.claim.Site = *hit.Site // One request to a site that bans is enough.
		}
		if s.opts.Crawls != nil {
			s.held.add(e, hit, s.now)
		}
	}
	if s.opts.Crawls != nil {
		s.held.sightings = append(s.held.sightings, b.Sightings...)
	}
	if s.held.isFull() {
		s.countCrawls()
	}
}
