package sift

import (
	"sync"
	"sync/atomic"

	"spoofwall/agent/input/accesslog"
)

// Log sifts the blocks of one file with the result that one parser would give,
// though most of them may be sifted side by side. A parser learns from odd
// lines, so Ahead guesses with a copy of it, and Settle reads the block again
// if that copy has turned out to be behind.
//
// Begin, Ahead and Settle are the three steps of inorder.Run. Sift does all three at once.
type Log struct {
	Source *Source
	// Parser sees the blocks that could not be read apart from the others. It
	// may be asked about the format after Sift or Settle.
	Parser *accesslog.Parser

	begun bool
	// template is a copy of Parser for the blocks to fork, or nil.
	template atomic.Pointer[accesslog.Parser]
}

// Block is some whole lines of a Log, and what they hold.
type Block struct {
	Sifter
	Tally Tally

	log   *Log
	lines []byte
	with  *Settings
	now   int64
	first bool // of its log
	// fork is a parser made from the template from. The pair is kept for the next use.
	fork, from *accesslog.Parser
	guessed    bool // the fork has read these lines
	refused    bool // or has left them to the log's own parser
}

// blocks keeps the Sifters' slices for the next use.
var blocks = sync.Pool{New: func() any { return new(Block) }}

// Begin makes a Block of the log's next lines. Lines with no time of their own get now.
func (l *Log) Begin(lines []byte, with *Settings, now int64) *Block {
	b := blocks.Get().(*Block)
	b.log, b.lines, b.with, b.now = l, lines, with, now
	b.first, b.guessed, b.refused = !l.begun, false, false
	l.begun = true
	return b
}

// Sift reads the log's next lines on this core, while no other Block is under way.
func (l *Log) Sift(lines []byte, with *Settings, now int64) *Block {
	b := l.Begin(lines, with, now)
	b.sift(l.Parser)
	l.template.Store(nil)
	return b
}

// Share lets the blocks that follow a call of Sift be read side by side at once.
func (l *Log) Share() {
	if l.template.Load() == nil {
		l.template.Store(l.Parser.Fork())
	}
}

// Size is the length of the lines.
func (b *Block) Size() int { return len(b.lines) }

func (b *Block) sift(parser *accesslog.Parser) {
	b.Tally = b.Sift(b.lines, parser, b.log.Source, b.with, b.now)
}

// Ahead sifts the block before its turn, if that can be done.
func (b *Block) Ahead() {
	if b.first {
		b.sift(b.log.Parser) // No other block uses it before this one is settled.
		return
	}
	template := b.log.template.Load()
	if template == nil {
		return
	}
	if b.from != template {
		b.fork, b.from = template.Fork(), template
	}
	b.sift(b.fork)
	b.guessed, b.refused = b.Routine, !b.Routine
	if b.refused {
		// What may be a change of format is for the log's own parser to judge.
		b.fork, b.from = nil, nil
	}
}

// Settle makes the block's result final. Blocks must be settled in their order.
func (b *Block) Settle() {
	l := b.log
	template := l.template.Load()
	if b.guessed && b.from == template {
		return
	}
	if !b.first {
		b.sift(l.Parser)
	}
	// A new template makes the blocks under way be read again, so the old one
	// stays for as long as it reads the same.
	fork := l.Parser.Fork()
	if template == nil || fork == nil || b.refused || !b.Routine {
		l.template.Store(fork)
	}
}

// Release ends the use of the block, and lets go of its lines.
func (b *Block) Release() {
	b.log, b.lines, b.with, b.Request = nil, nil, nil, accesslog.Request{}
	blocks.Put(b)
}
