package follow

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"spoofwall/agent/input/follow/find"
	"spoofwall/agent/input/follow/journal"
	"spoofwall/agent/input/follow/lines"
)

// The budgets are shared by all logs, which bounds the time to start.
const (
	excerptHead   = 64 << 10
	excerptTail   = 4 << 20
	excerptBudget = 64 << 20
	minExcerpt    = 16 << 10

	// The end of an archive can only be reached by unpacking all of it. Of a
	// larger one, the lines before this point stand in for the last.
	maxUnpacked  = 64 << 20
	unpackBudget = 512 << 20
	// bzip2Cost is about how much slower bzip2 unpacks than gzip.
	bzip2Cost = 16

	// maxEmptyCopies is how many copies without text are passed over.
	maxEmptyCopies = 7
)

// Excerpt gives the blocks that a Follower which starts now at the end of a
// live log passes to its Sink's Excerpt. Logs is how many logs are read in all,
// since they share a budget. A block is valid only during the call.
func Excerpt(path string, logs int, each func(block []byte)) error {
	info, err := find.Stat(path)
	if err != nil {
		return find.Explain(path, err)
	}
	fd, info, err := openLog(path, info)
	if err != nil {
		return find.Explain(path, err)
	}
	defer fd.Close()
	excerpt(fd, info.Size, logs, each)
	return nil
}

// OlderExcerpt gives the blocks that a Follower takes from the newest copy
// that is older than a log: access.log.1 for access.log, access.log.2.gz for
// access.log.1. It returns that copy's path, or "" if there is none. An error
// says that the copy cannot be opened. Logs and each are as for Excerpt.
func OlderExcerpt(ctx context.Context, path string, logs int, each func(block []byte)) (older string, err error) {
	info, err := find.Stat(path)
	if path == stdinPath || err != nil || !info.Regular {
		return "", nil // Whoever reads the log itself reports that.
	}
	self, err := openCopy(sibling{path: path, info: info})
	if err != nil {
		return "", nil
	}
	defer self.fd.Close()
	o, err := openOlder(path, info.ID, self.head)
	if o == nil {
		return "", err
	}
	defer o.fd.Close()
	o.excerpt(ctx, logs, each)
	return o.path, nil
}

// JournalExcerpt is Excerpt for the journal of a systemd unit.
func JournalExcerpt(ctx context.Context, unit string, each func(block []byte)) error {
	return journal.New(unit, journal.Place{Time: time.Now().UnixNano()}, MaxLine).Excerpt(ctx, each)
}

// openOlder opens the newest copy with text that is older than a file, if any.
// The file was at path when it was opened, and its first line has the hash head.
func openOlder(path string, id find.ID, head uint64) (*opened, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	list := siblings(find.Family(path))
	if self := slices.IndexFunc(list, func(s sibling) bool { return s.info.ID == id }); self >= 0 {
		list = list[:self]
	}
	list = slices.DeleteFunc(list, func(s sibling) bool { return !s.info.Regular || s.info.Size == 0 })
	for _, s := range slices.Backward(list[max(0, len(list)-1-maxEmptyCopies):]) {
		o, err := openCopy(s)
		if find.Missing(err) {
			continue
		}
		if err != nil {
			return nil, find.Explain(s.path, err)
		}
		// A copy that starts like the file is of text that is still there.
		if o.head != 0 && o.head != head {
			return o, nil
		}
		o.fd.Close()
	}
	return nil, nil
}

// excerpt gives the first and the last lines of a copy.
func (o *opened) excerpt(ctx context.Context, logs int, each func([]byte)) {
	text, release := textOf(ctx, o.fd)
	defer release()
	end := o.info.Size
	if packed, ok := text.(*archive); ok {
		limit := min(maxUnpacked, unpackBudget/int64(max(1, logs)))
		if packed.encoding == find.Bzip2 {
			limit /= bzip2Cost
		}
		end = packed.length(max(limit, minExcerpt))
	}
	excerpt(text, end, logs, each)
}

// excerpt gives the first lines of a text, which may name its fields, and then
// the last before end.
func excerpt(text io.ReaderAt, end int64, logs int, each func([]byte)) {
	held := buffers.Get().(*[]byte)
	defer buffers.Put(held)
	buf := (*held)[:BlockSize]
	give := func(from, to int64) {
		part := lines.Stream{From: io.NewSectionReader(text, from, to-from), Fill: true, Skipping: from > 0}
		for block, err := part.Next(buf); err == nil; block, err = part.Next(buf) {
			each(block)
		}
	}
	share := max(minExcerpt, excerptBudget/int64(max(1, logs)))
	head, tail := min(excerptHead, share/2), min(excerptTail, share)
	if end <= head+tail {
		give(0, end)
		return
	}
	give(0, head)
	give(end-tail-1, end)
}

// recall notes that a log's older copy has been given to a Sink. That happens
// once, because the Follower sees all later copies while they are live.
type recall struct {
	mu   sync.Mutex // held meanwhile, so that no file of the log gets ahead
	done bool
	tag  string
}

// recallOlder gives the copy before this file to a Sink of its own, unless an
// earlier file of the same log has done so.
func (fl *file) recallOlder(ctx context.Context) {
	fl.mu.Lock()
	owner, src, head := fl.owner, fl.src, fl.at.Head
	fl.mu.Unlock()
	r, f := &owner.recall, fl.follower
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.done && r.tag == src.Tag {
		return
	}
	r.done, r.tag = true, src.Tag

	f.recalling <- struct{}{}
	defer func() { <-f.recalling }()
	if ctx.Err() != nil {
		return
	}
	o, err := openOlder(fl.fd.Name(), fl.id, head)
	if err != nil {
		f.log.Warn("cannot learn from the last rotated copy which addresses are proxies", "log", owner.name, "error", err)
	}
	if o == nil {
		return
	}
	defer o.fd.Close()
	f.mu.Lock()
	followed, logs := f.files[o.info.ID] != nil, len(f.files)
	f.mu.Unlock()
	if !followed {
		src.Older = o.path
		o.excerpt(ctx, logs, f.openSink(owner.name, src).Excerpt)
	}
}
