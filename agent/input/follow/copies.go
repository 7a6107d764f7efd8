package follow

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	"spoofwall/agent/input/follow/find"
)

// lateWrites is how much later than its successor a rotated file may have
// been written and still count as the older one.
const lateWrites = int64(time.Minute)

// sibling is a rotated copy of a log.
type sibling struct {
	path string
	name find.Name
	info find.Info
}

// siblings lists the rotated copies of a log, oldest first. Logrotate
// renumbers them one at a time, so it looks until two listings agree.
func siblings(log string) []sibling {
	var list []sibling
	for try := range 20 {
		previous := list
		list = nil
		for _, path := range find.Copies(log) {
			info, _ := find.Stat(path)
			list = append(list, sibling{path, find.ParseName(path), info})
		}
		if try > 0 && slices.EqualFunc(list, previous, func(a, b sibling) bool { return a.path == b.path && a.info.ID == b.info.ID }) {
			break
		}
	}
	slices.SortStableFunc(list, func(a, b sibling) int {
		return cmp.Or(a.name.Compare(b.name), cmp.Compare(a.info.Modified, b.info.Modified))
	})
	return list
}

// opened is a sibling that is held open, and so safe from further renaming.
type opened struct {
	sibling
	fd     *os.File
	head   uint64
	packed bool // it is compressed
}

// openCopy opens a rotated copy, compressed or not.
func openCopy(s sibling) (*opened, error) {
	fd, info, err := openRegular(s.path, s.info)
	if err != nil {
		return nil, err
	}
	s.info = info
	text, release := textOf(context.Background(), fd)
	defer release()
	_, packed := text.(*archive)
	return &opened{sibling: s, fd: fd, head: readHead(text), packed: packed}, nil
}

// openSiblings opens the copies written since a time. The caller closes them.
func openSiblings(log string, since int64) (list []*opened) {
	for range 20 {
		closeAll(list)
		list = nil
		moved := false
		for _, s := range siblings(log) {
			if !s.info.Regular || s.info.Modified < since-lateWrites {
				continue
			}
			o, err := openCopy(s)
			moved = moved || find.Missing(err) || err == nil && o.info.ID != s.info.ID
			if err == nil {
				list = append(list, o)
			}
		}
		if !moved {
			break
		}
	}
	return list
}

func closeAll(list []*opened) {
	for _, o := range list {
		if o.fd != nil {
			o.fd.Close()
		}
	}
}

// locate picks the file that has the text of a position: the same file under
// a new name, or else the newest copy of it, or else an archive. Reaching the
// mark in an archive takes long, so that is left to its reader.
func locate(list []*opened, at Position) (found *opened) {
	var packed *opened
	for _, o := range list {
		switch {
		case o.fd == nil:
		case o.packed:
			if at.Head != 0 && o.head == at.Head && (packed == nil || at.inodeOf(o.info)) {
				packed = o
			}
		case at.inodeOf(o.info) && at.heldBy(o.fd):
			return o
		case at.Head != 0 && at.heldBy(o.fd):
			found = o
		}
	}
	return cmp.Or(found, packed)
}
