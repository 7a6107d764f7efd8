package multi

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"spoofwall/agent/serve/control"
	"spoofwall/lab/need"
	"spoofwall/lab/rig"
)

type addrs = []netip.Addr

func TestABanAndAnUnbanReachEveryServer(t *testing.T) {
	c := newCluster(t)
	a, b, d := c.join("a"), c.join("b"), c.join("d")
	all, x, y, z := []*server{a, b, d}, ip("203.0.113.1"), ip("2001:db8:1::1"), ip("203.0.113.2")
	made := a.catch(x)
	b.catch(y)
	d.catch(z)
	c.agree(all, addrs{x, y, z})
	if got := d.bans()[x.String()]; got.Origin != "a" || got.UserAgent != rig.Googlebot || got.Evidence.Resolver != made.Evidence.Resolver || !got.Until.Equal(made.Until) {
		t.Errorf("the ban arrived as %+v, and was made as %+v", got, made)
	}
	d.MustDo("unban", x.String())
	c.agree(all, addrs{y, z}, x)

	all = append(all, c.join("new"))
	c.agree(all, addrs{y, z}, x)

	// A server that lost its state gets back even the bans that it made.
	b.MustStop()
	c.check(os.RemoveAll(b.Path("state")))
	c.check(b.Start())
	c.agree(all, addrs{y, z}, x)

	d.MustStop()
	c.check(d.Start())
	c.connected(all...)
	c.beats("d", 3)
	if n := c.length(); n != 4 {
		t.Errorf("the stream has %d entries for three bans and an unban", n)
	}
	for _, s := range all {
		if status := s.Status(); len(status.Warnings) > 0 {
			t.Errorf("%s warns: %+v", s.name, status.Warnings)
		}
	}
}

func TestServersAgreeAfterRedisRestartsEmpty(t *testing.T) {
	c := newCluster(t)
	a, b, d := c.join("a"), c.join("b"), c.join("d")
	all, n := []*server{a, b, d}, impostors(4)
	a.catch(n[0])
	a.catch(n[1])
	c.agree(all, n[:2])

	c.stopRedis()
	b.catch(n[2])
	d.catch(n[3])
	d.MustDo("unban", n[0].String())
	c.agree([]*server{b}, n[:3])
	for _, s := range all {
		c.await(s.name+" warns", func() bool { return s.Warns(unreachable) && strings.Contains(s.Output(), unreachable) })
	}
	c.startRedis()
	c.agree(append(all, c.join("new")), n[1:], n[0])
	for _, s := range all {
		c.await(s.name+" stops warning", func() bool { return strings.Contains(s.Output(), "no longer a problem: "+unreachable) })
		if count := strings.Count(s.Output(), "warning: "+unreachable); count != 1 {
			t.Errorf("%s warned %d times of one outage", s.name, count)
		}
	}
}

func TestALostStreamIsFilledAgain(t *testing.T) {
	c := newCluster(t)
	a, n := c.join("a"), impostors(2)
	a.catch(n[0])
	c.await("the ban is published", func() bool { return c.length() == 1 })
	c.do("SAVE")
	a.catch(n[1])
	c.await("the ban is published", func() bool { return c.length() == 2 })
	for _, command := range [][]any{{"FLUSHALL"}, {"DEL", stream}} {
		c.do(command[0].(string), command[1:]...)
		c.await(fmt.Sprint("the bans are back after ", command), func() bool { return c.length() == 2 })
	}
	if strings.Contains(a.Output(), unreachable) {
		t.Error("it warned while Redis was up")
	}
	c.stopRedis()
	c.startRedis() // From the snapshot, which has one ban.
	c.agree([]*server{c.join("new")}, n)
}

func TestServersAgreeAfterAPartition(t *testing.T) {
	c := newCluster(t)
	a, b, restarted, stopped := c.join("a"), c.join("b"), c.join("restarted"), c.join("stopped")
	all, n := []*server{a, b, restarted, stopped}, impostors(9)
	for i, s := range []*server{a, b, a, a, stopped} {
		s.catch(n[i])
	}
	c.agree(all, n[:5])

	healB, healRestarted := c.cut(b), c.cut(restarted)
	stopped.MustStop()
	stopped.MustDo("unban", n[3].String())
	a.MustDo("unban", n[1].String(), n[4].String())
	b.MustDo("unban", n[0].String())
	restarted.MustDo("unban", n[2].String())
	a.catch(n[5])
	b.catch(n[6])
	restarted.catch(n[7])
	a.catch(n[8])
	b.catch(n[8])
	_ = restarted.Stop(syscall.SIGKILL) // Its error is the signal.
	c.check(restarted.Start())
	c.await("those cut off warn", func() bool { return b.Warns(unreachable) && restarted.Warns(unreachable) })
	c.agree([]*server{b}, addrs{n[1], n[2], n[3], n[4], n[6], n[8]}, n[0], n[5])

	healB()
	healRestarted()
	c.check(stopped.Start())
	c.agree(all, n[5:], n[:5]...)
	for _, s := range all {
		if got, want := s.bans()[n[8].String()].Until, b.bans()[n[8].String()].Until; !got.Equal(want) {
			t.Errorf("the ban made on both sides ends at %s on %s, and at %s on b", got, s.name, want)
		}
	}
}

