package cli

import "spoofwall/agent/input/webserver"

// The machine's own web servers must not sway a test.
func init() { webserver.Places = nil }
