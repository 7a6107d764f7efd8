package fleet

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gomodule/redigo/redis"
)

// timeout is longer than a read of the stream blocks.
const timeout = 3*time.Second + heartbeat

// server is how to reach Redis.
type server struct {
	url     *url.URL
	options []redis.DialOption
}

func newServer(settings Settings) (server, error) {
	u, err := url.Parse(settings.Redis)
	if err != nil {
		return server{}, fmt.Errorf("read the fleet's redis: %w", err)
	}
	secret, err := password(settings)
	if err != nil {
		return server{}, fmt.Errorf("read the Redis password: %w", err)
	}
	trust := &tls.Config{MinVersion: tls.VersionTLS12}
	if settings.CAFile != "" {
		pem, err := os.ReadFile(settings.CAFile)
		trust.RootCAs = x509.NewCertPool()
		if !trust.RootCAs.AppendCertsFromPEM(pem) {
			return server{}, fmt.Errorf("read the fleet's ca_file: %w", cmp.Or(err, errors.New("it holds no PEM certificate")))
		}
	}
	options := []redis.DialOption{redis.DialUsername(u.User.Username()), redis.DialPassword(secret), redis.DialTLSConfig(trust),
		redis.DialConnectTimeout(timeout), redis.DialTLSHandshakeTimeout(timeout), redis.DialReadTimeout(timeout), redis.DialWriteTimeout(timeout)}
	u.User = nil // The client would take a user with no password for the password.
	return server{u, options}, nil
}

// password is in the named file, or else in the systemd credential, or else in
// the file that the service's credential comes from, where "check" finds it.
func password(settings Settings) (string, error) {
	dir := cmp.Or(os.Getenv("CREDENTIALS_DIRECTORY"), settings.ConfigDir)
	text, err := os.ReadFile(cmp.Or(settings.PasswordFile, filepath.Join(dir, "redis-password")))
	if settings.PasswordFile == "" && errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimRight(strings.TrimPrefix(string(text), "\ufeff"), "\r\n"), err
}

// dial opens a connection that is closed when ctx ends, which also ends a blocked read.
func (s server) dial(ctx context.Context) (conn redis.Conn, err error) {
	if s.url.Scheme == "unix" {
		conn, err = redis.DialContext(ctx, "unix", s.url.Path, s.options...)
	} else {
		conn, err = redis.DialURLContext(ctx, s.url.String(), s.options...)
	}
	if err == nil {
		context.AfterFunc(ctx, func() { conn.Close() })
	}
	return conn, err
}

// describe keeps the password out of an error. Redis quotes the arguments of a
// command that it does not know.
func describe(err error) string {
	text, _, _ := strings.Cut(err.Error(), ", with args beginning with")
	return text
}
