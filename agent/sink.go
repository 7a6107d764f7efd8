package agent

import (
	"bytes"
	"cmp"
	"time"

	"spoofwall/agent/config"
	"spoofwall/agent/input/accesslog"
	"spoofwall/agent/input/follow"
	"spoofwall/agent/input/sift"
)

// backlog is the size of block that is worth waking a second core for.
const backlog = 2 * follow.BlockSize

// sink takes one file's lines to the engine.
type sink struct {
	*sources
	source *source
	parser *accesslog.Parser
	origin *sift.Source
	tag    string
	// older is true for a rotated copy, which says nothing of how the log is written now.
	older bool
}

func newSink(all *sources, src *source, log config.Log, older bool) *sink {
	k := &sink{all, src, log.Compiled.NewParser(), sift.NewSource(src.Name, log.Sites), log.Source().Tag, older}
	src.fromHeader.Store(all.engine.HeaderLog(src.Name, k.tag))
	return k
}

// History only teaches: the format, and who reaches the site.
func (k *sink) History(block []byte) { _ = k.pass(k.sift(block, k.parser), false) }

// Lines shares a large block with a second core, since that means a backlog.
func (k *sink) Lines(block []byte) error {
	var fork *accesslog.Parser
	if len(block) >= backlog {
		fork = k.parser.Fork()
	}
	if fork == nil {
		return k.pass(k.sift(block, k.parser), true)
	}
	// This core gets the smaller part, because it also passes both on.
	split := len(block) * 2 / 5
	split += bytes.IndexByte(block[split:], '\n') + 1
	other := make(chan sifted)
	go func() { other <- k.sift(block[split:], fork) }()
	first := k.sift(block[:split], k.parser)
	routine := first.Routine
	err := k.pass(first, true)
	second := <-other
	if !routine || !second.Routine {
		k.sifters.Put(second.Sifter)
		second = k.sift(block[split:], k.parser)
	}
	return cmp.Or(err, k.pass(second, true))
}

func (k *sink) TooLong() {
	k.count(sift.Tally{Lines: 1, Unparsed: 1, Cause: follow.ErrTooLong}, true, 0, 0)
}

// sifted is a block that has been read, in a Sifter from the pool.
type sifted struct {
	*sift.Sifter
	tally sift.Tally
}

func (k *sink) sift(block []byte, parser *accesslog.Parser) sifted {
	sifter := k.sifters.Get().(*sift.Sifter)
	return sifted{sifter, sifter.Sift(block, parser, k.origin, k.engine.Sifting(), time.Now().Unix())}
}

func (k *sink) pass(s sifted, live bool) (err error) {
	defer k.sifters.Put(s.Sifter)
	if k.parser.HeaderSeen() && !k.source.fromHeader.Swap(true) {
		k.engine.MarkHeaderLog(k.source.Name, k.tag)
	}
	if k.source.fromHeader.Load() {
		for i := range s.Hits {
			s.Hits[i].FromHeader = true
		}
	}
	k.engine.Learn(&s.Batch)
	var tooOld int
	if live {
		if tooOld, err = k.engine.Observe(s.Hits); err != nil {
			return err
		}
	}
	if !k.older {
		k.count(s.tally, live, len(s.Hits), tooOld)
	}
	return nil
}

func (k *sink) count(t sift.Tally, live bool, claims, tooOld int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	src := k.source
	src.Format, src.hint = cmp.Or(k.parser.Name(), src.Format), k.parser.UserAgentHint()
	src.requests += t.Requests
	src.agents += t.Agents
	if src.recent > recentLines {
		src.recent, src.failed = recentLines, src.failed*recentLines/src.recent
	}
	src.recent += t.Requests + t.Unparsed
	src.failed += t.Unparsed
	if t.Cause != nil {
		src.cause, src.sample = t.Cause, t.Sample
	}
	if !live {
		return
	}
	if t.Unparsed > 0 && src.Unparsed == 0 {
		k.log.Info("skipped a line; from now on, status only counts them", "log", src.Name, "because", t.Cause, "line", t.Sample)
	}
	if tooOld > 0 && src.TooOld == 0 {
		k.log.Info("ignoring claims that are over an hour old; if they are new, check the log's time zone", "log", src.Name)
	}
	if src.TooOld += int64(tooOld); tooOld == claims && claims > 0 {
		src.late = time.Now()
	} else if claims > 0 {
		src.late = time.Time{}
	}
	src.Lines += t.Lines
	src.Unparsed += t.Unparsed
	src.Claims += int64(claims)
}
