package policy

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"net/netip"

	"spoofwall/agent/record"
)

const (
	day = 24

	varietyBuckets = 1 << 15
	varietyWays    = 4
)

// variety remembers, in 2 MiB, up to three different values that each of 131,072
// keys has had within about a day: an address's browsers, or a /64's addresses.
//
// When a bucket is full, the key with the fewest gives way, so a flood of
// one-time visitors does not push out a proxy that is on its way to the mark.
type variety struct {
	seed    [2]uint64
	buckets *[varietyBuckets]bucket
}

// bucket fills one cache line, and is all that a request touches.
type bucket [varietyWays]entry

type entry struct {
	tag    uint32
	stamps [CrowdSize]stamp
}

// overflowed is the bit of a tag that says that the key has had more values than it holds.
const overflowed = 1

// stamp is 20 bits of a value's hash above 12 bits of an hour. Zero is no value.
type stamp uint32

const hourMask = 1<<12 - 1

// stampOf sets the top bit, so that no value has the zero stamp.
func stampOf(value uint32, hour record.Hour) stamp {
	return stamp((value|1<<31)&^hourMask | uint32(hour)&hourMask)
}

// near allows for lines that come out of order.
func (s stamp) near(now stamp) bool { return s != 0 && s.age(now) <= 2*day }

// age is a day for a stamp of the same hour, less for a later one and more for an earlier one.
func (s stamp) age(now stamp) stamp { return (now - s + day) & hourMask }

func (s stamp) sameValue(other stamp) bool { return (s^other)&^hourMask == 0 }

// noBuckets stands in until a table has its first key. It is never written, so it takes no memory.
var noBuckets [varietyBuckets]bucket

func newVariety() variety {
	return variety{seed: [2]uint64{rand.Uint64(), rand.Uint64()}, buckets: &noBuckets}
}

// hash has a seed that no client can know, so none can aim at another's bucket.
func (v *variety) hash(addr netip.Addr) uint64 {
	var first, second uint64
	if addr.Is4() { // As16 would do, at several times the cost.
		raw := addr.As4()
		second = uint64(binary.BigEndian.Uint32(raw[:]))
	} else {
		raw := addr.As16()
		first, second = ^binary.LittleEndian.Uint64(raw[:8]), binary.LittleEndian.Uint64(raw[8:])
	}
	hi, lo := bits.Mul64(first^v.seed[0], second^v.seed[1])
	hi, lo = bits.Mul64(hi^lo, 0x9e3779b97f4a7c15)
	return hi ^ lo
}

func (v *variety) bucket(hash uint64) *bucket { return &v.buckets[hash%varietyBuckets] }

// tagOf sets the bit of value 2, so that no key has the tag of an empty entry.
func tagOf(hash uint64) uint32 { return uint32(hash>>32)&^overflowed | 2 }

// find returns a key's entry, or nil.
func (v *variety) find(hash uint64) *entry {
	b, tag := v.bucket(hash), tagOf(hash)
	// This picks the way without a branch, since no CPU can predict it.
	way := oneIf(b[1].is(tag)) | 2*oneIf(b[2].is(tag)) | 3*oneIf(b[3].is(tag))
	if !b[way].is(tag) {
		return nil
	}
	return &b[way]
}

func (e *entry) is(tag uint32) bool { return e.tag&^overflowed == tag }

func oneIf(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// add notes a value. It reports whether that is news, and the key now has three.
func (v *variety) add(hash uint64, value stamp) bool {
	if e := v.find(hash); e != nil {
		return e.add(value) && e.count(value) == CrowdSize
	}
	if v.buckets == &noBuckets {
		v.buckets = new([varietyBuckets]bucket)
	}
	*v.bucket(hash).weakest(value, int(hash>>24)) = entry{tag: tagOf(hash), stamps: [CrowdSize]stamp{value}}
	return false
}

// weakest returns the entry with the fewest recent values. The search starts
// anywhere, so that no place is always the first to go.
func (b *bucket) weakest(now stamp, start int) (weakest *entry) {
	fewest := CrowdSize + 1
	for i := 0; i < varietyWays && fewest > 0; i++ {
		e := &b[(start+i)%varietyWays]
		if n := e.count(now); n < fewest {
			weakest, fewest = e, n
		}
	}
	return weakest
}

func (e *entry) count(now stamp) (n int) {
	for _, s := range e.stamps {
		if s.near(now) {
			n++
		}
	}
	return n
}

// holdsAny reports whether the key has had a value lately. Those that overflowed
// are older than any that it holds, so they have expired once one of these has.
func (e *entry) holdsAny(now stamp) bool {
	return e.count(now) > 0 || e.tag&overflowed != 0 && e.stamps == [CrowdSize]stamp{}
}

// add reports whether the entry has changed.
func (e *entry) add(value stamp) bool {
	for i, s := range e.stamps {
		if s == value {
			return false // Writing it again would take the entry out of the other core's cache.
		}
		if s.sameValue(value) {
			e.stamps[i] = value
			return true
		}
	}
	oldest := 0
	for i, s := range e.stamps {
		if !s.near(value) {
			e.stamps[i] = value
			e.tag &^= overflowed
			return true
		}
		if s.age(value) > e.stamps[oldest].age(value) {
			oldest = i
		}
	}
	// A proxy has a new value on most lines. Within one hour, that is no news.
	news := e.stamps[oldest]&hourMask != value&hourMask
	e.stamps[oldest] = value
	e.tag |= overflowed
	return news
}

func (e *entry) remove(value stamp) {
	for i, s := range e.stamps {
		if s.sameValue(value) {
			e.stamps[i] = 0
		}
	}
}
