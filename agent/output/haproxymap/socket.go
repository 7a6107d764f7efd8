package haproxymap

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

const (
	// patience is how long HAProxy has for one command.
	patience = 2 * time.Second
	// longestAnswer is more than HAProxy says to any command of ours.
	longestAnswer = 4096
)

// socket is HAProxy's runtime API: a path, or HOST:PORT.
type socket string

func (s socket) dial(ctx context.Context) (net.Conn, error) {
	if strings.HasPrefix(string(s), "/") {
		return new(net.Dialer).DialContext(ctx, "unix", string(s))
	}
	return new(net.Dialer).DialContext(ctx, "tcp", string(s))
}

// ask sends a command and returns the first line of the answer. Each command has
// its own connection, since a kept one would stay with the old process after a reload.
func (s socket) ask(ctx context.Context, command string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := s.dial(ctx)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	var answer string
	_, err = io.WriteString(conn, command+"\n")
	if err == nil {
		answer, err = bufio.NewReader(io.LimitReader(conn, longestAnswer)).ReadString('\n')
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return "", fmt.Errorf("HAProxy at %s has not answered for %s", s, patience)
	case err != nil:
		return "", fmt.Errorf("ask HAProxy at %s: %w", s, err)
	}
	return strings.TrimSpace(answer), nil
}

// do sends a command that HAProxy answers with an empty line, unless it fails.
func (s socket) do(ctx context.Context, command string) error {
	answer, err := s.ask(ctx, command)
	if answer != "" {
		return s.refusal(answer)
	}
	return err
}

func (s socket) refusal(answer string) error {
	return fmt.Errorf("HAProxy at %s says %q", s, answer)
}
