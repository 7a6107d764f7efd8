package fleet

import (
	"bytes"
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gomodule/redigo/redis"

	"spoofwall/rules"
)

// errStartOver ends a session whose link is sound.
var errStartOver = errors.New("the stream lacks some of this server's records")

// digests is a set of records, by their hashes.
type digests map[uint64]struct{}

var digestSeed = maphash.MakeSeed()

// add reports whether the record is new to the set.
func (d digests) add(record []byte) bool {
	before := len(d)
	d[maphash.Bytes(digestSeed, bytes.TrimSpace(record))] = struct{}{}
	return len(d) > before
}

// session is one connection to Redis.
type session struct {
	*Member
	link   // for all but the reading of the stream
	ledger Ledger
	feed   Feed
	// read gets the records with this server's name, once the stream has been
	// read to its end.
	read chan digests
}

func (s *session) send(ctx context.Context) error {
	inStream := digests{} // nil after catching up
	for ticker := time.Tick(heartbeat); ; {
		var err error
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker:
			err = s.watch()
		case <-s.feed.Ready():
			var missed bool
			missed, err = s.drain(inStream)
			if missed && inStream == nil {
				return errStartOver
			}
		case seen := <-s.read:
			maps.Copy(inStream, seen)
			err, inStream = s.catchUp(inStream), nil
		}
		if err != nil {
			return err
		}
	}
}

// drain publishes what the feed holds. Until this session has caught up, it
// notes in inStream what it has sent.
func (s *session) drain(inStream digests) (missed bool, err error) {
	lines, missed := s.feed.Take()
	if inStream != nil {
		lines = slices.DeleteFunc(lines, func(line []byte) bool { return !inStream.add(line) })
	}
	for batch := range slices.Chunk(lines, batchSize) {
		if err := s.publish(batch); err != nil {
			return missed, err
		}
	}
	return missed, nil
}

// catchUp publishes from the ledger what the stream lacks.
func (s *session) catchUp(inStream digests) error {
	// What the feed has missed so far is in the ledger.
	if _, err := s.drain(inStream); err != nil {
		return err
	}
	if err := s.publishLedger(inStream); err != nil {
		return err
	}
	// A ban made meanwhile may be in both the ledger and the feed, and goes once.
	missed, err := s.drain(inStream)
	if err != nil {
		return err
	}
	if missed {
		return errStartOver
	}
	s.noteConnected()
	return nil
}

func (s *session) publishLedger(inStream digests) error {
	var batch [][]byte
	err := s.ledger.LocalRecords(func(line []byte) error {
		if inStream.add(line) {
			batch = append(batch, line)
		}
		if len(batch) < batchSize {
			return nil
		}
		full := batch
		batch = nil
		return s.publish(full)
	})
	if err != nil {
		return err
	}
	return s.publish(batch)
}

func (s *session) publish(lines [][]byte) error {
	for _, line := range lines {
		// A failed Send fails the connection, and so the Do below.
		_ = s.conn.Send("XADD", s.keys.stream, "MAXLEN", "~", MaxEntries, "*", "origin", s.name, "record", bytes.TrimSpace(line))
	}
	_, err := s.conn.Do("PING") // It returns the first error among all the replies.
	if err == nil {
		s.note(func(f *Status) { f.Sent += int64(len(lines)) })
	}
	return err
}

// news is what has happened in Redis since a member's last beat.
type news struct {
	reset bool // the stream was deleted
	twin  bool // another process has used the name
}

func (s *session) watch() error {
	n, err := s.beat()
	if n.twin {
		s.noteTwin()
	}
	if n.reset {
		return errStartOver
	}
	return err
}

// beat trims the stream, and leaves two marks to find at the next beat.
func (s *session) beat() (news, error) {
	if err := s.trim(); err != nil {
		return news{}, err
	}
	last, err := redis.String(s.conn.Do("SET", s.keys.name, s.token, "PX", twinMemory.Milliseconds(), "GET"))
	if err != nil && !errors.Is(err, redis.ErrNil) {
		return news{}, err
	}
	n := news{twin: last != "" && last != s.token}
	// Nobody reads through this group. It is the one mark that lives and dies
	// with the stream, however that is flushed, deleted or evicted.
	_, err = s.conn.Do("XGROUP", "CREATE", s.keys.stream, s.name, "$", "MKSTREAM")
	n.reset = err == nil
	if err != nil && strings.HasPrefix(err.Error(), "BUSYGROUP") {
		err = nil
	}
	return n, err
}

// trim drops what is too old to hold a ban on any member. It goes by Redis's
// clock, which made the entries' IDs, and it works when Redis is out of memory.
func (s *session) trim() error {
	key, maxBan := s.keys.maxBan, s.currentMaxBan().Seconds()
	longest, err := redis.Float64Map(s.conn.Do("ZREVRANGE", key, 0, 0, "WITHSCORES"))
	if err != nil {
		return err
	}
	keep := maxBan
	for _, seconds := range longest {
		keep = max(keep, min(seconds, rules.MaxBanTime.Seconds()))
	}
	var now int64
	clock, err := redis.Values(s.conn.Do("TIME"))
	if err == nil {
		_, err = redis.Scan(clock, &now)
	}
	if err != nil {
		return err
	}
	_ = s.conn.Send("XTRIM", s.keys.stream, "MINID", (now-int64(keep))*1000)
	_, err = s.conn.Do("ZADD", key, maxBan, s.name)
	return err
}
