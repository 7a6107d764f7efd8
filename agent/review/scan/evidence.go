package scan

import (
	"os"
	"path/filepath"
	"time"

	"spoofwall/agent/config"
	"spoofwall/agent/input/follow"
	"spoofwall/agent/input/follow/find"
	"spoofwall/agent/input/sift"
)

// learnOlder takes in what the daemon would know from the copies that come
// before some logs, where those are not among the logs themselves.
func (a *Auditor) learnOlder(logs []config.Log) {
	unread := withUnreadCopies(logs)
	sifter := new(sift.Sifter)
	for _, log := range logs {
		if live := find.ParseName(filepath.Clean(log.Path)).Live; unread[live] {
			delete(unread, live)
			// A copy that cannot be read is no part of what was asked for.
			_, _ = follow.OlderHistory(a.ctx, log.Path, len(logs), a.learner(log, sifter))
		}
	}
}

// learner returns a function that learns from the blocks of one file.
func (a *Auditor) learner(log config.Log, sifter *sift.Sifter) func(block []byte) {
	parser, source, now := log.Compiled.NewParser(), sift.FileSource(log.Path, log.Sites), time.Now()
	return func(block []byte) {
		sifter.Sift(block, parser, source, a.sifting, now.Unix())
		a.Judge.Learn(&sifter.Batch, now)
		if parser.HeaderSeen() {
			a.headerLogs[source.Name] = true
		}
	}
}

// withUnreadCopies returns the live names of the logs that have a copy beside
// them which is not in the list. It reads each directory once, however many logs it holds.
func withUnreadCopies(logs []config.Log) map[string]bool {
	listed, dirs, unread := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, log := range logs {
		listed[filepath.Clean(log.Path)], dirs[filepath.Dir(log.Path)] = true, true
	}
	for dir := range dirs {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if path := filepath.Join(dir, entry.Name()); !listed[path] {
				unread[find.ParseName(path).Live] = true
			}
		}
	}
	return unread
}
