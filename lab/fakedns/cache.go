package fakedns

import (
	"slices"
	"time"

	"github.com/miekg/dns"
)

// cached is a reply, and the second in which it was stored.
type cached struct {
	reply  *dns.Msg
	stored time.Time
}

// Cache makes the resolver keep each reply for its name and type, as unbound
// does, with a TTL that counts down in whole seconds from maxTTL at most. Faults
// and changed records then lie upstream, behind the cache. Each call empties it.
func (z *Zone) Cache(maxTTL time.Duration) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.cache, z.maxTTL = map[dns.Question]cached{}, maxTTL
}

// respond fills in the reply, and reports whether to send it.
func (z *Zone) respond(reply *dns.Msg, tcp bool) bool {
	question := reply.Question[0]
	key := dns.Question{Name: dns.CanonicalName(question.Name), Qtype: question.Qtype}
	z.mu.Lock()
	defer z.mu.Unlock()
	z.queries++
	z.asked[key.Name]++
	if z.cache == nil {
		return z.resolve(reply, tcp)
	}

	now := time.Now().Truncate(time.Second)
	if hit, ok := z.cache[key]; ok && hit.replay(reply, now) {
		return true
	}
	if !z.resolve(reply, tcp) {
		return false
	}
	keep := len(reply.Answer) > 0
	for _, rr := range slices.Concat(reply.Answer, reply.Ns) {
		rr.Header().Ttl = min(rr.Header().Ttl, uint32(z.maxTTL/time.Second))
		keep = keep || rr.Header().Rrtype == dns.TypeSOA
	}
	if keep && reply.Question[0] == question {
		z.cache[key] = cached{reply.Copy(), now}
	}
	return true
}

// replay fills in the reply, unless the cached one has expired.
func (c cached) replay(reply *dns.Msg, now time.Time) bool {
	old, age := c.reply.Copy(), uint32(now.Sub(c.stored)/time.Second)
	for _, rr := range slices.Concat(old.Answer, old.Ns) {
		if rr.Header().Ttl <= age {
			return false
		}
		rr.Header().Ttl -= age
	}
	reply.Rcode, reply.Answer, reply.Ns = old.Rcode, old.Answer, old.Ns
	return true
}
