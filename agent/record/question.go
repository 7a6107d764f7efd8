package record

import "net/netip"

// Question is a request that a web server asks about before it serves it.
type Question struct {
	// Peer is the web server's client. If it is not valid, it is the last address of ForwardedFor.
	Peer                          netip.Addr
	ForwardedFor, UserAgent, Host string
}

// Answer is what the web server is told. The zero value serves the request.
type Answer struct {
	Refuse   bool
	Identity Identity
	// Late is true if DNS did not answer in time.
	Late bool
}
