// Package inbox is a webhook and a mail server that keep what they are sent.
package inbox

import (
	"io"
	"net"
	"net/http"
	"net/textproto"
	"slices"
	"strings"
	"sync"
)

// Inbox holds the messages that have arrived. The zero value is empty.
type Inbox struct {
	mu       sync.Mutex
	messages []string
}

// Messages returns the bodies of the requests, or the mails with their headers.
func (b *Inbox) Messages() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.messages)
}

func (b *Inbox) keep(message []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.messages = append(b.messages, string(message))
}

// ServeHTTP is the webhook.
func (b *Inbox) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	if body, err := io.ReadAll(r.Body); err == nil {
		b.keep(body)
	}
}

// ServeSMTP takes mail until the listener is closed. It knows no user called nobody.
func (b *Inbox) ServeSMTP(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go b.converse(textproto.NewConn(conn))
	}
}

func (b *Inbox) converse(conn *textproto.Conn) {
	defer conn.Close()
	for reply := "220 ready"; conn.PrintfLine("%s", reply) == nil; {
		line, err := conn.ReadLine()
		switch {
		case err != nil:
			return
		case strings.HasPrefix(line, "EHLO"):
			reply = "250-hello\r\n250 AUTH PLAIN"
		case strings.HasPrefix(line, "AUTH"):
			reply = "235 welcome"
		case strings.HasPrefix(line, "RCPT TO:<nobody@"):
			reply = "550 no such user"
		case line == "DATA":
			_ = conn.PrintfLine("354 go on") // The read fails too.
			mail, err := conn.ReadDotBytes()
			if err != nil {
				return
			}
			b.keep(mail)
			reply = "250 kept"
		case line == "QUIT":
			reply = "221 bye"
		default:
			reply = "250 ok"
		}
	}
}
