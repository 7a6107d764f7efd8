package recipe

import (
	"cmp"
	"strings"

	"spoofwall/agent/output/haproxymap"
)

// Where HAProxy and spoofwall meet if the configuration does not say.
const (
	DefaultSPOE          = "127.0.0.1:9477" // Debian's HAProxy is in a chroot, and reaches no socket outside it.
	DefaultHAProxySocket = "/run/haproxy/spoofwall.sock"
)

// SPOE is where HAProxy asks, as HAProxy writes an address.
func (v Values) SPOE() (string, error) { return haproxyAddress(cmp.Or(v.Config.GateSPOE, DefaultSPOE)) }

// HAProxySocket is where HAProxy takes changes to the map.
func (v Values) HAProxySocket() (string, error) {
	return haproxyAddress(cmp.Or(v.Config.HAProxyMap.Socket, DefaultHAProxySocket))
}

func haproxyAddress(address string) (string, error) {
	if strings.HasPrefix(address, "/") {
		return "unix@" + address, CheckPath(address)
	}
	return address, CheckPath(address)
}

// LeaseKey is the entry that says until when HAProxy's map holds.
func (Values) LeaseKey() string { return haproxymap.LeaseKey }
