// Package fleet shares bans and unbans between servers through a Redis or
// Valkey stream. Each entry is a ban log record and the name of its origin.
//
// The servers' own state is the truth, and the stream only carries it. Whenever
// a member connects, or finds the stream gone, it reads the stream from its
// start and then publishes those of its own records that it did not see. That
// one step covers a new server, a partition, and a Redis that comes back empty
// or from an old snapshot, and it depends on no clock and no saved position.
package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"spoofwall/agent/config"
	"spoofwall/agent/record"
	"spoofwall/agent/serve/control"
)

const (
	// MaxEntries is about the most that the stream keeps.
	MaxEntries = 1_000_000
	// maxOutbox records wait to be published. Past it, they are taken from the state.
	maxOutbox = 20_000
	batchSize = 500
	heartbeat = time.Second
	// patience is how long the link is down before that is worth a warning.
	patience = 3 * time.Second
	// twinMemory is how long another server with this one's name is remembered.
	twinMemory = 10 * time.Second
)

// Ledger is this server's bans.
type Ledger interface {
	// Own gives, oldest first, what this server decided and still matters.
	Own(fn func(line []byte) error) error
	// Receive takes what it can. After an error, all should be offered again later.
	Receive([]record.Record) (refused int, err error)
	// MaxBan is the longest that another server's ban lasts here.
	MaxBan() time.Duration
}

// Member is this server's link to the others. It is safe for concurrent use.
type Member struct {
	cfg    config.Fleet
	server server
	log    *slog.Logger
	wake   chan struct{}
	token  string // tells this process from another with the same name

	mu     sync.Mutex
	outbox [][]byte
	missed bool // the outbox has dropped something
	status control.Fleet
	twin   time.Time // when another server last used this one's name
}

// New reads the password and certificates. It does not connect yet.
func New(cfg config.Fleet, log *slog.Logger) (*Member, error) {
	server, err := newServer(cfg)
	if err != nil {
		return nil, err
	}
	return &Member{cfg: cfg, server: server, log: log, wake: make(chan struct{}, 1), token: rand.Text(),
		status: control.Fleet{Name: cfg.Name}}, nil
}

// Ping reports whether Redis can be reached and takes the password.
func (m *Member) Ping(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conn, err := m.server.dial(ctx)
	if err == nil {
		_, err = conn.Do("PING")
	}
	if err != nil {
		return errors.New(describe(err))
	}
	return nil
}

// Status describes the link.
func (m *Member) Status() control.Fleet {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status.NameTaken = time.Since(m.twin) < twinMemory
	return m.status
}

func (m *Member) note(change func(*control.Fleet)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.status)
}

// Publish queues the record of a ban or unban made here. It never blocks.
func (m *Member) Publish(line []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.missed = m.missed || len(m.outbox) >= maxOutbox; m.missed {
		m.outbox = nil
	} else {
		m.outbox = append(m.outbox, line)
	}
	select {
	case m.wake <- struct{}{}:
	default:
	}
}

func (m *Member) takeOutbox() (lines [][]byte, missed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	lines, missed = m.outbox, m.missed
	m.outbox, m.missed = nil, false
	return lines, missed
}

// Run keeps the link up until ctx ends.
func (m *Member) Run(ctx context.Context, ledger Ledger) {
	for downSince := time.Now(); ; {
		err := m.session(ctx, ledger)
		m.note(func(s *control.Fleet) {
			if s.Connected {
				s.Connected, downSince = false, time.Now()
			}
			if time.Since(downSince) >= patience && !errors.Is(err, errStartOver) {
				s.Error = describe(err)
			}
		})
		select {
		case <-ctx.Done():
			return
		case <-time.After(heartbeat):
		}
	}
}

// session lasts until the first error, which it returns.
func (m *Member) session(ctx context.Context, ledger Ledger) error {
	tasks, ctx := errgroup.WithContext(ctx)
	s := session{Member: m, ledger: ledger, read: make(chan digests, 1)}
	tasks.Go(func() (err error) {
		if s.conn, err = m.server.dial(ctx); err != nil {
			return err
		}
		// This beat finds what an earlier session or process left, which is no news.
		if _, err := s.beat(); err != nil {
			return err
		}
		tasks.Go(func() error { return s.receive(ctx) })
		return s.send(ctx)
	})
	return tasks.Wait()
}
