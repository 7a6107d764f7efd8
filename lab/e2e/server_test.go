package e2e

import (
	"errors"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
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
	"spoofwall/lab/need"
	"spoofwall/lab/rig"
)

func TestMain(m *testing.M) {
	rig.Intercept()
	// These tests mostly wait, so more can run than there are cores.
	_ = flag.Set("test.parallel", "8")
	lab.Main(m)
}

// server is a site's server with spoofwall installed. Its methods end the test
// when something goes wrong.
type server struct {
	*rig.Server
	t        *testing.T
	site     *lab.Site
	zone     *fakedns.Zone
	resolver netip.AddrPort
}

// install returns a server that is offline, has a resolver that knows the cast,
// and serves nothing yet. It makes the test a parallel one.
func install(t *testing.T) *server {
	t.Helper()
	t.Parallel()
	dir := t.TempDir() // First, so that it is removed after the daemon is killed.
	s := &server{t: t, site: lab.Start(t), zone: castZone()}
	s.Server = rig.Install(t, s.site.Server, dir, s.zone)
	s.resolver = s.Resolver
	s.configure("")
	return s
}

// newServer is install, with something that answers on port 80.
func newServer(t *testing.T) *server {
	t.Helper()
	s := install(t)
	s.must(s.Host.ServeWeb(s.Path("access.log"), 80))
	return s
}

// These are the rig's own, under the names that read well beside the cast's.

func (s *server) must(err error)           { s.t.Helper(); s.Must(err) }
func (s *server) start(args ...string)     { s.t.Helper(); s.MustStart(args...) }
func (s *server) stop()                    { s.t.Helper(); s.MustStop() }
func (s *server) do(args ...string) string { s.t.Helper(); return s.MustDo(args...) }
func (s *server) until(what string, condition func() bool) {
	s.t.Helper()
	rig.Await(s.t, what, condition)
}
func (s *server) status() control.Status                     { s.t.Helper(); return s.Status() }
func (s *server) bans() []record.Record                      { s.t.Helper(); return s.Bans() }
func (s *server) warning(name string) (health.Warning, bool) { s.t.Helper(); return s.Warning(name) }
func (s *server) records() map[netip.Addr][]record.Record    { s.t.Helper(); return s.RecordsByAddr() }

func (s *server) answers(network lab.Network, c client, port uint16) bool {
	s.t.Helper()
	return s.Answers(network, c.addr, port)
}

func (s *server) dropFlag(name string) {
	s.Flags = slices.DeleteFunc(s.Flags, func(flag string) bool { return strings.HasPrefix(flag, name) })
}

func (s *server) useResolvers(resolvers ...netip.AddrPort) {
	s.dropFlag("--resolver")
	for _, resolver := range resolvers {
		s.Flags = append(s.Flags, "--resolver="+resolver.String())
	}
}

// configure writes a configuration that follows the server's log.
func (s *server) configure(more string) {
	s.t.Helper()
	s.must(s.Write("spoofwall.yaml", "logs: [access.log]\n"+more+"\n"))
}

// rule overrides keys of a shipped rule.
func (s *server) rule(operator, keys string) {
	s.t.Helper()
	s.must(s.Write("rules/"+operator+".yaml", "operator: "+operator+"\n"+keys+"\n"))
}

func (s *server) kill() {
	s.t.Helper()
	if err := s.Stop(syscall.SIGKILL); exitCode(err) != -1 {
		s.t.Fatalf("spoofwall had ended by itself: %v", err)
	}
}

// exitCode is -1 after a signal, and -2 if the error is not about an exit.
func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	} else if err != nil {
		return -2
	}
	return 0
}

// refuses runs a command that must end with the code, and say why in one line.
func (s *server) refuses(cmd *exec.Cmd, code int, why ...string) {
	s.t.Helper()
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &output
	s.must(s.Host.Start(cmd))
	defer time.AfterFunc(rig.Patience, func() { _ = cmd.Process.Kill() }).Stop()
	if err := cmd.Wait(); exitCode(err) != code || strings.Count(output.String(), "\n") != 1 {
		s.t.Errorf("%s: want exit code %d and one line, got %v and:\n%s", cmd.Args[len(s.Flags)+1:], code, err, &output)
	}
	s.contains(output.String(), why...)
}

// unprivileged makes a command run as a user who owns the test's files and has
// no capability.
func unprivileged(cmd *exec.Cmd) *exec.Cmd {
	ids := []syscall.SysProcIDMap{{ContainerID: 1000, HostID: 0, Size: 1}}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids}
	return cmd
}

