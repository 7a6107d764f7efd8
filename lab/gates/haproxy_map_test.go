package gates

import (
	"net/netip"
	"syscall"
	"testing"

	"spoofwall/lab/rig"
)

func TestHAProxyMap(t *testing.T) {
	t.Parallel()
	server := haproxy{}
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

	m.must(m.server.Process.Signal(syscall.SIGSTOP))
	rig.Await(t, "a hung HAProxy raises a warning", func() bool { return m.daemon.Warns("HAProxy's map not updated") })
	m.must(m.server.Process.Kill())
	_ = m.server.Wait() // Its error is the signal.
	server.start(m)
	await("the map is filled after a restart", inNetwork, 403)
	m.expect(200, visitor, single)

	_ = m.daemon.Stop(syscall.SIGKILL) // Its error is the signal.
	await("the map ends with a killed daemon", inNetwork, 200)
}
