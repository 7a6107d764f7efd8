package intake

import (
	"bytes"
	"cmp"
	"time"

	"spoofwall/agent/input/follow"
	"spoofwall/agent/input/inorder"
	"spoofwall/agent/input/sift"
	"spoofwall/agent/record"
)

const (
	// backlog is the size of block that is worth waking a second core for.
	backlog = 2 * follow.BlockSize
	// backlogCores leaves the rest of the machine to the web server.
	backlogCores = 2
)

// sink takes one file's lines to the Receiver.
type sink struct {
	file    File
	sifting *sift.Log
	to      Receiver
	logs    *Logs
	log     *logState
}

// Excerpt only teaches: the format, and who reaches the site.
func (k *sink) Excerpt(lines []byte) {
	block := k.sift(lines)
	defer block.Release()
	k.teach(block)
	k.note(block.Tally)
}

func (k *sink) Lines(lines []byte) error {
	if len(lines) >= backlog {
		return k.catchUp(lines)
	}
	block := k.sift(lines)
	defer block.Release()
	return k.pass(block)
}

func (k *sink) TooLong() {
	tally := sift.Tally{Lines: 1, Unparsed: 1, Cause: follow.ErrTooLong}
	k.note(tally)
	k.count(tally, 0, 0)
}

func (k *sink) sift(lines []byte) *sift.Block {
	return k.sifting.Sift(lines, k.to.Sifting(), time.Now().Unix())
}

// catchUp shares many lines among the cores.
func (k *sink) catchUp(lines []byte) (err error) {
	next := func() (*sift.Block, bool) {
		if len(lines) == 0 {
			return nil, false
		}
		end := min(follow.BlockSize, len(lines)-1)
		end += bytes.IndexByte(lines[end:], '\n') + 1
		block := k.sifting.Begin(lines[:end], k.to.Sifting(), time.Now().Unix())
		lines = lines[end:]
		return block, true
	}
	k.sifting.Share()
	inorder.Run(min(backlogCores, inorder.Cores()), next, (*sift.Block).Ahead, func(block *sift.Block) {
		defer block.Release()
		block.Settle()
		if err == nil {
			err = k.pass(block)
		}
	})
	return err
}

func (k *sink) teach(block *sift.Block) {
	if k.isFlawed() {
		for i := range block.Hits {
			block.Hits[i].FromHeader = true
		}
	}
	k.to.Learn(&block.Batch)
}

// isFlawed reports whether any file of the log has shown a flaw, and has a new one noted.
func (k *sink) isFlawed() bool {
	k.logs.mu.Lock()
	known := k.log.flaw
	flaw := cmp.Or(known, k.sifting.Parser.Flaw())
	k.log.flaw = flaw
	k.logs.mu.Unlock()
	if flaw != known {
		k.to.MarkFlawedLog(k.file.Log, record.FlawedLog{Flaw: flaw, Format: k.file.Tag})
	}
	return flaw != record.NoFlaw
}

func (k *sink) pass(block *sift.Block) error {
	k.teach(block)
	tooOld, err := k.to.Observe(block.Hits)
	if err != nil {
		return err
	}
	k.note(block.Tally)
	k.count(block.Tally, len(block.Hits), tooOld)
	return nil
}

// note keeps what some lines, old or new, show of how the log is written.
func (k *sink) note(t sift.Tally) {
	if k.file.Older {
		return
	}
	k.logs.mu.Lock()
	defer k.logs.mu.Unlock()
	parser := k.sifting.Parser
	k.log.Format, k.log.hint = cmp.Or(parser.Name(), k.log.Format), parser.UserAgentHint()
	k.log.recent.Add(t)
}

// count adds new lines to the log's figures.
func (k *sink) count(t sift.Tally, claims, tooOld int) {
	k.logs.mu.Lock()
	log, before := k.log, k.log.Figures
	log.Lines += t.Lines
	log.Unparsed += t.Unparsed
	log.Claims += int64(claims)
	log.TooOld += int64(tooOld)
	if claims > tooOld {
		log.late = time.Time{}
	} else if claims > 0 {
		log.late = time.Now()
	}
	k.logs.mu.Unlock()

	if t.Unparsed > 0 && before.Unparsed == 0 {
		k.logs.logger.Info("skipped a line; from now on, status only counts them", "log", k.file.Log, "because", t.Cause, "line", t.Sample)
	}
	if tooOld > 0 && before.TooOld == 0 {
		k.logs.logger.Info("ignoring claims that are over an hour old; if they are new, check the log's time zone", "log", k.file.Log)
	}
}
