package follow

import (
	"cmp"
	"slices"

	"spoofwall/agent/input/follow/find"
)

// adopt starts reading a rotated file at a position, after the file before.
// It returns the last file of that chain. It needs Follower.mu.
func (f *Follower) adopt(owner *path, o *opened, at Position, before *file) *file {
	// A script that copies over the last copy gives an old inode new text.
	if known := f.files[o.info.ID]; known != nil {
		if head := known.cursor().Head; known.names > 0 || head == 0 || head == o.head {
			return before
		}
	}
	if f.paths[owner.name] != owner || o.packed && f.readsOriginal(owner, o) {
		return before
	}
	fl := f.addFile(owner, o.fd, o.info, at)
	fl.before, fl.packed, o.fd = before, o.packed, nil
	return fl
}

// readsOriginal reports whether the file that an archive was made from is
// still open. It needs Follower.mu.
func (f *Follower) readsOriginal(owner *path, o *opened) bool {
	for _, fl := range f.files {
		if fl.owner == owner && fl.names == 0 && !fl.packed && readHead(fl.fd) == o.head {
			return true
		}
	}
	return false
}

// resume takes up the files that a path had in the last run, and reports
// whether the one that has the name now, if any, is among them.
func (f *Follower) resume(p *path, current *file) (resumed bool) {
	take := func(at Position) bool {
		if resumed || current == nil || !at.heldBy(current.fd) {
			return false
		}
		if info, _ := find.StatOpen(current.fd); at.Head == 0 && !at.inodeOf(info) {
			return false
		}
		at.Target = current.at.Target
		current.at, resumed = at, true
		return true
	}
	// It may have had another followed name then.
	if f.saved != nil && current != nil {
		if at, ok := f.saved.byInode[current.id.Inode]; ok && (at.Head != 0 || at.Name == p.name) {
			take(at)
		}
	}
	var waiting []Position
	for _, at := range p.saved {
		if current != nil && at.Inode == current.id.Inode && (resumed || take(at)) {
			continue
		}
		list := openSiblings(at.Target, at.Time)
		// A link may have been pointed elsewhere.
		if info, err := find.Stat(at.Target); err == nil && (current == nil || info.ID != current.id) {
			if o, err := openCopy(sibling{path: at.Target, info: info}); err == nil {
				list = append(list, o)
			}
		}
		if o := locate(list, at); o != nil {
			p.last = f.adopt(p, o, at, p.last)
			if p.last != nil {
				p.last.kick()
			}
		} else if at.Rotated || at.Head == 0 || !take(at) {
			waiting = append(waiting, at)
		}
		closeAll(list)
	}
	p.saved = waiting
	if n := len(waiting); n > 0 && current != nil && !resumed && !waiting[n-1].Rotated && waiting[n-1].Head != 0 {
		f.log.Info("the log was replaced while stopped and no copy of the old one is beside it; reading the new one from its start", "log", p.name)
	}
	return resumed
}

// succeed makes a file start from its first line, after the file before and
// whatever else followed the position was.
func (fl *file) succeed(before *file, was Position) {
	fl.before = before
	fl.moveTo(Position{Target: fl.cursor().Target, Time: was.Time, Replaced: predecessor{was.Inode, was.Head}, After: cmp.Or(was.Head, was.After)})
}

// restart deals with a truncation: the rest of the old text is in the copy
// that logrotate made, if anywhere. It reports whether to read on.
func (fl *file) restart() bool {
	f, was := fl.follower, fl.cursor()
	list := openSiblings(was.Target, was.Time)
	defer closeAll(list)
	copied := locate(list, was)

	f.mu.Lock()
	defer f.mu.Unlock()
	if fl.names == 0 {
		f.closeFile(fl) // new text in a rotated file is a copy of something else
		return false
	}
	var before *file
	if copied != nil {
		before = f.adopt(fl.owner, copied, was, nil)
		if before != nil {
			before.sink, before.tag = fl.sink, fl.tag
		}
	}
	fl.sink = nil
	fl.succeed(before, was)
	return true
}

// findMissed runs until the file has its first line. Up to then it has no
// mark, so whole files can come and go unseen: rotated twice in quick
// succession or during a stop, or filled, copied and truncated.
func (fl *file) findMissed(info find.Info) {
	f, at := fl.follower, fl.cursor()
	if at.Head != 0 {
		return
	}
	head := readHead(fl.fd)
	if info.Modified != at.Time || at.Replaced.Inode != 0 {
		list := openSiblings(at.Target, at.Time)
		defer closeAll(list)
		// A copy that starts like the file is of text that is still there.
		headNow := readHead(fl.fd)
		f.mu.Lock()
		defer f.mu.Unlock()
		// If this file is rotated too, later ones are left to its successor.
		older := list
		isSelf := func(o *opened) bool {
			return o.info.ID == fl.id || o.packed && o.head != 0 && o.head == head && fl.names == 0
		}
		if self := slices.IndexFunc(list, isSelf); self >= 0 {
			older = list[:self]
		}
		for _, o := range missed(older, at, info.Born) {
			if o.head != 0 && o.head != head && o.head != headNow {
				fl.before = f.adopt(fl.owner, o, Position{Target: at.Target, Head: o.head, Time: o.info.Modified}, fl.before)
				at.After = o.head
			}
		}
	}
	at.Head, at.Time, at.Replaced = head, info.Modified, predecessor{}
	if head != 0 {
		at.After = 0
	}
	fl.moveTo(at)
}

// missed picks the copies that came after the replaced text. Their names say
// so best; failing that, they were written after it. Born is when the live
// file was made.
func missed(list []*opened, at Position, born int64) (later []*opened) {
	var anchor *opened
	for _, o := range list {
		if o.precedes(at) {
			anchor = o
		}
	}
	for _, o := range list {
		order := 0
		if anchor != nil {
			order = o.name.Compare(anchor.name)
		}
		switch {
		case o.precedes(at):
		case at.Replaced.Inode == 0 && o.info.Born < born: // a predecessor that is still written to
		case order > 0, order == 0 && o.info.Modified > at.Time:
			later = append(later, o)
		}
	}
	return later
}

// precedes reports whether a copy is known to be what the log was before at.
func (o *opened) precedes(at Position) bool {
	if o.head != 0 && (o.head == at.Replaced.Head || o.head == at.After) {
		return true
	}
	// A file that was empty has only its inode to be known by, and a later one may have got that.
	return at.Replaced.Head == 0 && o.info.ID.Inode == at.Replaced.Inode && o.info.Born <= at.Time
}
