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
	for _, log := range logs {
		if live := find.ParseName(filepath.Clean(log.Path)).Live; unread[live] {
			delete(unread, live)
			// A copy that cannot be read is no part of what was asked for.
			_, _ = follow.OlderHistory(a.ctx, log.Path, len(logs), a.learner(finishedLog(log)))
		}
	}
}

func finishedLog(log config.Log) *sift.Log {
	return &sift.Log{Source: sift.FileSource(log.Path, log.Sites), Parser: log.Compiled.NewParser()}
}

// learner returns a function that learns from the blocks of one file.
func (a *Auditor) learner(log *sift.Log) func(lines []byte) {
	return func(lines []byte) {
		block := log.Sift(lines, a.sifting, time.Now().Unix())
		defer block.Release()
		a.learn(log, block)
	}
}

// learn takes in what a block shows of the site's visitors and of its log.
func (a *Auditor) learn(log *sift.Log, block *sift.Block) {
	a.Judge.Learn(&block.Batch, time.Now())
	if log.Parser.HeaderSeen() {
		a.headerLogs[log.Source.Name] = true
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
