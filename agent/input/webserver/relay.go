package webserver

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
)

// Apache behind nginx believes one header from it. nginx passes on every header
// that it is not told to set, so the two must agree on the name.

// relay is a block of nginx that hands requests to a port of this machine.
type relay struct {
	pos  Pos
	port string
	// headers are the values that it sets, by the name in lower case.
	headers map[string]string
}

// noteRelay takes a proxy_pass, and the proxy_set_header lines in force there.
func (s *Server) noteRelay(pass *Directive, headers Block) {
	fixed, _, _ := strings.Cut(pass.Arg(0), "$") // as in http://127.0.0.1:8080$request_uri
	target, err := url.Parse(fixed)
	if err != nil || !isInside(target.Host) || target.Port() == "" {
		return
	}
	r := relay{pass.Pos, target.Port(), map[string]string{}}
	for _, d := range headers {
		r.headers[strings.ToLower(d.Arg(0))] = d.Arg(1)
	}
	s.relays = append(s.relays, r)
}

// doubt says whether a client can choose what the server behind gets in a header.
func (r relay) doubt(header string) *Doubt {
	value, set := r.headers[strings.ToLower(header)]
	// Apache reads a list from its end.
	last := strings.TrimSpace(value[strings.LastIndexByte(value, ',')+1:])
	if set && !strings.HasPrefix(last, "$http_") {
		return nil
	}
	return &Doubt{r.pos, fmt.Sprintf("Apache believes %s from nginx, which passes it on from anyone", header),
		fmt.Sprintf(`write "proxy_set_header %s $remote_addr;" with the other headers that are set for this proxy_pass`, header)}
}

// Misleads returns why Apache's writer cannot believe this server, or nil.
func (v *View) Misleads(w Writer) *Doubt {
	relays := v.relays
	for _, f := range v.former {
		relays = slices.Concat(relays, f.relays)
	}
	for _, r := range relays {
		if !slices.Contains(w.local.ports, r.port) {
			continue
		}
		if doubt := r.doubt(w.local.header); doubt != nil {
			return doubt
		}
	}
	return nil
}

// localTrust is the header that Apache believes from this machine, and on which ports.
type localTrust struct {
	header string
	ports  []string
}

func (h apacheHost) localTrust() localTrust {
	trust := localTrust{header: h.header.last().Arg(0)}
	namesLoopback := func(d *Directive) bool {
		return slices.ContainsFunc(d.Args, func(proxy string) bool {
			address, _, _ := strings.Cut(proxy, "/")
			return isInside(address)
		})
	}
	if !slices.ContainsFunc(h.proxies, namesLoopback) {
		return trust
	}
	for _, address := range h.addresses {
		trust.ports = append(trust.ports, address[strings.LastIndexByte(address, ':')+1:])
	}
	return trust
}
