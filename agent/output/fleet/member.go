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

	"spoofwall/agent/health"
	"spoofwall/agent/record"
)

const (
	// MaxEntries is about the most that the stream keeps.
	MaxEntries = 1_000_000
	batchSize  = 500
	heartbeat  = time.Second
	// longestPause is the most that passes between two attempts to connect.
	longestPause = 4 * time.Second
	// patience is how long the link is down before that is worth a warning.
	patience = 3 * time.Second
	// twinMemory is how long another server with this one's name is remembered.
	twinMemory = 10 * time.Second
)

var (
	unreachable = health.Warning{Name: "fleet unreachable", Detail: "; this server protects itself, and catches up later",
		Remedy: "check that Redis runs, and the address, password and certificate under fleet"}
	nameTaken = health.Warning{Name: "fleet name taken", Detail: "another server is also called ",
		Remedy: "give each server its own fleet.name, and restart it", Minor: true}
)

// Settings say how to reach the other servers.
type Settings struct {
	Redis        string // a URL
	PasswordFile string
	// ConfigDir is where redis-password is, if no file is named and systemd gives none.
	ConfigDir string
	CAFile    string
	Stream    string
	Name      string
	// MaxBan is the longest that another server's ban lasts here.
	MaxBan time.Duration
}

// Ledger is this server's bans.
type Ledger interface {
	// LocalRecords gives, oldest first, what this server decided and still matters.
	LocalRecords(fn func(line []byte) error) error
	// Receive takes what it can. After an error, all should be offered again later.
	Receive(records []record.Record, maxBan time.Duration) (refused int, err error)
}

// Feed gives the records of the bans and unbans that this server makes.
type Feed interface {
	// Ready signals once for any number of lines.
	Ready() <-chan struct{}
	// Take empties the feed. If it has missed some, they are taken from the Ledger.
	Take() (lines [][]byte, missed bool)
}

// Status is the state of the link.
type Status struct {
	Name      string
	Connected bool
	Error     string
	Sent      int64
	Received  int64
	// Refused counts the bans that a guard of this server stopped.
	Refused   int64
	Malformed int64
	// NameTaken is true while another running server has the same name.
	NameTaken bool
}

// Member is this server's link to the others. It is safe for concurrent use.
type Member struct {
	name   string
	stream string
	server server
	board  *health.Board
	log    *slog.Logger
	token  string // tells this process from another with the same name

	mu     sync.Mutex
	maxBan time.Duration
	status Status
	twin   time.Time // when another server last used this one's name
}

// New reads the password and certificates. It does not connect yet.
func New(settings Settings, board *health.Board, log *slog.Logger) (*Member, error) {
	server, err := newServer(settings)
	if err != nil {
		return nil, err
	}
	return &Member{name: settings.Name, stream: settings.Stream, server: server, board: board, log: log, token: rand.Text(),
		maxBan: settings.MaxBan, status: Status{Name: settings.Name}}, nil
}

// SetMaxBan changes the one setting that a reload can, for bans received from now on.
func (m *Member) SetMaxBan(maxBan time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.maxBan = maxBan
}

func (m *Member) currentMaxBan() time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.maxBan
}

// Status describes the link.
func (m *Member) Status() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	status := m.status
	status.NameTaken = time.Since(m.twin) < twinMemory
	return status
}

func (m *Member) note(change func(*Status)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.status)
}

func (m *Member) noteConnected() {
	m.board.Clear(unreachable.Name)
	m.note(func(s *Status) { s.Connected, s.Error = true, "" })
}

func (m *Member) noteUnreachable(err error) {
	cause := describe(err)
	m.board.Report(unreachable, errors.New(cause))
	m.note(func(s *Status) { s.Error = cause })
}

func (m *Member) noteTwin() {
	warning := nameTaken
	warning.Detail += m.name
	m.board.RaiseFor(twinMemory, warning)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.twin = time.Now()
}

// Run keeps the link up until ctx ends.
func (m *Member) Run(ctx context.Context, ledger Ledger, feed Feed) {
	downSince, pause := time.Now(), heartbeat
	for {
		err := m.session(ctx, ledger, feed)
		if m.Status().Connected {
			downSince, pause = time.Now(), heartbeat
			m.note(func(s *Status) { s.Connected = false })
		}
		if ctx.Err() != nil {
			return
		}
		if time.Since(downSince) >= patience && !errors.Is(err, errStartOver) {
			m.noteUnreachable(err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		pause = min(2*pause, longestPause)
	}
}

// session lasts until the first error, which it returns.
func (m *Member) session(ctx context.Context, ledger Ledger, feed Feed) error {
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error {
		link, err := m.server.connect(ctx, m.stream, m.name)
		if err != nil {
			return err
		}
		s := session{Member: m, ledger: ledger, feed: feed, link: link, read: make(chan digests, 1)}
		// This beat finds what an earlier session or process left, which is no news.
		if _, err := s.beat(); err != nil {
			return err
		}
		tasks.Go(func() error { return s.receive(ctx) })
		return s.send(ctx)
	})
	return tasks.Wait()
}
