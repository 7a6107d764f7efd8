package verify

import (
	"container/list"
	"net/netip"
)

// queue holds waiting lookups so that slow ones cannot starve the rest.
//
// Whoever runs a reverse zone can make all its lookups slow, so lookups are
// grouped by network, and the network with the fewest in flight goes first.
// Picks alternate between the newest and the oldest: a new claim does not wait
// behind a backlog, and the backlog still drains.
type queue struct {
	networks map[netip.Prefix]*network
	idle     list.List             // networks with jobs and none in flight, oldest first
	busy     map[*network]struct{} // networks with lookups in flight
	waiting  int
	running  int
	newest   bool
}

type network struct {
	prefix  netip.Prefix
	jobs    []*job
	running int
}

func newQueue() *queue {
	return &queue{networks: map[netip.Prefix]*network{}, busy: map[*network]struct{}{}}
}

func (q *queue) push(j *job) {
	bits := 32
	if j.addr.Is4() {
		bits = 16
	}
	prefix, _ := j.addr.Prefix(bits)
	n := q.networks[prefix]
	if n == nil {
		n = &network{prefix: prefix}
		q.networks[prefix] = n
		q.idle.PushBack(n)
	}
	j.queue, j.network = q, n
	n.jobs = append(n.jobs, j)
	q.waiting++
}

// pop takes the next job. There must be one.
func (q *queue) pop() *job {
	q.newest = !q.newest
	var n *network
	switch {
	case q.idle.Len() == 0:
		for other := range q.busy {
			if len(other.jobs) > 0 && (n == nil || other.running < n.running) {
				n = other
			}
		}
	case q.newest:
		n = q.idle.Remove(q.idle.Back()).(*network)
	default:
		n = q.idle.Remove(q.idle.Front()).(*network)
	}
	var j *job
	if last := len(n.jobs) - 1; q.newest {
		j, n.jobs[last], n.jobs = n.jobs[last], nil, n.jobs[:last]
	} else {
		j, n.jobs[0], n.jobs = n.jobs[0], nil, n.jobs[1:]
	}
	q.busy[n] = struct{}{}
	n.running++
	q.running++
	q.waiting--
	return j
}

func (q *queue) done(j *job) {
	n := j.network
	q.running--
	n.running--
	if n.running > 0 {
		return
	}
	delete(q.busy, n)
	if len(n.jobs) > 0 {
		q.idle.PushBack(n)
	} else {
		delete(q.networks, n.prefix)
	}
}
