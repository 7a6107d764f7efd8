package rig

import (
	"os"

	"spoofwall/agent/input/webserver"
)

// FindWebServers is an entry for Daemon.Env. Without it spoofwall reads no web
// server's configuration, so that the machine's own cannot sway a test.
const FindWebServers = findWebServers + "=1"

const findWebServers = "SPOOFWALL_LAB_WEB_SERVERS"

func init() {
	if os.Getenv(findWebServers) == "" {
		webserver.Places = nil
	}
}
