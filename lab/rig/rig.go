// Package rig runs the real spoofwall on a lab host, as a process of its own.
//
// A program that uses it calls Intercept first. Its own binary then doubles as
// spoofwall, so nothing has to be built, and the race detector covers the daemon.
package rig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"spoofwall/agent/cli"
	"spoofwall/agent/record"
	"spoofwall/agent/serve/control"
	"spoofwall/lab"
)

// The User-Agents of the lab's cast.
const (
	Googlebot = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
	YandexBot = "Mozilla/5.0 (compatible; YandexBot/3.0; +http://yandex.com/bots)"
	Browser   = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"
)

// Patience is how long Until waits. It is generous, for loaded machines.
const Patience = 30 * time.Second

// Intercept becomes spoofwall if this process was started as it.
func Intercept() {
	if os.Args[0] == "spoofwall" {
		os.Exit(cli.Main())
	}
}

// Daemon is one installation of spoofwall: its files, and its process if any.
type Daemon struct {
	Host *lab.Host
	// Dir holds spoofwall.yaml, rules/, access.log, state/ and output.
	Dir string
	// Binary is a built spoofwall to run in place of this program.
	Binary string
	// Flags go to every command.
	Flags []string
	// Env is added to every command's environment.
	Env []string

	cmd    *exec.Cmd
	exited chan error
}

// New installs spoofwall in dir, with an empty configuration and access log.
// The flags should name a resolver, and have --offline unless lists are served.
func New(host *lab.Host, dir string, flags ...string) (*Daemon, error) {
	d := &Daemon{Host: host, Dir: dir}
	d.Flags = append([]string{"--config", d.Path("spoofwall.yaml"), "--state-dir", d.Path("state")}, flags...)
	return d, errors.Join(d.Write("spoofwall.yaml", ""), d.Write("access.log", ""))
}

// Path is the path of a file of the installation.
func (d *Daemon) Path(name string) string { return filepath.Join(d.Dir, name) }

// Write replaces a file of the installation, such as "rules/google.yaml".
func (d *Daemon) Write(name, text string) error {
	if err := os.MkdirAll(filepath.Dir(d.Path(name)), 0o755); err != nil {
		return err
	}
	return os.WriteFile(d.Path(name), []byte(text), 0o644)
}

// Line is a request as nginx logs it.
func Line(addr netip.Addr, userAgent string, at time.Time) string {
	return fmt.Sprintf("%s - - [%s] \"GET / HTTP/1.1\" 200 512 \"-\" \"%s\"\n", addr, at.Format("02/Jan/2006:15:04:05 -0700"), userAgent)
}

// Append adds text to the access log.
func (d *Daemon) Append(text string) error {
	f, err := os.OpenFile(d.Path("access.log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}

// Command returns a spoofwall command line with the installation's flags.
func (d *Daemon) Command(args ...string) *exec.Cmd {
	path := d.Binary
	if path == "" {
		path = "/proc/self/exe"
	}
	return &exec.Cmd{Path: path, Args: slices.Concat([]string{"spoofwall"}, d.Flags, args),
		Env: slices.Concat(os.Environ(), []string{"GORACE=halt_on_error=1 atexit_sleep_ms=0"}, d.Env)}
}

// Do runs a command on the host, and returns what it printed on standard output.
// Its error wraps an *exec.ExitError, and has what it printed on standard error.
func (d *Daemon) Do(args ...string) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd := d.Command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := d.Host.Do(cmd.Run); err != nil {
		return stdout.String(), fmt.Errorf("spoofwall %s: %w: %s", strings.Join(args, " "), err, stderr.String())
	}
	return stdout.String(), nil
}

// Launch starts "spoofwall run" with more arguments, and does not wait for it.
func (d *Daemon) Launch(args ...string) error {
	output, err := os.Create(d.Path("output"))
	if err != nil {
		return err
	}
	defer output.Close()
	cmd, exited := d.Command(append([]string{"run"}, args...)...), make(chan error, 1)
	cmd.Stdout, cmd.Stderr = output, output
	if err := d.Host.Start(cmd); err != nil {
		return err
	}
	d.cmd, d.exited = cmd, exited
	go func() {
		exited <- cmd.Wait()
		close(exited)
	}()
	return nil
}

// Start is Launch, and waits until the daemon is ready.
func (d *Daemon) Start(args ...string) error {
	if err := d.Launch(args...); err != nil {
		return err
	}
	ready := func() bool { return strings.Contains(d.Output(), " ready ") }
	Until(func() bool { return len(d.exited) > 0 || ready() })
	if !ready() {
		return fmt.Errorf("spoofwall did not become ready:\n%s", d.Output())
	}
	return nil
}

// Process is the running daemon.
func (d *Daemon) Process() *os.Process { return d.cmd.Process }

// Stop sends a signal, and returns how the daemon ended.
func (d *Daemon) Stop(signal syscall.Signal) error {
	if d.cmd == nil {
		return nil
	}
	_ = d.cmd.Process.Signal(signal) // If it has ended already, the channel says how.
	select {
	case err := <-d.exited:
		return err
	case <-time.After(Patience):
		return fmt.Errorf("spoofwall did not stop:\n%s", d.Output())
	}
}

// Output is what the daemon has logged since it was last started.
func (d *Daemon) Output() string {
	text, _ := os.ReadFile(d.Path("output"))
	return string(text)
}

// Control is a client of the daemon's socket.
func (d *Daemon) Control() control.Client { return control.Client{Path: d.Path("state/control.sock")} }

// Records returns the whole lines of the ban log.
func (d *Daemon) Records() ([]record.Record, error) {
	text, err := os.ReadFile(d.Path("state/bans.jsonl"))
	if err != nil {
		return nil, err
	}
	return Decode[record.Record](string(text[:bytes.LastIndexByte(text, '\n')+1]))
}

// Decode reads JSON Lines.
func Decode[T any](text string) ([]T, error) {
	var values []T
	for line := range strings.Lines(text) {
		var value T
		if err := json.Unmarshal([]byte(line), &value); err != nil {
			return values, fmt.Errorf("%w in %q", err, line)
		}
		values = append(values, value)
	}
	return values, nil
}

// Until waits for a condition, and reports whether it came.
func Until(condition func() bool) bool {
	for deadline, pause := time.Now().Add(Patience), time.Millisecond; !condition(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
