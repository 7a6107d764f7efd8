// Package gates tests each real web server with its recipe. The scenarios are
// the same for all: a server's own file only says how to start it.
package gates
