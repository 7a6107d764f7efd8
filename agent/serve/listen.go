package serve

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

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

// Listen opens a socket for anyone on this host, given its path, or else a
// HOST:PORT. The key is the one that names the address in the configuration.
func Listen(address, key string) (net.Listener, error) {
	if strings.HasPrefix(address, "/") {
		return ListenUnix(address, 0o666, key)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("serve %s: %w; choose another address under %[1]s", key, err)
	}
	return listener, nil
}

// ListenUnix opens a socket, in place of one that a killed daemon left behind.
func ListenUnix(path string, mode fs.FileMode, key string) (net.Listener, error) {
	if conn, err := DialUnix(context.Background(), path); err == nil {
		conn.Close()
		return nil, fmt.Errorf("another spoofwall is listening on %s; stop it, or set %s", path, key)
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		_ = os.Remove(path) // If it stays, listening says why.
	}
	var listener *net.UnixListener
	err := os.MkdirAll(filepath.Dir(path), 0o751)
	if err == nil {
		err = withShortPath(path, func(name string) (err error) {
			listener, err = listenWithMode(name, mode)
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("open the %s: %w", strings.ReplaceAll(key, "_", " "), err)
	}
	return &socket{listener, path}, nil
}

// listenWithMode makes a socket that never has a wider mode, even for a moment. It
// leaves the umask alone, since that holds for the whole process.
func listenWithMode(name string, mode fs.FileMode) (*net.UnixListener, error) {
	// Linux gives the file the mode of the unbound socket, less the umask.
	narrow := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		var chmodErr error
		err := raw.Control(func(fd uintptr) { chmodErr = syscall.Fchmod(int(fd), uint32(mode)) })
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

// DialUnix connects to a socket, however long its path.
func DialUnix(ctx context.Context, path string) (conn net.Conn, err error) {
	err = withShortPath(path, func(name string) (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", name)
		return err
	})
	return conn, err
}