func TestManyBansAreCaughtUpWith(t *testing.T) {
	c := newCluster(t)
	a, n := c.join("a", "nftables: false"), impostors(1200)
	c.stopRedis()
	var log strings.Builder
	for _, addr := range n {
		log.WriteString(rig.Line(addr, rig.Googlebot, time.Now()))
	}
	c.check(a.Append(log.String()))
	c.await("all are banned", func() bool { return a.Status().Bans == len(n) })
	a.MustStop()
	c.startRedis()
	c.check(a.Start())
	b := c.join("b")
	c.await("all arrive", func() bool { return b.Status().Bans == len(n) })
	a.MustDo("unban", "--all")
	c.agree([]*server{b}, nil, n[0], n[len(n)-1])
}

func TestOneServerReadsAndAnotherEnforces(t *testing.T) {
	c := newCluster(t)
	reader, enforcer := c.join("reader", c.manual("nftables: false")), c.join("enforcer", c.manual("read_logs: false"))
	n := impostors(2)
	c.check(enforcer.Append(rig.Line(n[1], rig.Googlebot, time.Now())))
	reader.catch(n[0])
	c.agree([]*server{enforcer}, n[:1], n[1])
	tables, err := reader.Host.Run(exec.Command(need.Program(t, "nft"), "list", "tables"))
	c.check(err)
	if tables != "" || reader.drops(n[0]) {
		t.Errorf("the reader changed its kernel: %s", tables)
	}
	if status := enforcer.Status(); len(status.Sources) > 0 || len(status.Warnings) > 0 {
		t.Errorf("the enforcer's status: %+v", status)
	}
	enforcer.MustDo("unban", n[0].String())
	c.await("the reader lifts it", func() bool { return len(reader.bans()) == 0 })
}

func TestTheStreamIsTrimmedToTheLongestMaxBan(t *testing.T) {
	c := newCluster(t)
	add := func(age time.Duration, addr string) {
		c.do("XADD", stream, time.Now().Add(-age).UnixMilli(), "origin", "old", "record", message("ban", addr, -age, time.Hour))
	}
	add(49*time.Hour, "203.0.113.1")
	add(47*time.Hour, "203.0.113.2")
	c.join("a")
	c.join("hasty", "  max_ban: 1s")
	c.beats("hasty", 2)
	if n := c.length(); n != 1 {
		t.Errorf("the stream has %d entries, want the younger one", n)
	}
	c.agree([]*server{c.join("new")}, addrs{ip("203.0.113.2")})
}

func TestTwoServersWithOneName(t *testing.T) {
	c := newCluster(t)
	a, b := c.join("web"), c.prepare("twin", c.config("web"))
	c.check(b.Start())
	both, n := []*server{a, b}, impostors(2)
	a.catch(n[0])
	b.catch(n[1])
	c.agree(both, n)
	for _, s := range both {
		c.await(s.name+" warns", func() bool { return s.Warns("fleet name taken") })
	}
	c.beats("web", 4)
	for _, s := range both {
		if strings.Contains(s.Output(), unreachable) || strings.Contains(s.Output(), "no longer") || c.length() != 2 {
			t.Errorf("the link of %s is unsteady; the stream has %d entries", s.name, c.length())
		}
	}
}

func TestPasswordsAndCertificates(t *testing.T) {
	c := newCluster(t)
	const wrong = "a-wrong-password"
	otherCert, _ := c.certificate()
	swap := func(name, old, with string) *server {
		return c.prepare(name, strings.Replace(c.config(name), old, with, 1))
	}
	credential := swap("credential", "password_file", "#")
	credential.Env = []string{"CREDENTIALS_DIRECTORY=" + c.dir}
	failing := map[*server]string{
		swap("wrong", c.path("redis-password"), c.write("wrong-password", wrong)): "WRONGPASS",
		swap("none", "password_file", "#"):                                        "NOAUTH",
		swap("stranger", c.path("redis-ca.crt"), c.write("other.crt", otherCert)): "certificate",
		swap("system", "ca_file", "#"):                                            "certificate",
	}
	for s := range failing {
		c.check(s.Start())
	}
	c.check(credential.Start())
	c.connected(credential)
	credential.keeps(password)
	for s, cause := range failing {
		c.await(s.name+" names the cause", func() bool { return strings.Contains(s.Output(), cause) && s.Warns(unreachable) })
		s.keeps(password, wrong)
	}

	missing := swap("missing", "redis-password", "no-such-file")
	if _, err := missing.Do("run"); err == nil || !strings.Contains(err.Error(), "no-such-file") {
		t.Errorf("with no password file, run gives %v", err)
	}
}

// Redis quotes the arguments of a command that it does not know.
func TestAnErrorThatQuotesThePassword(t *testing.T) {
	c := newCluster(t, "--rename-command", "HELLO", "", "--rename-command", "AUTH", "")
	s := c.prepare("a", c.config("a"))
	c.check(s.Start())
	c.await("it warns", func() bool { return strings.Contains(s.Output(), unreachable) })
	s.keeps(password)
}

// keeps checks that nothing the server says holds a secret.
func (s *server) keeps(secrets ...string) {
	s.w.Helper()
	said := s.Output()
	for _, args := range [][]string{{"status"}, {"status", "--json"}, {"check"}} {
		output, err := s.Do(args...)
		said += fmt.Sprint(output, err)
	}
	for _, secret := range secrets {
		if strings.Contains(said, secret) {
			s.w.Errorf("%s gives the password away:\n%s", s.name, said)
		}
	}
}

func (s *server) link() control.Fleet { return *s.Status().Fleet }
