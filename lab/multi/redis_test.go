package multi

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gomodule/redigo/redis"

	"spoofwall/lab"
	"spoofwall/lab/need"
)

const (
	password    = "a-long-random-password"
	stream      = "spoofwall"
	unreachable = "fleet unreachable"
)

// cluster is a Redis on its own host, set up as the manual says.
type cluster struct {
	*world
	home      *lab.Host
	roots     *x509.CertPool
	stopRedis func()
}

func newCluster(t testing.TB, redisArgs ...string) *cluster {
	c := &cluster{world: newWorld(t), roots: x509.NewCertPool()}
	c.home = c.site.Server
	cert, key := c.certificate()
	c.write("server.crt", cert)
	c.write("server.key", key)
	c.write("redis-ca.crt", cert)
	c.write("redis-password", password+"\n")
	c.startRedis(redisArgs...)

	c.roots.AppendCertsFromPEM([]byte(cert))
	return c
}

// do runs one command as an admin would.
func (c *cluster) do(command string, args ...any) any {
	c.Helper()
	conn, err := c.home.Dial(c.Context(), lab.TCP, c.home.IPv4, netip.AddrPortFrom(c.home.IPv4, 6379))
	c.check(err)
	client := redis.NewConn(tls.Client(conn, &tls.Config{RootCAs: c.roots, ServerName: c.home.IPv4.String()}), time.Minute, time.Minute)
	defer client.Close()
	c.check(client.Send("AUTH", password))
	reply, err := client.Do(command, args...)
	c.check(err)
	return reply
}

func (c *cluster) certificate() (certPEM, keyPEM string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	c.check(err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{c.home.IPv4.AsSlice()}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	c.check(err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	c.check(err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}))
}

func (c *cluster) manual(holding string) string {
	return strings.NewReplacer("10.0.0.9", c.home.IPv4.String(), "/etc/redis", c.dir, "/etc/spoofwall", c.dir).Replace(c.block("fleet.md", holding))
}

// startRedis starts it empty, unless the test has saved a snapshot.
func (c *cluster) startRedis(args ...string) {
	args = append([]string{c.write("redis.conf", c.manual("redis.conf")), "--dir", c.dir, "--save", ""}, args...)
	c.stopRedis = c.serve(c.home, 6379, "redis.out", exec.Command(need.Program(c, "redis-server"), args...))
}

// config is the manual's with a name, since all test hosts have one host name.
// More lines belong to fleet if they are indented.
func (c *cluster) config(name string, more ...string) string {
	return c.manual("rediss://") + "  name: " + name + "\n" + strings.Join(more, "\n") + "\n"
}

// prepare installs a member on a new host, with a web port.
func (c *cluster) prepare(name, config string) *server {
	s := c.install(c.host(), name, config+"logs: [access.log]\n")
	c.check(s.Host.Echo(lab.TCP, 80))
	return s
}

func (c *cluster) join(name string, more ...string) *server {
	c.Helper()
	s := c.prepare(name, c.config(name, more...))
	c.check(s.Start())
	c.connected(s)
	return s
}

func (c *cluster) connected(servers ...*server) {
	c.Helper()
	for _, s := range servers {
		c.await(s.name+" is connected", func() bool { return s.Status().Fleet.Connected })
	}
}

// cut makes a member's packets to and from Redis vanish.
func (c *cluster) cut(s *server) (heal func()) {
	nft := func(script string) {
		_, err := s.Host.Run(exec.Command(need.Program(c, "nft"), script))
		c.check(err)
	}
	nft(`table inet cut {
		chain in { type filter hook input priority 0; tcp sport 6379 drop; }
		chain out { type filter hook output priority 0; tcp dport 6379 drop; }
	}`)
	return func() { nft("delete table inet cut") }
}

// agree waits until the servers ban exactly these addresses, and sends packets
// to see that they drop those and none of the free ones.
func (c *cluster) agree(servers []*server, banned []netip.Addr, free ...netip.Addr) {
	c.Helper()
	var want []string
	for _, addr := range banned {
		want = append(want, addr.String())
	}
	slices.Sort(want)
	for _, s := range servers {
		c.await(fmt.Sprintf("%s bans exactly %v", s.name, want), func() bool { return slices.Equal(slices.Sorted(maps.Keys(s.bans())), want) })
		for _, addr := range slices.Concat(banned, free, []netip.Addr{visitor}) {
			if drops := s.drops(addr); drops != slices.Contains(banned, addr) {
				c.Fatalf("%s drops %s: %t", s.name, addr, drops)
			}
		}
	}
}

// send adds a message as another member would.
func (c *cluster) send(origin, record string) {
	c.Helper()
	c.do("XADD", stream, "*", "origin", origin, "record", record)
}

func (c *cluster) length() int64 {
	c.Helper()
	return c.do("XLEN", stream).(int64)
}

// beats waits until a member has renewed its mark in Redis n times.
func (c *cluster) beats(name string, n int) {
	c.Helper()
	for range n {
		c.await(name+" beats", func() bool { return c.do("DEL", stream+":name:"+name) == int64(1) })
	}
}

// message is a record that starts and ends at offsets from now. More fields override its own.
func message(event, addr string, from, until time.Duration, more ...string) string {
	now := time.Now()
	return fmt.Sprintf(`{"time":%q,"event":%q,"ip":%q,"reason":"no-ptr","until":%q%s}`,
		now.Add(from).Format(time.RFC3339Nano), event, addr, now.Add(until).Format(time.RFC3339Nano), strings.Join(append([]string{""}, more...), ","))
}

// impostors returns n addresses that have no reverse name.
func impostors(n int) (addrs []netip.Addr) {
	for addr := ip("198.18.0.1"); len(addrs) < n; addr = addr.Next() {
		addrs = append(addrs, addr)
	}
	return addrs
}
