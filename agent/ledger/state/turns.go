package state

import (
	"iter"
	"net/url"
	"runtime"
	"sync"
)

// turn is how many entries are handled before others get the lock.
const turn = 1000

// inTurns ranges over a map that a lock guards, and yields without the lock.
// An entry that is there throughout is yielded once, as it was at some moment.
func inTurns[K comparable, V any](lock sync.Locker, m map[K]V) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		var keys []K
		var values []V
		handOver := func() bool {
			lock.Unlock()
			for i := range keys {
				if !yield(keys[i], values[i]) {
					return false
				}
			}
			keys, values = keys[:0], values[:0]
			return true
		}
		lock.Lock()
		for key, value := range m {
			keys, values = append(keys, key), append(values, value)
			if len(keys) < turn {
				continue
			}
			if !handOver() {
				return
			}
			runtime.Gosched() // Whoever waits for the lock gets it now.
			lock.Lock()
		}
		handOver()
	}
}

// Names yields the names of the notes of a kind, and takes the lock as Bans does.
func (s *Store) Names(kind Kind, lock sync.Locker) iter.Seq[string] {
	return func(yield func(string) bool) {
		lock.Lock()
		notes := s.notes[kind]
		lock.Unlock()
		for escaped := range inTurns(lock, notes) {
			name, _ := url.QueryUnescape(escaped) // Put has escaped it.
			if !yield(name) {
				return
			}
		}
	}
}