func (s *server) contains(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func (s *server) awaitOutput(text string) {
	s.t.Helper()
	s.until("spoofwall says "+text, func() bool { return strings.Contains(s.Output(), text) })
}

func (s *server) read(name string) string {
	s.t.Helper()
	data, err := os.ReadFile(s.Path(name))
	s.must(err)
	return string(data)
}

func (s *server) nft(script string) string {
	s.t.Helper()
	cmd := exec.Command(need.Program(s.t, "nft"), "-f", "-")
	cmd.Stdin = strings.NewReader(script + "\n")
	output, err := s.Host.Run(cmd)
	s.must(err)
	return output
}

// log appends a line for each client, as if it had just made a request.
func (s *server) log(clients ...client) {
	s.t.Helper()
	s.must(s.Append(lines(time.Now(), clients...)))
}

func lines(at time.Time, clients ...client) string {
	var text strings.Builder
	for _, c := range clients {
		text.WriteString(rig.Line(c.addr, c.agent, at))
	}
	return text.String()
}

// visit makes a real request from each client.
func (s *server) visit(clients ...client) {
	s.t.Helper()
	for _, c := range clients {
		s.must(rig.Visit(s.site, c.addr, c.agent))
	}
}

func onlyBans(records []record.Record) []record.Record {
	return slices.DeleteFunc(slices.Clone(records), func(r record.Record) bool { return r.Event != record.BanEvent })
}

// await waits until the latest record of each client is the event, and returns
// the last client's.
func (s *server) await(event record.Event, clients ...client) record.Record {
	s.t.Helper()
	var addrs []netip.Addr
	for _, c := range clients {
		addrs = append(addrs, c.addr)
	}
	return s.AwaitLatest(event, addrs...)
}

// banCount wants each client to have been banned n times so far.
func (s *server) banCount(n int, clients ...client) {
	s.t.Helper()
	records := s.records()
	for _, c := range clients {
		if len(onlyBans(records[c.addr])) != n {
			s.t.Fatalf("want %d bans of %s, got %+v", n, c.addr, records[c.addr])
		}
	}
}

// dropped waits until the clients have lost port 80.
func (s *server) dropped(clients ...client) {
	s.t.Helper()
	for _, c := range clients {
		s.until(c.addr.String()+" is dropped", func() bool { return !s.answers(lab.TCP, c, 80) })
	}
}

// served wants the clients to have port 80 now.
func (s *server) served(clients ...client) {
	s.t.Helper()
	for _, c := range clients {
		if !s.answers(lab.TCP, c, 80) {
			s.t.Fatalf("%s is dropped; its records are %+v", c.addr, s.records()[c.addr])
		}
	}
}

// released waits until the clients have port 80 again.
func (s *server) released(clients ...client) {
	s.t.Helper()
	for _, c := range clients {
		s.until(c.addr.String()+" is served", func() bool { return s.answers(lab.TCP, c, 80) })
	}
}

// ban logs a request of each impostor, and waits until it is dropped.
func (s *server) ban(impostors ...client) record.Record {
	s.t.Helper()
	s.log(impostors...)
	r := s.await(record.BanEvent, impostors...)
	s.dropped(impostors...)
	return r
}

// digested waits until n lines have been read since the start, and each claim
// in them has had its first lookup.
func (s *server) digested(n int) {
	s.t.Helper()
	s.until(fmt.Sprint(n, " lines are read"), func() bool {
		sources := s.status().Sources
		return len(sources) > 0 && sources[0].Lines >= int64(n)
	})
	s.until("the claims are looked up", func() bool { return s.status().Checking == 0 })
}

// offsetSaved reports whether the state has the log's present end.
func (s *server) offsetSaved() bool {
	return strings.Contains(s.read("state/state"), fmt.Sprintf(`"offset":%d`, len(s.read("access.log"))))
}

// warns waits for a warning, and wants "spoofwall status" to show it with a
// remedy and end with the code. It returns the warning's detail.
func (s *server) warns(name string, code int) string {
	s.t.Helper()
	var w health.Warning
	s.until("status warns: "+name, func() (up bool) { w, up = s.warning(name); return up })
	output, err := s.Do("status")
	if exitCode(err) != code || w.Remedy == "" {
		s.t.Errorf("want a remedy and exit code %d, got %v after:\n%s", code, err, output)
	}
	s.contains(output, name, w.Remedy)
	s.awaitOutput("warning: " + name)
	return w.Detail
}

// recovers waits until a warning is gone and the daemon is healthy.
func (s *server) recovers(name string) {
	s.t.Helper()
	s.until("status no longer warns: "+name, func() bool { _, up := s.warning(name); return !up && s.status().Healthy })
	s.do("status")
}

// scaled is n, or a tenth of it under -short.
func scaled(n int) int {
	if testing.Short() {
		return n / 10
	}
	return n
}
