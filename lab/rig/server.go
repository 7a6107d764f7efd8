package rig

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"

	"spoofwall/agent/health"
	"spoofwall/agent/record"
	"spoofwall/agent/serve/control"
	"spoofwall/lab"
	"spoofwall/lab/fakedns"
)

// Server is a Daemon in a test, with a resolver of its own. Its methods end the
// test when something goes wrong.
type Server struct {
	*Daemon
	Zone     *fakedns.Zone
	Resolver netip.AddrPort

	t testing.TB
}

// Install returns a server that is offline and not started. When the test ends
// it is killed, and a panic or a data race in it fails the test.
func Install(t testing.TB, host *lab.Host, dir string, zone *fakedns.Zone) *Server {
	t.Helper()
	s := &Server{Zone: zone, t: t}
	var err error
	s.Resolver, err = host.ServeDNS(zone)
	s.Must(err)
	s.Daemon, err = New(host, dir, "--offline", "--resolver="+s.Resolver.String())
	s.Must(err)
	t.Cleanup(func() {
		_ = s.Stop(syscall.SIGKILL) // Its error is the signal.
		output := s.Output()
		if t.Failed() || strings.Contains(output, "DATA RACE") || strings.Contains(output, "panic:") {
			t.Errorf("the last output of spoofwall in %s:\n%s", dir, output[max(len(output)-6000, 0):])
		}
	})
	return s
}

// Await ends the test unless a condition comes.
func Await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	if !Until(condition) {
		t.Fatalf("waited in vain until %s", what)
	}
}

// Must ends the test on an error.
func (s *Server) Must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// MustStart starts the daemon, and waits until it is ready.
func (s *Server) MustStart(args ...string) {
	s.t.Helper()
	s.Must(s.Start(args...))
}

// MustStop ends the daemon as systemd does, and wants a clean exit.
func (s *Server) MustStop() {
	s.t.Helper()
	s.Must(s.Stop(syscall.SIGTERM))
}

// MustDo runs a command that must succeed, and returns its output.
func (s *Server) MustDo(args ...string) string {
	s.t.Helper()
	output, err := s.Do(args...)
	s.Must(err)
	return output
}

// Status asks the running daemon.
func (s *Server) Status() control.Status {
	s.t.Helper()
	status, err := s.Control().Status(context.Background())
	s.Must(err)
	return status
}

// Warning returns the warning of a name, if it is up.
func (s *Server) Warning(name string) (health.Warning, bool) {
	s.t.Helper()
	for _, w := range s.Status().Warnings {
		if w.Name == name {
			return w, true
		}
	}
	return health.Warning{}, false
}

// Warns reports whether a warning is up.
func (s *Server) Warns(name string) bool {
	s.t.Helper()
	_, up := s.Warning(name)
	return up
}

// Bans is what "spoofwall bans" lists.
func (s *Server) Bans() []record.Record {
	s.t.Helper()
	bans, err := Decode[record.Record](s.MustDo("bans", "--json"))
	s.Must(err)
	return bans
}

// RecordsByAddr returns the ban log by address.
func (s *Server) RecordsByAddr() map[netip.Addr][]record.Record {
	s.t.Helper()
	all, err := s.Records()
	s.Must(err)
	records := map[netip.Addr][]record.Record{}
	for _, r := range all {
		records[r.IP] = append(records[r.IP], r)
	}
	return records
}

// AwaitFirst waits until an address has a record of the event, and returns the first.
func (s *Server) AwaitFirst(event record.Event, addr netip.Addr) (first record.Record) {
	s.t.Helper()
	Await(s.t, fmt.Sprintf("%s records %s for %s", s.Dir, event, addr), func() bool {
		records := s.RecordsByAddr()[addr]
		i := slices.IndexFunc(records, func(r record.Record) bool { return r.Event == event })
		if i >= 0 {
			first = records[i]
		}
		return i >= 0
	})
	return first
}

// AwaitLatest waits until the latest record of each address is the event, and
// returns the last address's.
func (s *Server) AwaitLatest(event record.Event, addrs ...netip.Addr) (latest record.Record) {
	s.t.Helper()
	var missing string
	var known int
	allCame := func() bool {
		all := s.RecordsByAddr()
		known = len(all)
		for _, addr := range addrs {
			records := all[addr]
			if len(records) == 0 || records[len(records)-1].Event != event {
				missing = fmt.Sprintf("no %q for %s, whose records are %+v", event, addr, records)
				return false
			}
			latest = records[len(records)-1]
		}
		return true
	}
	// On a busy machine thousands can take long, so only a standstill is a failure.
	for before := 0; !Until(allCame); before = known {
		if known == before {
			s.t.Fatal(missing)
		}
	}
	return latest
}

// Answers sends a packet from an address, and reports whether the host answers it.
func (s *Server) Answers(network lab.Network, from netip.Addr, port uint16) bool {
	s.t.Helper()
	answers, err := s.Host.Answers(network, from, port)
	s.Must(err)
	return answers
}
