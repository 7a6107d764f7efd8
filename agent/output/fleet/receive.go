package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"time"

	"github.com/gomodule/redigo/redis"

	"spoofwall/agent/ledger"
	"spoofwall/agent/record"
)

const (
	// maxMessage is more than any record that spoofwall writes.
	maxMessage = 32 << 10
	// offerAgain is the pause before bans that the ledger could not take are read again.
	offerAgain = 5 * time.Second
)

func (s *session) receive(ctx context.Context) error {
	conn, err := s.node.dial(ctx)
	if err != nil {
		return err
	}
	// The first pass waits for nothing, and collects the records with this
	// server's name. After it, published is nil.
	published := digests{}
	var retryFrom string
	var retryAt time.Time
	for last := "0"; ; {
		messages, err := readAfter(conn, s.keys.stream, last, published == nil)
		if err != nil {
			return err
		}
		if len(messages) > 0 {
			// The ledger warns of its own trouble. Reading goes on, for the unbans.
			err := s.take(messages, published)
			if err != nil && retryFrom == "" {
				retryFrom, retryAt = last, time.Now().Add(offerAgain)
			}
			last = messages[len(messages)-1].id
		}
		if len(messages) == batchSize {
			continue
		}
		if published != nil {
			s.read <- published
			published = nil
		}
		if retryFrom != "" && time.Now().After(retryAt) {
			last, retryFrom = retryFrom, ""
		}
	}
}

// message is one entry of the stream.
type message struct {
	id     string
	fields map[string]string
}

// readAfter returns the next entries. With wait, it waits a moment for some.
func readAfter(conn redis.Conn, stream, last string, wait bool) ([]message, error) {
	args := redis.Args{"COUNT", batchSize}
	if wait {
		args = args.Add("BLOCK", heartbeat.Milliseconds())
	}
	streams, err := redis.Values(conn.Do("XREAD", args.Add("STREAMS", stream, last)...))
	if errors.Is(err, redis.ErrNil) || err == nil && len(streams) == 0 {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	_, entries, err := labelled(streams[0])
	messages := make([]message, len(entries))
	for i := 0; i < len(entries) && err == nil; i++ {
		var fields []any
		messages[i].id, fields, err = labelled(entries[i])
		messages[i].fields, err = redis.StringMap(fields, err)
	}
	return messages, err
}

// labelled splits the pair of a name and a list, which is how Redis gives both
// a stream and an entry.
func labelled(reply any) (name string, list []any, err error) {
	pair, err := redis.Values(reply, nil)
	if err == nil {
		_, err = redis.Scan(pair, &name, &list)
	}
	return name, list, err
}

// take hands messages to the ledger. Those with this server's name go too: they
// change nothing, unless it has lost its state or shares the name.
func (s *session) take(messages []message, published digests) error {
	records := make([]record.Record, 0, len(messages))
	var received, malformed int64
	for _, message := range messages {
		origin, text := message.fields["origin"], message.fields["record"]
		if origin == s.name && published != nil {
			published.add([]byte(text))
		}
		r, err := decode(origin, text)
		if err != nil {
			malformed++
			if s.Status().Malformed+malformed == 1 {
				s.log.Warn("skipped a malformed message of the fleet; from now on, status only counts them", "id", message.id, "because", err)
			}
			continue
		}
		records = append(records, r)
		if origin != s.name {
			received++
		}
	}
	refused, err := s.ledger.Receive(records, s.currentMaxBan())
	s.note(func(f *Status) {
		f.Received += received
		f.Refused += int64(refused)
		f.Malformed += malformed
	})
	return err
}

func decode(origin, text string) (record.Record, error) {
	if origin == "" || len(origin) > 64 || len(text) > maxMessage {
		return record.Record{}, errors.New("it needs an origin of up to 64 bytes and a record of up to 32 KiB")
	}
	r, err := record.Parse([]byte(text))
	switch {
	case err != nil:
	case r.Event != record.UnbanEvent && (r.Event != record.BanEvent || !r.Until.After(r.Time)):
		err = errors.New("it is neither an unban nor a ban with an end")
	case time.Until(r.Time) > ledger.MaxSkew:
		err = errors.New("it comes from the future; check the clock of " + origin)
	case r.Strike < 0 || r.Strike > math.MaxUint16:
		err = errors.New("its strike is out of range")
	default:
		err = writable(&r)
	}
	r.Origin = origin
	return r, err
}

// writable tests a record as this server would store it. JSON reads times that
// it cannot write, and escapes and left-out fields make a record grow twentyfold,
// past the longest line that the state can read back.
func writable(r *record.Record) error {
	if _, err := json.Marshal(r); err != nil {
		return err
	}
	if len(record.AppendJSON(nil, r)) > maxMessage {
		return errors.New("written out, its record is over 32 KiB")
	}
	return nil
}
