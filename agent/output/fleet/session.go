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

	"spoofwall/agent/serve/control"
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
	ledger Ledger
	conn   redis.Conn // for all but the reading of the stream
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
		case <-s.wake:
			err = s.drain(inStream)
		case seen := <-s.read:
			maps.Copy(inStream, seen)
			err, inStream = s.catchUp(inStream), nil
		}
		if err != nil {
			return err
		}
	}
}

// drain publishes the outbox. Until this session has caught up, it notes in
// inStream what it has sent.
func (s *session) drain(inStream digests) error {
	lines, missed := s.takeOutbox()
	if inStream != nil {
		lines = slices.DeleteFunc(lines, func(line []byte) bool { return !inStream.add(line) })
	} else if missed {
		return errStartOver
	}
	for batch := range slices.Chunk(lines, batchSize) {
		if err := s.publish(batch); err != nil {
			return err
		}
	}
	return nil
}

// catchUp publishes from the state what the stream lacks.
func (s *session) catchUp(inStream digests) error {
	if err := s.drain(inStream); err != nil {
		return err
	}
	var batch [][]byte
	err := s.ledger.Own(func(line []byte) error {
		if inStream.add(line) {
			batch = append(batch, line)
		}
		if len(batch) < batchSize {
			return nil
		}
		defer func() { batch = nil }()
		return s.publish(batch)
	})
	if err == nil {
		err = s.publish(batch)
	}
	if err == nil {
		err = s.drain(inStream) // A ban made meanwhile is in both the state and the outbox.
	}
	if err == nil {
		s.note(func(f *control.Fleet) { f.Connected, f.Error = true, "" })
	}
	return err
}

func (s *session) publish(lines [][]byte) error {
	for _, line := range lines {
		// A failed Send fails the connection, and so the Do below.
		_ = s.conn.Send("XADD", s.cfg.Stream, "MAXLEN", "~", MaxEntries, "*", "origin", s.cfg.Name, "record", bytes.TrimSpace(line))
	}
	_, err := s.conn.Do("PING") // It returns the first error among all the replies.
	if err == nil {
		s.note(func(f *control.Fleet) { f.Sent += int64(len(lines)) })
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
		s.mu.Lock()
		s.twin = time.Now()
		s.mu.Unlock()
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
	last, err := redis.String(s.conn.Do("SET", s.cfg.Stream+":name:"+s.cfg.Name, s.token, "PX", twinMemory.Milliseconds(), "GET"))
	if err != nil && !errors.Is(err, redis.ErrNil) {
		return news{}, err
	}
	n := news{twin: last != "" && last != s.token}
	// Nobody reads through this group. It is the one mark that lives and dies
	// with the stream, however that is flushed, deleted or evicted.
	_, err = s.conn.Do("XGROUP", "CREATE", s.cfg.Stream, s.cfg.Name, "$", "MKSTREAM")
	if n.reset = err == nil; err != nil && strings.HasPrefix(err.Error(), "BUSYGROUP") {
		err = nil
	}
	return n, err
}

// trim drops what is too old to hold a ban on any member. It goes by Redis's
// clock, which made the entries' IDs, and it works when Redis is out of memory.
func (s *session) trim() error {
	key, own := s.cfg.Stream+":max_ban", s.ledger.MaxBan().Seconds()
	longest, err := redis.Float64Map(s.conn.Do("ZREVRANGE", key, 0, 0, "WITHSCORES"))
	if err != nil {
		return err
	}
	keep := own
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
	_ = s.conn.Send("XTRIM", s.cfg.Stream, "MINID", (now-int64(keep))*1000)
	_, err = s.conn.Do("ZADD", key, own, s.cfg.Name)
	return err
}
