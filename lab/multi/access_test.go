package multi

import (
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/gomodule/redigo/redis"

	"spoofwall/lab"
	"spoofwall/lab/need"
)

// checkup is what "spoofwall check" says.
func (s *server) checkup() (text string, passed bool) {
	output, err := s.Do("check")
	return output, err == nil
}

// asUser installs a member that logs in as the manual's user, and returns that user's rules.
func (c *cluster) asUser(name string) (*server, []string) {
	c.Helper()
	rules := strings.Fields(c.manual("user spoofwall"))[2:]
	c.do("ACL", redis.Args{"SETUSER", "spoofwall"}.AddFlat(rules)...)
	config := strings.NewReplacer("rediss://", "rediss://spoofwall@",
		c.path("redis-password"), c.write("user-password", "another-long-random-password")).Replace(c.config(name))
	return c.prepare(name, config), rules
}

func TestTheManualsUserCanDoAllAndCheckMissesNoRefusal(t *testing.T) {
	c := newCluster(t)
	a, rules := c.asUser("a")
	a.MustStart()
	b, n := c.join("b"), impostors(2)
	a.catch(n[0])
	b.catch(n[1])
	c.agree([]*server{a, b}, n)
	c.connected(a)
	c.beats("a", 2)
	if text, passed := a.checkup(); !passed {
		t.Errorf("check fails with the manual's user: %s", text)
	}
	if denied := c.do("ACL", "LOG").([]any); len(denied) > 0 {
		t.Errorf("Redis denied %s", denied)
	}
	a.MustStop()

	for i, rule := range rules {
		want := "NOPERM"
		if command, ok := strings.CutPrefix(rule, "+"); ok {
			command, _, _ = strings.Cut(command, "|")
			want = "refuses " + strings.ToUpper(command) + ": NOPERM"
		} else if rule[0] != '~' {
			continue
		}
		c.do("ACL", redis.Args{"SETUSER", "spoofwall", "reset"}.AddFlat(slices.Delete(slices.Clone(rules), i, i+1))...)
		if text, passed := a.checkup(); passed || !strings.Contains(text, want) {
			t.Errorf("without %s, check passes (%t) and says %q", rule, passed, text)
		}
	}
}

func TestCheckChangesNothingInRedis(t *testing.T) {
	c := newCluster(t, "--enable-debug-command", "yes")
	a := c.prepare("a", c.config("a"))
	check := func() {
		t.Helper()
		before := c.do("DEBUG", "DIGEST")
		if text, passed := a.checkup(); !passed || c.do("DEBUG", "DIGEST") != before {
			t.Errorf("check failed or changed something: %s", text)
		}
	}
	check()
	a.MustStart()
	a.catch(ip("203.0.113.1"))
	c.await("the ban is published", func() bool { return c.length() == 1 })
	a.MustStop()
	c.do("SET", stream+":name:a", "a running member's token")
	check()
}

// Members of the first release use these keys, and must find the others' marks there.
func TestTheKeysHaveNoTagOutsideACluster(t *testing.T) {
	c := newCluster(t)
	c.join("a")
	keys, err := redis.Strings(c.do("KEYS", "*"), nil)
	c.check(err)
	slices.Sort(keys)
	if want := []string{"spoofwall", "spoofwall:max_ban", "spoofwall:name:a"}; !slices.Equal(keys, want) {
		t.Errorf("the keys are %q", keys)
	}
}

// node is a Redis with no TLS or password, on a host of its own.
type node struct {
	*world
	home *lab.Host
}

func (w *world) node(name, config string, args ...string) node {
	w.Helper()
	n := node{world: w, home: w.host()}
	config = fmt.Sprintf("port 6379\nprotected-mode no\ndir %s\n%s\n", w.dir, config)
	w.serve(n.home, 6379, name+".out", exec.Command(need.Program(w, "redis-server"), append([]string{w.write(name+".conf", config)}, args...)...))
	return n
}

func (n node) do(command string, args ...any) any {
	n.Helper()
	conn, err := n.home.Dial(n.Context(), lab.TCP, n.home.IPv4, netip.AddrPortFrom(n.home.IPv4, 6379))
	n.check(err)
	client := redis.NewConn(conn, 0, 0)
	defer client.Close()
	reply, err := client.Do(command, args...)
	n.check(err)
	return reply
}

func (n node) says(text, command string, args ...any) {
	n.Helper()
	n.await("Redis says "+text, func() bool { return strings.Contains(fmt.Sprintf("%s", n.do(command, args...)), text) })
}

func (n node) member(name string) *server {
	return (&cluster{world: n.world}).prepare(name, fmt.Sprintf("fleet: {redis: 'redis://%s:6379', name: %s}\n", n.home.IPv4, name))
}

func TestARedisClusterAndItsFailover(t *testing.T) {
	c := &cluster{world: newWorld(t)}
	start := func(name string) node {
		return c.node(name, "save \"\"\ncluster-enabled yes\nrepl-diskless-sync-delay 0\ncluster-config-file "+name+".nodes")
	}
	holder, other, replica := start("holder"), start("other"), start("replica")
	// The holder has the stream's slot and no other, so a key in any other slot is refused.
	slot := holder.do("CLUSTER", "KEYSLOT", stream).(int64)
	holder.do("CLUSTER", "ADDSLOTS", slot)
	other.do("CLUSTER", "ADDSLOTSRANGE", 0, slot-1, slot+1, 16383)
	// Left to settle equal epochs among themselves, the nodes may undo the takeover.
	for i, n := range []node{holder, other, replica} {
		n.do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
	}
	for _, n := range []node{other, replica} {
		n.do("CLUSTER", "MEET", holder.home.IPv4.String(), 6379)
	}
	for _, n := range []node{holder, other, replica} {
		n.says("cluster_state:ok", "CLUSTER", "INFO")
	}
	replica.do("CLUSTER", "REPLICATE", holder.do("CLUSTER", "MYID"))

	a, b, n := holder.member("a"), other.member("b"), impostors(3)
	both := []*server{a, b}
	for i, s := range both {
		if text, passed := s.checkup(); !passed {
			t.Errorf("check fails on %s: %s", s.name, text)
		}
		s.MustStart()
		s.catch(n[i])
	}
	c.agree(both, n[:2])
	if keys := holder.do("CLUSTER", "COUNTKEYSINSLOT", slot); keys != int64(4) {
		t.Errorf("the slot has %d keys, want the stream, max_ban and two names", keys)
	}

	replica.says("master_link_status:up", "INFO", "replication")
	replica.do("CLUSTER", "FAILOVER", "TAKEOVER")
	holder.says("role:slave", "INFO", "replication")
	b.catch(n[2])
	a.MustDo("unban", n[0].String())
	c.agree(both, n[1:], n[0])
}

func TestASentinelAndAReplicaAreRefused(t *testing.T) {
	c := &cluster{world: newWorld(t)}
	if text, passed := c.node("sentinel", "", "--sentinel").member("a").checkup(); passed || !strings.Contains(text, "Sentinel") {
		t.Errorf("of a Sentinel, check says %q", text)
	}
	primary, demoted := c.node("primary", `save ""`), c.node("demoted", `save ""`)
	b := demoted.member("b")
	b.MustStart()
	c.connected(b)
	demoted.do("REPLICAOF", primary.home.IPv4.String(), 6379)
	c.await("it warns", func() bool { return b.Warns(unreachable) })
	if text, passed := b.checkup(); passed || !strings.Contains(text, "READONLY") {
		t.Errorf("of a replica, check says %q", text)
	}
	demoted.do("REPLICAOF", "NO", "ONE")
	c.connected(b)
}
