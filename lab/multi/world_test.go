// Package multi tests spoofwall on several hosts: behind real proxies, and in a
// fleet with a real Redis. The configuration comes out of the manual.
package multi

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"spoofwall/agent/health"
	"spoofwall/agent/record"
	"spoofwall/agent/serve/control"
	"spoofwall/lab"
	"spoofwall/lab/fakedns"
	"spoofwall/lab/rig"
)

func TestMain(m *testing.M) {
	rig.Intercept()
	lab.Main(m)
}

var (
	ip      = netip.MustParseAddr
	crawler = ip("192.0.2.1")
	visitor = ip("192.0.2.2")
)

const crawlerName = "crawl-192-0-2-1.googlebot.com"

// world is a site, with helpers that end the test on an error.
type world struct {
	testing.TB
	site *lab.Site
	dir  string
}

func newWorld(t testing.TB) *world {
	if t, ok := t.(*testing.T); ok {
		t.Parallel()
	}
	lab.Require(t)
	dir := t.TempDir() // Made first, so that it is removed after the processes have ended.
	return &world{t, lab.Start(t), dir}
}

func (w *world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) await(what string, condition func() bool) {
	w.Helper()
	if !rig.Until(condition) {
		w.Fatalf("gave up waiting until %s", what)
	}
}

func (w *world) path(name string) string { return filepath.Join(w.dir, name) }

func (w *world) write(name, text string) string {
	w.Helper()
	w.check(os.WriteFile(w.path(name), []byte(text), 0o600))
	return w.path(name)
}

func (w *world) host() *lab.Host {
	w.Helper()
	host, err := w.site.AddHost()
	w.check(err)
	return host
}

// block returns the one code block of a page of the manual that holds a text.
func (w *world) block(page, holding string) string {
	w.Helper()
	text, err := os.ReadFile("../../docs/" + page)
	w.check(err)
	var found []string
	for _, match := range regexp.MustCompile("(?s)```[a-z]+\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		if strings.Contains(match[1], holding) {
			found = append(found, match[1])
		}
	}
	if len(found) != 1 {
		w.Fatalf("%s has %d blocks with %q, want one", page, len(found), holding)
	}
	return found[0]
}

// serve starts a server, and waits until it listens on its host's port. Its
// output goes to the named file.
func (w *world) serve(host *lab.Host, port uint16, output string, cmd *exec.Cmd) (stop func()) {
	w.Helper()
	file, err := os.OpenFile(w.path(output), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	w.check(err)
	defer file.Close()
	cmd.Stdout, cmd.Stderr = cmp.Or(cmd.Stdout, io.Writer(file)), file
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	w.check(host.Start(cmd))
	stop = func() {
		if cmd.ProcessState == nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // Its workers too.
			_ = cmd.Wait()
		}
	}
	w.Cleanup(func() {
		if stop(); w.Failed() {
			text, _ := os.ReadFile(w.path(output))
			w.Logf("%s:\n%.4000s", output, text)
		}
	})
	w.await(cmd.Path+" listens", func() bool {
		conn, err := host.Dial(w.Context(), lab.TCP, host.IPv4, netip.AddrPortFrom(host.IPv4, port))
		return err == nil && conn.Close() == nil
	})
	return stop
}

// server is a spoofwall with a resolver of its own.
type server struct {
	*rig.Daemon
	w    *world
	name string
	zone *fakedns.Zone
}

func (w *world) install(host *lab.Host, name, config string) *server {
	w.Helper()
	s := &server{w: w, name: name, zone: fakedns.New()}
	s.zone.Canaries()
	s.zone.Host(crawler, crawlerName)
	resolver, err := host.ServeDNS(s.zone)
	w.check(err)
	s.Daemon, err = rig.New(host, w.path(name), "--offline", "--resolver", resolver.String())
	w.check(err)
	w.check(s.Write("spoofwall.yaml", config))
	w.Cleanup(func() {
		if err := s.Stop(syscall.SIGTERM); err != nil || w.Failed() {
			w.Errorf("%s ended with %v:\n%.4000s", name, err, s.Output())
		}
	})
	return s
}

func (s *server) stop() {
	s.w.Helper()
	s.w.check(s.Stop(syscall.SIGTERM))
}

func (s *server) do(args ...string) string {
	s.w.Helper()
	output, err := s.Do(args...)
	s.w.check(err)
	return output
}

func (s *server) status() control.Status {
	s.w.Helper()
	status, err := s.Control().Status(context.Background())
	s.w.check(err)
	return status
}

func (s *server) warns(name string) bool {
	return slices.ContainsFunc(s.status().Warnings, func(w health.Warning) bool { return w.Name == name })
}

// bans returns the bans in force by their subjects.
func (s *server) bans() map[string]record.Record {
	s.w.Helper()
	var text bytes.Buffer
	s.w.check(s.Control().Bans(context.Background(), &text))
	records, err := rig.Decode[record.Record](text.String())
	s.w.check(err)
	bans := map[string]record.Record{}
	for _, r := range records {
		bans[r.Subject()] = r
	}
	return bans
}

// decision waits for the record of an event, and returns it.
func (s *server) decision(addr netip.Addr, event record.Event) (latest record.Record) {
	s.w.Helper()
	s.w.await(s.name+" records "+string(event)+" for "+addr.String(), func() bool {
		records, err := s.Records()
		s.w.check(err)
		i := slices.IndexFunc(records, func(r record.Record) bool { return r.IP == addr && r.Event == event })
		if i >= 0 {
			latest = records[i]
		}
		return i >= 0
	})
	return latest
}

// catch logs a request of an impostor, and waits for its ban.
func (s *server) catch(addr netip.Addr) record.Record {
	s.w.Helper()
	s.w.check(s.Append(rig.Line(addr, rig.Googlebot, time.Now())))
	return s.decision(addr, record.BanEvent)
}

func (s *server) drops(addr netip.Addr) bool {
	s.w.Helper()
	answers, err := s.Host.Answers(lab.TCP, addr, 80)
	s.w.check(err)
	return !answers
}
