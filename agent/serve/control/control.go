// Package control is the socket through which commands reach the running
// daemon, and the shape of what it answers. It speaks HTTP, and only root and
// the daemon's user and group can open it.
package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"spoofwall/agent/record"
)

// BanRequest asks for a ban by hand.
type BanRequest struct {
	Target netip.Prefix  `json:"target"`
	For    time.Duration `json:"for"`
	Note   string        `json:"note"`
}

// UnbanRequest asks for the bans that overlap a target to be lifted, or all.
type UnbanRequest struct {
	Target netip.Prefix `json:"target,omitzero"`
	All    bool         `json:"all"`
}

// Daemon is what the socket offers.
type Daemon interface {
	Status() Status
	// Bans writes the record of each ban in force as a line, oldest first.
	Bans(w io.Writer) error
	Ban(ctx context.Context, req BanRequest) (record.Record, error)
	// Unban returns the targets that were lifted.
	Unban(req UnbanRequest) ([]netip.Prefix, error)
	Reload() error
	// Lists describes the lists, after downloading them all if update is set.
	Lists(ctx context.Context, update bool) ([]List, error)
}

// withShortPath runs fn with a name for a socket that fits the kernel's 108 bytes.
func withShortPath(path string, fn func(string) error) error {
	if len(path) < 100 {
		return fn(path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return fn(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}

// Listen opens the socket, in place of one that a killed daemon left behind.
func Listen(path string) (net.Listener, error) {
	if conn, err := dial(context.Background(), path); err == nil {
		conn.Close()
		return nil, fmt.Errorf("another spoofwall is listening on %s; stop it, or set control_socket", path)
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		_ = os.Remove(path) // If it stays, listening says why.
	}
	var listener *net.UnixListener
	err := os.MkdirAll(filepath.Dir(path), 0o750)
	if err == nil {
		err = withShortPath(path, func(name string) (err error) {
			listener, err = listenPrivately(name)
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("open the control socket: %w", err)
	}
	return &socket{listener, path}, nil
}

// listenPrivately makes a socket that others cannot open even for a moment. It
// leaves the umask alone, since that holds for the whole process.
func listenPrivately(name string) (*net.UnixListener, error) {
	const mode = 0o660
	// Linux gives the file the mode of the unbound socket, less the umask.
	narrow := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var chmodErr error
		err := raw.Control(func(fd uintptr) { chmodErr = syscall.Fchmod(int(fd), mode) })
		return errors.Join(err, chmodErr)
	}}
	opened, err := narrow.Listen(context.Background(), "unix", name)
	if err != nil {
		return nil, err
	}
	listener := opened.(*net.UnixListener)
	// This gives back what the umask took. A root follows no link out of the directory.
	dir, err := os.OpenRoot(filepath.Dir(name))
	if err == nil {
		defer dir.Close()
		err = dir.Chmod(filepath.Base(name), mode)
	}
	if err != nil {
		listener.Close()
		return nil, err
	}
	listener.SetUnlinkOnClose(false) // The name may be a short one that is gone by then.
	return listener, nil
}

type socket struct {
	net.Listener
	path string
}

func (s *socket) Close() error {
	_ = os.Remove(s.path) // The next start clears it away too.
	return s.Listener.Close()
}

// Handler answers commands from a daemon.
func Handler(d Daemon) http.Handler {
	mux := http.NewServeMux()
	handle(mux, "status", func(context.Context, struct{}) (Status, error) { return d.Status(), nil })
	handle(mux, "reload", func(context.Context, struct{}) (struct{}, error) { return struct{}{}, d.Reload() })
	handle(mux, "ban", d.Ban)
	handle(mux, "unban", func(_ context.Context, req UnbanRequest) ([]netip.Prefix, error) { return d.Unban(req) })
	handle(mux, "lists", d.Lists)
	mux.HandleFunc("POST /bans", func(w http.ResponseWriter, _ *http.Request) {
		if d.Bans(w) != nil {
			panic(http.ErrAbortHandler) // The client must not take a part for the whole.
		}
	})
	return mux
}

func handle[In, Out any](mux *http.ServeMux, name string, fn func(context.Context, In) (Out, error)) {
	mux.HandleFunc("POST /"+name, func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out Out
		err := json.NewDecoder(r.Body).Decode(&in)
		if err == nil {
			out, err = fn(r.Context(), in)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_ = json.NewEncoder(w).Encode(out) // The client has gone.
	})
}

// ErrNotRunning means that no daemon listens on the socket.
var ErrNotRunning = errors.New("spoofwall is not running")

func dial(ctx context.Context, path string) (conn net.Conn, err error) {
	err = withShortPath(path, func(name string) (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", name)
		return err
	})
	return conn, err
}

// Client sends commands to the daemon on a socket.
type Client struct{ Path string }

func (c Client) post(ctx context.Context, name string, in any) (io.ReadCloser, error) {
	body, _ := json.Marshal(in)
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://spoofwall/"+name, bytes.NewReader(body))
	transport := http.Transport{DisableKeepAlives: true, ResponseHeaderTimeout: 2 * time.Minute,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, c.Path) }}
	resp, err := transport.RoundTrip(req)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%s: %w; run with sudo, or join the group spoofwall", c.Path, fs.ErrPermission)
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED):
		return nil, fmt.Errorf("%w (nothing listens on %s)", ErrNotRunning, c.Path)
	case err != nil:
		return nil, fmt.Errorf("ask the daemon: %w", err)
	case resp.StatusCode != http.StatusOK:
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		return nil, errors.New(strings.TrimSpace(string(text)))
	}
	return resp.Body, nil
}

func call[Out any](ctx context.Context, c Client, name string, in any) (out Out, err error) {
	body, err := c.post(ctx, name, in)
	if err != nil {
		return out, err
	}
	defer body.Close()
	err = json.NewDecoder(body).Decode(&out)
	return out, err
}

// Status asks for the daemon's health.
func (c Client) Status(ctx context.Context) (Status, error) {
	return call[Status](ctx, c, "status", struct{}{})
}

// Reload makes the daemon read its files again, and returns what was wrong.
func (c Client) Reload(ctx context.Context) error {
	_, err := call[struct{}](ctx, c, "reload", struct{}{})
	return err
}

// Ban makes a ban by hand.
func (c Client) Ban(ctx context.Context, req BanRequest) (record.Record, error) {
	return call[record.Record](ctx, c, "ban", req)
}

// Unban lifts bans.
func (c Client) Unban(ctx context.Context, req UnbanRequest) ([]netip.Prefix, error) {
	return call[[]netip.Prefix](ctx, c, "unban", req)
}

// Lists describes the daemon's lists, after an update if asked.
func (c Client) Lists(ctx context.Context, update bool) ([]List, error) {
	return call[[]List](ctx, c, "lists", update)
}

// Bans copies the records of the bans in force to w.
func (c Client) Bans(ctx context.Context, w io.Writer) error {
	body, err := c.post(ctx, "bans", struct{}{})
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(w, body)
	return err
}
