// Package inorder works on the blocks of a log on several cores, and hands them
// on in the log's order, so that the result is that of one reader.
package inorder

import (
	"runtime"
	"sync"
)

const (
	// maxWorkers is where reading, which one worker does at a time, becomes the limit.
	maxWorkers = 8
	// blocksEach lets a worker go on while some of its blocks wait for their turn.
	blocksEach = 4
	// maxHeld is the bytes under way at which reading waits. Only very long lines get there.
	maxHeld = 16 << 20
)

// Block is some text, and what has been made of it.
type Block interface {
	// Size is the length of the text.
	Size() int
}

// Cores is how many workers are worth having for a finished log.
func Cores() int { return min(runtime.GOMAXPROCS(0), maxWorkers) }

// Run gets blocks from next until it has no more, calls work on them side by
// side, and then calls take on each in the order in which they came. Calls of
// next never overlap, nor do those of take. The caller is one of the workers.
func Run[B Block](workers int, next func() (B, bool), work, take func(B)) {
	r := &run[B]{next: next, work: work, take: take, ready: make([]*B, workers*blocksEach)}
	r.room.L = &r.mu
	var others sync.WaitGroup
	for range workers - 1 {
		others.Go(r.worker)
	}
	r.worker()
	others.Wait()
}

type run[B Block] struct {
	next       func() (B, bool)
	work, take func(B)

	reading sync.Mutex // held for a call of next, and guards ended
	ended   bool

	mu          sync.Mutex
	room        sync.Cond
	read, taken int  // counts of blocks
	held        int  // bytes between the two
	ready       []*B // a ring of the blocks that wait for their turn, by number
}

func (r *run[B]) worker() {
	for {
		block, number, ok := r.readBlock()
		if !ok {
			return
		}
		r.work(block)
		r.finish(block, number)
	}
}

func (r *run[B]) readBlock() (block B, number int, ok bool) {
	r.reading.Lock()
	defer r.reading.Unlock()
	if r.ended {
		return block, 0, false
	}
	r.awaitRoom()
	block, ok = r.next()
	if !ok {
		r.ended = true
		return block, 0, false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held += block.Size()
	r.read++
	return block, r.read - 1, true
}

func (r *run[B]) awaitRoom() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.read-r.taken == len(r.ready) || r.held >= maxHeld {
		r.room.Wait()
	}
}

// finish takes every block whose turn has come. While one is being taken, its
// place in the ring is empty, so any other worker leaves its block and goes on.
func (r *run[B]) finish(block B, number int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ready[number%len(r.ready)] = &block
	for {
		turn := r.taken % len(r.ready)
		if r.ready[turn] == nil {
			return
		}
		due := *r.ready[turn]
		r.ready[turn] = nil
		size := due.Size()
		r.mu.Unlock()
		r.take(due)
		r.mu.Lock()
		r.taken++
		r.held -= size
		r.room.Signal()
	}
}
