package rules

import (
	"cmp"
	"slices"
)

// entry is a text that makes a claim.
type entry struct {
	text  string
	kind  entryKind
	robot *Robot
}

type entryKind uint8

const (
	wholeName entryKind = iota
	dropped             // a name that a later file took out of its class, which no mark brings back
	nameStart           // "ExampleBot*" under any_robot
	page                // "example.com/bots" under any_robot
)

// index finds entries by how a word begins, which rules out nearly every word of a browser's string.
type index struct {
	byStart map[start][]entry
	starts  [startCount / 64]uint64 // a bit for each key of byStart
}

// start is three characters, as many as the shortest name has. Each is taken
// modulo 32, which is the same for a letter's two cases.
type start uint

const (
	startLength = 3
	startCount  = 32 * 32 * 32
)

// then drops the first character, and adds one at the end.
func (s start) then(c byte) start { return (s*32 + start(c%32)) % startCount }

func startOf[T string | []byte](text T) start {
	return start(0).then(text[0]).then(text[1]).then(text[2])
}

func (x *index) add(e entry) {
	if x.byStart == nil {
		x.byStart = map[start][]entry{}
	}
	key := startOf(e.text)
	x.starts[key/64] |= 1 << (key % 64)
	x.byStart[key] = append(x.byStart[key], e)
	// Of two names that start alike, the longer one is the whole name.
	slices.SortStableFunc(x.byStart[key], func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), len(b.text)-len(a.text))
	})
}

// nextWord returns where the first word from text[from] on begins that starts as some entry does, or -1.
// It tries every character and not every word, since no CPU can predict where words end.
func (x *index) nextWord(text []byte, from int) int {
	var key start
	for i := from; i < len(text); i++ {
		key = key.then(text[i])
		if x.starts[key/64]&(1<<(key%64)) == 0 {
			continue
		}
		if word := i + 1 - startLength; word >= from && folded[text[word]] != 0 && (word == 0 || folded[text[word-1]] == 0) {
			return word
		}
	}
	return -1
}

// find returns the best entry for a word that nextWord has found, or nil.
func (x *index) find(text []byte, word int) *entry {
	entries := x.byStart[startOf(text[word:])]
	for i := range entries {
		if entries[i].isAt(text, word) {
			return &entries[i]
		}
	}
	return nil
}
