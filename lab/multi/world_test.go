// Package multi tests spoofwall on several hosts: behind real proxies, and in a
// fleet with a real Redis. The configuration comes out of the manual.
package multi

import (
	"cmp"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"spoofwall/agent/record"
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
	rig.Await(w.TB, what, condition)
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
		stop()
		if w.Failed() {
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
	*rig.Server
	w    *world
	name string
}

func (w *world) install(host *lab.Host, name, config string) *server {
	w.Helper()
	zone := fakedns.New()
	zone.Canaries()
	zone.Host(crawler, crawlerName)
	s := &server{rig.Install(w.TB, host, w.path(name), zone), w, name}
	w.check(s.Write("spoofwall.yaml", config))
	w.Cleanup(s.MustStop)
	return s
}

// bans returns the bans in force by their subjects.
func (s *server) bans() map[string]record.Record {
	s.w.Helper()
	bans := map[string]record.Record{}
	for _, r := range s.Bans() {
		bans[r.Subject()] = r
	}
	return bans
}

// catch logs a request of an impostor, and waits for its ban.
func (s *server) catch(addr netip.Addr) record.Record {
	s.w.Helper()
	s.Must(s.Append(rig.Line(addr, rig.Googlebot, time.Now())))
	return s.AwaitFirst(record.BanEvent, addr)
}

func (s *server) drops(addr netip.Addr) bool {
	s.w.Helper()
	return !s.Answers(lab.TCP, addr, 80)
}
