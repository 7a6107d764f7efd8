package e2e

import (
	"os"
	"testing"
	"time"
)

func TestARestartDoesNotMakeAForgeableAddressBelieved(t *testing.T) {
	const warning = "address can be forged"
	h := newOneSite(t, usualFormat, "include proxies/*;")
	h.put("/etc/nginx/proxies/all", "set_real_ip_from 0.0.0.0/0;")
	h.reloadNginx()
	h.start()
	h.warns(warning, 1)
	h.noticed("b.example")
	h.reloadNginx()
	h.stop()

	time.Sleep(50 * time.Millisecond) // The age of a worker is known only to a clock tick.
	h.must(os.Remove(h.real("/etc/nginx/proxies/all")))
	h.start()
	h.contains(h.warns(warning, 1), siteLog, "before its last change")
	time.Sleep(1500 * time.Millisecond) // Time alone must not end the doubt.
	h.ask(nameless, "a.example")
	h.settled(siteLog, 1)
	h.onlyBanned()

	h.reloadNginx()
	h.recovers(warning)
	h.ask(nameless, "a.example")
	h.onlyBanned(nameless)
}
