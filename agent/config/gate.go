package config

import (
	"net"
	"strings"
	"time"

	"spoofwall/rules/syntax"
)

// HasGate reports whether a web server can ask before it serves.
func (c *Config) HasGate() bool { return c.Gate != "" || c.GateSPOE != "" }

// EnforcedElsewhere reports whether anything but this kernel can act on a ban.
func (c *Config) EnforcedElsewhere() bool {
	return c.HasGate() || c.BanFiles != "" || c.HAProxyMap.Socket != "" || len(c.DenyFiles) > 0 || c.Fleet.Redis != ""
}

func (c *Config) checkGate(problems *syntax.Problems) {
	c.Gate = c.listenAddress("gate", c.Gate, problems)
	c.checkHAProxy(problems)
	c.BanFiles = besideFile(c.Origins.Of("ban_files"), c.BanFiles)
	if c.GateTimeout < time.Millisecond || c.GateTimeout > 10*time.Second {
		problems.Add(c.Origins.Of("gate_timeout"), "gate_timeout must be from 1ms to 10s")
	}
	if c.Gate == c.ControlSocket {
		problems.Add(c.Origins.Of("gate"), "anyone may use the gate, so it cannot be the control socket; name another path")
	}
	// With no log there is no ban of its own to enforce, and so no privilege is needed.
	if _, chosen := c.Origins["nftables"]; !chosen && !c.ReadLogs && c.Fleet.Redis == "" {
		c.Nftables = false
	}
}

// listenAddress returns a HOST:PORT as it is, and a socket's path as an absolute one.
func (c *Config) listenAddress(key, address string, problems *syntax.Problems) string {
	path, isSocket := strings.CutPrefix(address, "unix:")
	if isSocket || strings.Contains(address, "/") && !strings.Contains(address, "://") || strings.HasSuffix(address, ".sock") {
		return besideFile(c.Origins.Of(key), path)
	}
	_, port, _ := net.SplitHostPort(address)
	if address != "" && new(Port).UnmarshalText([]byte(port)) != nil {
		problems.Add(c.Origins.Of(key), "%s takes a socket or HOST:PORT, as in /run/spoofwall/gate.sock or 127.0.0.1:9475", key)
	}
	return address
}
