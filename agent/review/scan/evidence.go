package scan

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"spoofwall/agent/config"
	"spoofwall/agent/identity/verify"
	"spoofwall/agent/input/follow"
	"spoofwall/agent/input/follow/find"
	"spoofwall/agent/input/sift"
	"spoofwall/agent/ledger"
	"spoofwall/agent/record"
)

// Recall starts from what the daemon has saved, so that both spare the same addresses.
func (x *Examiner) Recall(saved ledger.Evidence) {
	saved.Teach(x.Judge.Gate)
	var memories map[netip.AddrPort]verify.Memory
	if json.Unmarshal(saved.Resolvers, &memories) == nil {
		x.verifier.Restore(memories)
	}
	for _, log := range x.Config.Logs {
		name := sift.FileSource(log.Path, nil).Name
		if saved.FlawedLogs[name].Under(log.Source().Tag) != record.NoFlaw {
			x.flawedLogs[name] = true
		}
	}
}

// LearnFollowed takes in what a daemon that started now would from the logs that
// it follows. It goes on past a log that it cannot read, and returns the first such error.
func (x *Examiner) LearnFollowed() (err error) {
	if !x.Config.ReadLogs {
		return nil
	}
	plan := x.Config.Plan(x.Config.Survey(nil, true))
	files := plan.Wanted(follow.Look(plan.Sources))
	for _, file := range files {
		if file.Err != nil {
			if !find.Missing(file.Err) {
				err = cmp.Or(err, file.Err)
			}
			continue
		}
		log := plan.File(file.Name)
		_, olderErr := follow.OlderExcerpt(x.ctx, file.Name, len(files), x.learner(followedLog(file.Name, log)))
		liveErr := follow.Excerpt(file.Name, len(files), x.learner(followedLog(file.Name, log)))
		err = cmp.Or(err, liveErr, olderErr)
	}
	for _, log := range plan.Logs {
		if log.Journal != "" {
			journalErr := follow.JournalExcerpt(x.ctx, log.Journal, x.learner(followedLog("journal:"+log.Journal, log)))
			err = cmp.Or(err, journalErr)
		}
	}
	return err
}

// learnOlder takes in what the daemon would know from the copies that come
// before some logs, where those are not among the logs themselves.
func (x *Examiner) learnOlder(logs []config.Log) {
	unread := withUnreadCopies(logs)
	for _, log := range logs {
		if live := find.ParseName(filepath.Clean(log.Path)).Live; unread[live] {
			delete(unread, live)
			// A copy that cannot be read is no part of what was asked for.
			_, _ = follow.OlderExcerpt(x.ctx, log.Path, len(logs), x.learner(finishedLog(log)))
		}
	}
}

// finishedLog is for reading a log that was named, which may be a rotated copy.
func finishedLog(log config.Log) *sift.Log {
	return sifted(sift.FileSource(log.Path, log.Sites), log)
}

// followedLog is for reading one file of a log that the daemon follows by a name.
func followedLog(name string, log config.Log) *sift.Log {
	return sifted(sift.NewSource(name, log.Sites), log)
}

func sifted(source *sift.Source, log config.Log) *sift.Log {
	source.Restoring = log.Restoring()
	return &sift.Log{Source: source, Parser: log.Compiled.NewParser()}
}

// learner returns a function that learns from the blocks of one file.
func (x *Examiner) learner(log *sift.Log) func(lines []byte) {
	return func(lines []byte) {
		block := log.Sift(lines, x.sifting, time.Now().Unix())
		defer block.Release()
		x.learn(log, block)
	}
}

// learn takes in what a block shows of the site's visitors and of its log.
func (x *Examiner) learn(log *sift.Log, block *sift.Block) {
	x.Judge.Learn(&block.Batch, time.Now())
	if log.Parser.Flaw() != record.NoFlaw {
		x.flawedLogs[log.Source.Name] = true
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
