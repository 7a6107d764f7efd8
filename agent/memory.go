package agent

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
)

const (
	// A second in which less than quietBytes is allocated is a quiet one.
	quietBytes = 1 << 20
	// leastGarbage is the least that is worth a collection.
	leastGarbage = 1 << 20
)

// tidier hands memory back to the system once a burst of work, such as a start,
// a reload or a download, is over. The runtime alone would take minutes.
type tidier struct {
	// The bytes that had been allocated at the last call, and at the last tidying.
	lastCall, lastTidy uint64
}

// tidyIfQuiet is to be called once a second.
func (t *tidier) tidyIfQuiet() {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(samples)
	allocated, live := samples[0].Value.Uint64(), samples[1].Value.Uint64()
	if allocated-t.lastCall < quietBytes && allocated-t.lastTidy > max(leastGarbage, live/4) {
		runtime.GC() // Pools give up their buffers only at the second collection.
		debug.FreeOSMemory()
		t.lastTidy = allocated
	}
	t.lastCall = allocated
}

// collectEarly makes the garbage collector run sooner, for while the state loads
// and while there are many bans. They hold no pointers, so that costs little, and
// the heap would otherwise grow to twice their size.
func collectEarly(early bool) {
	percent := 100
	if early {
		percent = 25
	}
	// Setting it stops the world, so it is set only when it changes.
	if os.Getenv("GOGC") == "" && gcPercent.Swap(int32(percent)) != int32(percent) {
		debug.SetGCPercent(percent)
	}
}

var gcPercent atomic.Int32
