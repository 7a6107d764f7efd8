package config

import (
	"regexp"

	"spoofwall/agent/output/haproxymap"
	"spoofwall/rules/syntax"
)

// HAProxyMap is a map in a running HAProxy that mirrors the bans.
type HAProxyMap struct {
	Socket string `key:"socket,short" doc:"HAProxy's runtime API: a unix socket, or HOST:PORT."`
	File   string `key:"file" doc:"The map's file, exactly as HAProxy's configuration names it."`
}

// oneWord is what HAProxy's runtime API reads as a single argument.
var oneWord = regexp.MustCompile(`^[\w/.+-][\w/.@+-]*$`)

func (c *Config) checkHAProxy(problems *syntax.Problems) {
	c.GateSPOE = c.listenAddress("gate_spoe", c.GateSPOE, problems)
	if c.GateSPOE != "" && (c.GateSPOE == c.Gate || c.GateSPOE == c.ControlSocket) {
		problems.Add(c.Origins.Of("gate_spoe"), "gate_spoe needs an address of its own, such as 127.0.0.1:9477")
	}
	m, at := &c.HAProxyMap, c.Origins.Of("haproxy_map")
	m.Socket = c.listenAddress("haproxy_map", m.Socket, problems)
	switch {
	case m.File == "":
		m.File = haproxymap.DefaultFile
	case m.Socket == "":
		problems.Add(at, "haproxy_map needs a socket, such as /run/haproxy/spoofwall.sock")
	case !oneWord.MatchString(m.File):
		problems.Add(at, "haproxy_map.file may hold only letters, digits and / . _ -")
	}
}
