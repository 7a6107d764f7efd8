package gates

import (
	"net/netip"
	"os/exec"
	"syscall"
	"testing"

	"spoofwall/lab/rig"
)

// runner is a web server that says which process it is.
type runner interface {
	webServer
	run(m *machine) *exec.Cmd
}

// tracked remembers the process of the server's latest start.
type tracked struct {
	runner
	cmd *exec.Cmd
}

func (s *tracked) start(m *machine) { s.cmd = s.run(m) }

func TestHAProxyMap(t *testing.T) {
	t.Parallel()
	server := &tracked{runner: haproxy{}}
	m := newMachine(t, server, layout{})
	single := client{netip.MustParseAddr("203.0.113.7"), rig.Browser}
	inNetwork := client{netip.MustParseAddr("2001:db8:1:2::99"), rig.Browser}
	await := func(what string, c client, want int) {
		t.Helper()
		rig.Await(t, what, func() bool {
			status, _ := m.send(c, frontPage)
			return status == want
		})
	}
	m.daemon.MustDo("ban", single.addr.String())
	m.daemon.MustDo("ban", "2001:db8:1:2::/64")
	await("an address is refused", single, 403)
	await("a /64 is refused", inNetwork, 403)
	m.daemon.MustDo("unban", single.addr.String())
	await("a lifted ban ends", single, 200)

	m.must(server.cmd.Process.Signal(syscall.SIGSTOP))
	rig.Await(t, "a hung HAProxy raises a warning", func() bool { return m.daemon.Warns("HAProxy's map not updated") })
	m.must(server.cmd.Process.Kill())
	_ = server.cmd.Wait() // Its error is the signal.
	server.start(m)
	await("the map is filled after a restart", inNetwork, 403)
	m.expect(200, visitor, single)

	_ = m.daemon.Stop(syscall.SIGKILL) // Its error is the signal.
	await("the map ends with a killed daemon", inNetwork, 200)
}
