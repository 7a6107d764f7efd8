package accesslog

import (
	"encoding/binary"
	"time"
)

// shape is how the engine finds the end of a field.
type shape uint8

const (
	shapeLoose   shape = iota // client text that can imitate what follows it: every end is tried
	shapeFenced               // client text that ends at a byte the server escapes
	shapeUser                 // a user name that ends where the timestamp begins
	shapeRest                 // client text up to the end of the line
	shapeRequest              // a request line without quotes, which ends in its protocol
	shapeAddr
	shapeNumber
	shapeWord
	shapeList // words that nginx joins with ", " or " : "
	shapeCommonTime
	shapeISOTime
	shapeEpoch
)

// step is a field and the literal text after it.
type step struct {
	shape   shape
	role    role
	stop    byte // the first byte of after, or for shapeFenced its fence
	fenceAt int  // the index of the fence in after
	after   literal
	// contested marks a loose field whose end moves a field that matters.
	contested bool
}

// literal is fixed text. Its first bytes are kept as a word to compare at once.
type literal struct {
	text       string
	word, mask uint64
}

func newLiteral(text string) literal {
	var word, mask [8]byte
	for i := range copy(word[:], text) {
		mask[i] = 0xff
	}
	return literal{text, binary.LittleEndian.Uint64(word[:]), binary.LittleEndian.Uint64(mask[:])}
}

func (l *literal) at(line []byte, pos int) bool {
	if pos+8 <= len(line) && len(l.text) <= 8 {
		return binary.LittleEndian.Uint64(line[pos:pos+8])&l.mask == l.word
	}
	if len(l.text) == 1 { // the usual end of a line
		return pos < len(line) && line[pos] == byte(l.word)
	}
	return pos+len(l.text) <= len(line) && string(line[pos:pos+len(l.text)]) == l.text
}

// tail says whether unknown fields may follow a layout.
type tail uint8

const (
	tailNone tail = iota
	tailOptional
	tailRequired
)

// layout is a compiled format: steps for a text line, or keys for a JSON one.
type layout struct {
	traits
	shortcut
	head           literal
	steps          []step
	keys           *keyNode
	given          bool // it comes from a Spec
	hostAmongWords bool // the host's field holds other words too
	quotes         int
	fromHeader     bool
	forgery        string         // how a client can forge the address, if it can
	forwarded      bool           // it has X-Forwarded-For
	zone           *time.Location // of a time that names none; nil is time.Local
}

// traits are what a format string does not say.
type traits struct {
	name    string
	escape  escape
	tail    tail
	hint    string // the setting that logs the User-Agent
	refusal fault  // set for a format that is known only to say what it lacks
	// sign must hold before the layout is guessed, where fitting it proves too little.
	sign func(line []byte) bool
	// captures marks HAProxy's unnamed fields, whose order is assumed.
	captures bool
	// newlines marks a format in which a client can start a new line.
	newlines bool
	// sketched marks a format that was worked out from a line.
	sketched bool
	// bareAgent marks one whose User-Agent has no quotes to show where it ends.
	bareAgent bool
}

// startsLoose reports whether a client writes the start of the line, and so
// can make it look like a line of another format.
func (l *layout) startsLoose() bool {
	return l.head.text == "" && len(l.steps) > 0 && l.steps[0].shape == shapeLoose
}
