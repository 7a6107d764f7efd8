package sift

import (
	"hash/maphash"
	"slices"
	"sync"

	"spoofwall/agent/record"
	"spoofwall/rules"
)

// seed is one that no client can know, so none can make two texts pass for one.
var seed = maphash.MakeSeed()

func hashOf(text []byte) uint64 { return maphash.Bytes(seed, text) }

// memo remembers what was found of recent User-Agents and hosts, by their hashes.
type memo struct {
	// agents holds the top bits of each hash above a kind. The latest is first in its bucket.
	agents [1 << 12][4]uint64
	robots []*rules.Robot // by kind, from firstRobot on
	sites  [1 << 12]site

	rules *rules.Set
}

// kind is what a User-Agent is: one of these, or a later robot.
type kind uint16

const (
	program kind = iota
	browser
	firstRobot
	lastKind = 1<<16 - 1
)

type site struct {
	hash   uint64
	source *Source
	site   *record.Site
}

// memos gives each core one memo, which then stays in that core's cache.
var memos = sync.Pool{New: func() any { return new(memo) }}

// memoFor returns a memo that is true of some rules. Put it back in memos after use.
func memoFor(set *rules.Set) *memo {
	m := memos.Get().(*memo)
	if m.rules != set {
		m.forgetAgents()
		m.rules = set
	}
	return m
}

func (m *memo) forgetAgents() {
	if m.rules != nil { // Clearing a new one would make the system back all its pages.
		clear(m.agents[:])
	}
	m.robots = nil
}

// agent returns what a User-Agent is.
func (m *memo) agent(userAgent []byte, hash uint64) kind {
	bucket, tag := &m.agents[hash%uint64(len(m.agents))], hash&^lastKind
	// The entry with this tag leaves only its kind, which is less than any other
	// leaves. A loop would branch on the entry's place, which no CPU can predict.
	found := min(bucket[0]^tag, bucket[1]^tag, bucket[2]^tag, bucket[3]^tag)
	if found > lastKind {
		found = uint64(m.kindOf(userAgent))
		*bucket = [...]uint64{tag | found, bucket[0], bucket[1], bucket[2]}
	}
	return kind(found)
}

func (m *memo) kindOf(userAgent []byte) kind {
	robot := m.rules.Match(userAgent)
	switch {
	case robot == nil && IsBrowser(userAgent):
		return browser
	case robot == nil:
		return program
	}
	if i := slices.Index(m.robots, robot); i >= 0 {
		return firstRobot + kind(i)
	}
	if len(m.robots) == int(lastKind-firstRobot) {
		m.forgetAgents()
	}
	m.robots = append(m.robots, robot)
	return firstRobot + kind(len(m.robots)-1)
}

func (m *memo) robot(of kind) *rules.Robot { return m.robots[of-firstRobot] }

// site returns the site of a line that names a host.
func (m *memo) site(host []byte, hash uint64, src *Source) *record.Site {
	// Two places for each host, so that two busy ones do not keep pushing each other out.
	first, second := &m.sites[hash%uint64(len(m.sites))], &m.sites[hash%uint64(len(m.sites))^1]
	if second.hash == hash && second.source == src {
		return second.site
	}
	if first.hash != hash || first.source != src {
		if first.site != nil {
			*second = *first
		}
		*first = site{hash, src, src.Site(host)}
	}
	return first.site
}
