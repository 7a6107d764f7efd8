package scan

import (
	"errors"
	"io"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"spoofwall/agent/config"
	"spoofwall/agent/input/accesslog"
	"spoofwall/agent/input/follow"
	"spoofwall/agent/input/sift"
	"spoofwall/rules"
)

// maxWorkers is where reading the file, which one worker does at a time, becomes the limit.
const maxWorkers = 8

// Scan reads finished logs and judges every claim in them. Blocks are parsed on
// all cores and counted in their order, so the result is that of one reader.
// The bytes read from disk are added to consumed as it goes.
func (a *Auditor) Scan(logs []config.Log, consumed *atomic.Int64) (*Report, error) {
	s := &scanner{Auditor: a, logs: logs, consumed: consumed, entries: map[entryKey]*Entry{}, now: time.Now().Unix()}
	a.learnOlder(logs)
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), maxWorkers) {
		workers.Go(s.work)
	}
	workers.Wait()
	if err := a.wait(); err != nil {
		return nil, err
	}
	// A crawler's direct visit shows that a site has no proxy, so all are noted first.
	for _, e := range s.report.Entries {
		if len(a.lookup(e.claim.Addr, e.Robot).Confirmed) > 0 {
			for _, site := range e.sites {
				a.Judge.Crawled(site, e.Last)
			}
		}
	}
	for _, e := range s.report.Entries {
		e.claim.Unix = e.Last
		e.Record = a.decide(&e.claim, e.Robot, e.times, e.then)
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
	*Auditor
	now      int64
	consumed *atomic.Int64

	reading sync.Mutex // guards these
	logs    []config.Log
	open    *openLog
	tickets int64

	counting sync.Mutex // guards these
	counted  int64      // the next ticket to be counted
	ready    map[int64]*batch
	entries  map[entryKey]*Entry
	report   Report
}

type openLog struct {
	file     *File
	source   *sift.Source
	reader   *follow.Reader
	consumed int64
	begun    bool
	// parser sees the blocks that could not be parsed apart from the others.
	parser *accesslog.Parser
	// template is a copy of it for the workers to fork, or nil.
	template atomic.Pointer[accesslog.Parser]
}

// batch is one block on its way from the file to the report.
type batch struct {
	buf, block []byte
	log        *openLog
	ticket     int64
	first      bool // of its log
	sifter     sift.Sifter
	tally      sift.Tally
	// from is the template of the parser that read it, or nil if none has.
	from *accesslog.Parser
	home chan *batch
}

// work has several batches, so that it can go on while some wait for their turn.
func (s *scanner) work() {
	free := make(chan *batch, 4)
	for range cap(free) {
		free <- &batch{home: free}
	}
	var template, parser *accesslog.Parser
	for b := <-free; s.read(b); b = <-free {
		if b.from = b.log.template.Load(); b.first {
			s.sift(b, b.log.parser) // No other block uses it before this one is counted.
		} else if b.from != nil {
			if b.from != template {
				template, parser = b.from, b.from.Fork()
			}
			s.sift(b, parser)
			// What may be a change of format is for the log's own parser to judge.
			if !b.sifter.Routine {
				b.from, template = nil, nil
			}
		}
		s.finish(b)
	}
}

func (s *scanner) sift(b *batch, parser *accesslog.Parser) {
	b.tally = b.sifter.Sift(b.block, parser, b.log.source, s.sifting, s.now)
}

// read fills a batch with the next block of the logs, if there is one.
func (s *scanner) read(b *batch) bool {
	s.reading.Lock()
	defer s.reading.Unlock()
	for s.ctx.Err() == nil && (s.open != nil || s.openNext()) {
		log := s.open
		if b.buf == nil {
			b.buf = make([]byte, follow.BlockSize)
		}
		block, err := log.reader.Next(b.buf)
		s.consumed.Add(log.reader.Consumed() - log.consumed)
		log.consumed = log.reader.Consumed()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				log.file.Err = err
			}
			log.file.TooLong = log.reader.TooLong()
			log.reader.Close()
			s.open = nil
		}
		if len(block) > 0 {
			b.block, b.log, b.ticket, b.first = block, log, s.tickets, !log.begun
			log.begun = true
			s.tickets++
			return true
		}
	}
	return false
}

func (s *scanner) openNext() bool {
	for len(s.logs) > 0 {
		log := s.logs[0]
		s.logs = s.logs[1:]
		reader, err := follow.OpenFinished(log.Path)
		file := &File{Path: log.Path, Err: err}
		if s.report.Files = append(s.report.Files, file); err == nil {
			s.open = &openLog{file: file, source: sift.FileSource(log.Path, log.Sites), reader: reader, parser: log.Compiled.NewParser()}
			return true
		}
	}
	return false
}

// finish counts every batch whose turn has come.
func (s *scanner) finish(b *batch) {
	s.counting.Lock()
	defer s.counting.Unlock()
	if s.ready == nil {
		s.ready = map[int64]*batch{}
	}
	for s.ready[b.ticket] = b; s.ready[s.counted] != nil; s.counted++ {
		b = s.ready[s.counted]
		delete(s.ready, s.counted)
		s.count(b)
		b.home <- b
	}
}

func (s *scanner) count(b *batch) {
	log := b.log
	if template := log.template.Load(); b.from == nil || b.from != template {
		if !b.first {
			s.sift(b, log.parser)
		}
		// A new template makes the blocks under way be read again, so the old
		// one stays for as long as it reads the same.
		if fork := log.parser.Fork(); template == nil || fork == nil || !b.sifter.Routine {
			log.template.Store(fork)
		}
		log.file.Format, log.file.Hint = log.parser.Name(), log.parser.UserAgentHint()
		if log.parser.HeaderSeen() {
			s.headerLogs[log.source.Name] = true
		}
	}
	log.file.Add(b.tally)
	s.Judge.Learn(&b.sifter.Batch, time.Unix(s.now, 0))
	for i := range b.sifter.Hits {
		hit := &b.sifter.Hits[i]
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
	}
}
