package setup

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"spoofwall/agent/input/webserver"
)

var programNames = [...][]string{
	webserver.Nginx:  {"nginx", "angie", "openresty", "nginx-debug", "angie-nodebug", "angie-debug"},
	webserver.Apache: {"apache2", "httpd", "httpd-prefork", "httpd-event", "httpd-worker"},
}

// programOf returns the path of a process's program, even if an upgrade has replaced it.
func programOf(pid int) string {
	path, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid)) // Without a process it is empty.
	return strings.TrimSuffix(path, " (deleted)")
}

// mainProcess is 0 unless the server runs. An old PID file may name any process.
func mainProcess(s *webserver.Server) int {
	if pid := s.PID(); slices.Contains(programNames[s.Kind], filepath.Base(programOf(pid))) {
		return pid
	}
	return 0
}

func findProgram(s *webserver.Server) (string, error) {
	if pid := mainProcess(s); pid != 0 {
		return programOf(pid), nil
	}
	prefix := filepath.Dir(filepath.Dir(s.Path))
	for _, dir := range []string{filepath.Join(prefix, "sbin"), filepath.Join(prefix, "bin"), "", "/usr/sbin"} {
		for _, name := range programNames[s.Kind] {
			if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
				return path, nil
			}
		}
	}
	return "", fmt.Errorf("the program for %s was not found; start the server, or leave it out of web_servers", s.Path)
}

// testServer has the server's own program judge the files.
func testServer(ctx context.Context, s *webserver.Server) error {
	program, err := findProgram(s)
	if err != nil {
		return err
	}
	if s.Kind == webserver.Nginx {
		return run(ctx, program, "-t", "-q", "-c", s.Path)
	}
	command := []string{program, "-t", "-f", s.Path}
	// Debian's configuration takes its variables from this script.
	envvars := filepath.Join(filepath.Dir(s.Path), "envvars")
	if _, err := os.Stat(envvars); err == nil {
		command = append([]string{"sh", "-c", `. "$0" && mkdir -p "${APACHE_RUN_DIR:-/}" && exec "$@"`, envvars}, command...)
	}
	return run(ctx, command...)
}

// reloadWithin is generous, for a server with thousands of certificates.
const reloadWithin = 30 * time.Second

// reloadServer asks for a graceful reload, and waits until it has happened.
func reloadServer(ctx context.Context, s *webserver.Server, pid int) error {
	asked := time.Now()
	time.Sleep(20 * time.Millisecond) // The kernel's times for files and processes are this coarse.
	signal := [...]syscall.Signal{webserver.Nginx: syscall.SIGHUP, webserver.Apache: syscall.SIGUSR1}[s.Kind]
	if err := syscall.Kill(pid, signal); err != nil {
		return fmt.Errorf("reload %s: %w", s.Kind, err)
	}
	for !s.LoadedSince(asked) {
		if ctx.Err() != nil || time.Since(asked) > reloadWithin {
			return fmt.Errorf("%s has not reloaded; see its error log", s.Kind)
		}
		time.Sleep(20 * time.Millisecond)
	}
	return nil
}
