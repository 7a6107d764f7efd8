package follow

import (
	"bytes"
	"cmp"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"slices"

	"spoofwall/agent/input/follow/find"
)

// markLen is how much text a hash covers. It reaches back to the time stamp
// of an ordinary line, which the User-Agent alone would not.
const markLen = 1024

// Position is how far one file or journal has been read. It holds hashes, and
// no text from the log.
type Position struct {
	Name    string `json:"name"`
	Source  string `json:"source,omitempty"` // the path or glob that found it
	Target  string `json:"target,omitempty"` // Name with its links resolved
	Device  uint64 `json:"device,omitempty"`
	Inode   uint64 `json:"inode,omitempty"`
	Rotated bool   `json:"rotated,omitempty"` // it no longer has that name
	Cursor  string `json:"cursor,omitempty"`  // of a journal

	Offset   int64  `json:"offset,omitempty"`
	Skipping bool   `json:"skipping,omitempty"`    // Offset is inside an overlong line
	Head     uint64 `json:"head,omitempty,string"` // hash of the first line, once there is one
	Mark     uint64 `json:"mark,omitempty,string"` // hash of the text before Offset
	Time     int64  `json:"time,omitempty,string"` // of the last write seen, in Unix nanoseconds

	// Replaced is set until the files between that one and this have been looked for.
	Replaced predecessor `json:"replaced,omitzero"`
	// After is the Head of the last text before this file, until it has its own.
	// It tells an archive of lines that were read from one of lines that were missed.
	After uint64 `json:"after,omitempty,string"`
}

// predecessor identifies the text that a log had before a rotation.
type predecessor struct {
	Inode uint64 `json:"inode"`
	Head  uint64 `json:"head,string"`
}

// Key is unique among the positions of one Follower.
func (p Position) Key() string {
	if p.Inode == 0 {
		return p.Name
	}
	return fmt.Sprintf("%s#%d:%d", p.Name, p.Device, p.Inode)
}

// Positions returns what to pass as Options.Saved next time, in a stable
// order. It covers only blocks whose Lines returned nil.
func (f *Follower) Positions() []Position {
	f.mu.Lock()
	defer f.mu.Unlock()
	all := make([]Position, 0, len(f.files))
	for _, fl := range f.files {
		all = append(all, fl.position())
	}
	for _, p := range f.paths {
		all = append(all, p.saved...)
	}
	for name, s := range f.streams {
		if s.journal != nil {
			at, _ := s.journal.State()
			all = append(all, Position{Name: name, Cursor: at.Cursor, Time: at.Time})
		}
	}
	order := func(a, b Position) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Device, b.Device), cmp.Compare(a.Inode, b.Inode))
	}
	// A saved position that waits for its file may share its key with the
	// file that has since got its inode.
	slices.SortStableFunc(all, order)
	return slices.CompactFunc(all, func(a, b Position) bool { return order(a, b) == 0 })
}

// saved is the positions of an earlier run.
type saved struct {
	byName  map[string][]Position // oldest file first
	byInode map[uint64]Position
	latest  map[string]int64 // the last write seen through each source
}

func indexSaved(positions []Position) *saved {
	s := &saved{map[string][]Position{}, map[uint64]Position{}, map[string]int64{}}
	age := func(p Position) int64 {
		if p.Rotated {
			return p.Time
		}
		return 1<<63 - 1
	}
	for _, p := range slices.SortedFunc(slices.Values(positions), func(a, b Position) int { return cmp.Compare(age(a), age(b)) }) {
		if p.Offset >= 0 {
			s.byName[p.Name] = append(s.byName[p.Name], p)
			s.byInode[p.Inode] = p
			s.latest[p.Source] = max(s.latest[p.Source], p.Time)
		}
	}
	return s
}

// hash is 0 only for no text.
func hash(text []byte) uint64 {
	if len(text) == 0 {
		return 0
	}
	h := fnv.New64a()
	h.Write(text)
	return h.Sum64() | 1
}

// headOf hashes the first line of a file that starts with data. It tells one
// filling of a file from the next, and finds the copy that logrotate made.
func headOf(data []byte) uint64 {
	data = data[:min(len(data), markLen)]
	if end := bytes.IndexByte(data, '\n'); end >= 0 || len(data) < markLen {
		data = data[:end+1]
	}
	return hash(data)
}

func readHead(text io.ReaderAt) uint64 { return headOf(readAt(text, 0, markLen)) }

func readMark(fd *os.File, offset int64) uint64 {
	n := min(offset, markLen)
	return hash(readAt(fd, offset-n, n))
}

// readAt returns as much of a range as can be read.
func readAt(text io.ReaderAt, offset, length int64) []byte {
	buf := make([]byte, length)
	n, _ := text.ReadAt(buf, offset)
	return buf[:n]
}

// inodeOf reports whether a file has the inode that p was taken in. An empty log
// leaves no text to compare, so there its age must show that the inode was not reused.
func (p Position) inodeOf(info find.Info) bool {
	reused := p.Head == 0 && p.Replaced.Inode == 0 && info.Born > p.Time
	return p.Inode == info.ID.Inode && !reused
}

// heldBy reports whether fd has the text that p was taken in. Inodes are
// reused and devices renumbered, so only the text can tell.
func (p Position) heldBy(fd *os.File) bool {
	return (p.Head == 0 || p.Head == readHead(fd)) && p.Mark == readMark(fd, p.Offset)
}
