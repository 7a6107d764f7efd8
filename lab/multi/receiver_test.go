package multi

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"spoofwall/agent/record"
	"spoofwall/lab/rig"
)

func TestAReceiverKeepsItsOwnGuardsAndLimit(t *testing.T) {
	c := newCluster(t)
	n := impostors(3)
	allowed, misjudged, long := n[0], n[1], n[2]
	a, b := c.join("a"), c.join("b", "  max_ban: 5m", "allow: ["+allowed.String()+`, "2001:db8:5::9"]`)
	b.Zone.Host(misjudged, "crawl.googlebot.com")
	c.check(b.Append(rig.Line(crawler, rig.Googlebot, time.Now())))
	b.AwaitFirst("allow", crawler)

	for _, addr := range n {
		a.catch(addr)
	}
	if r := b.AwaitFirst(record.UnbanEvent, misjudged); r.Origin != "a" {
		t.Errorf("the recheck is recorded as %+v", r)
	}
	c.agree([]*server{b}, addrs{long}, allowed, misjudged)
	c.agree([]*server{a}, n)
	if r := b.bans()[long.String()]; r.Until.Sub(r.Time) != 5*time.Minute {
		t.Errorf("the ban lasts %s", r.Until.Sub(r.Time))
	}

	// The real addresses are only text.
	guarded := []string{crawler.String(), "66.249.66.1", "173.245.48.1", "10.0.0.1", "127.0.0.1", "::", b.Host.IPv4.String()}
	for _, addr := range guarded {
		c.send("rogue", message("ban", addr, 0, time.Hour, `"reason":"manual"`))
	}
	c.send("rogue", message("ban", "2001:db8:5::1", 0, time.Hour, `"prefix":"2001:db8:5::/64"`))
	c.await("the guards refuse them all", func() bool { return b.link().Refused == int64(1+len(guarded)+1) })

	// Reading the stream again brings back nothing that was cleared.
	b.MustStop()
	c.check(b.Start())
	c.connected(b)
	c.agree([]*server{b}, addrs{long}, allowed, misjudged, crawler)
}

func TestTheLatestWordWinsInAnyOrder(t *testing.T) {
	c := newCluster(t)
	s := c.join("a")
	const manual = `"reason":"manual"`
	n := impostors(9)
	for i := range 2 {
		shortened, lifted, again := n[3*i].String(), n[3*i+1].String(), n[3*i+2].String()
		messages := []string{
			message("ban", shortened, -9*time.Second, 24*time.Hour), message("ban", shortened, -5*time.Second, time.Hour, manual),
			message("ban", lifted, -9*time.Second, time.Hour), message("unban", lifted, -5*time.Second, 0, manual),
			message("unban", again, -9*time.Second, 0, manual), message("ban", again, -5*time.Second, time.Hour),
		}
		if i == 1 {
			slices.Reverse(messages)
		}
		for _, m := range slices.Repeat(messages, 2) {
			c.send("b", m)
		}
	}
	own, others, ahead := n[6], n[7], n[8]
	s.MustDo("ban", own.String(), "--for", "30d")
	c.send("b", message("ban", own.String(), time.Second, time.Minute))
	c.send("b", message("unban", own.String(), 2*time.Second, 0, `"reason":"allow-list"`))
	c.send("b", message("ban", others.String(), 0, time.Hour))
	c.send("d", message("unban", others.String(), time.Second, 0, `"reason":"allow-list"`))
	c.send("b", message("ban", ahead.String(), 4*time.Minute, time.Hour))
	c.agree([]*server{s}, addrs{n[0], n[2], n[3], n[5], own, others, ahead}, n[1], n[4])
	bans := s.bans()
	if first, second := bans[n[0].String()], bans[n[3].String()]; first.Reason != record.Manual || second.Reason != record.Manual {
		t.Errorf("the later ban lost: %+v, %+v", first, second)
	}
	if r := bans[own.String()]; r.Origin != "" {
		t.Errorf("the server's own ban was replaced by %+v", r)
	}

	// A clock that is ahead neither blocks an unban nor hides a later ban from the others.
	s.MustDo("unban", ahead.String())
	c.stopRedis()
	s.catch(ip("203.0.113.1"))
	c.startRedis()
	b := c.join("b")
	c.await("the unban is published again", func() bool { return b.link().Received >= 3 })
	c.send("d", message("ban", ahead.String(), 3*time.Minute, time.Hour))
	c.send("d", message("ban", "203.0.113.2", 0, time.Hour))
	c.agree([]*server{b}, addrs{own, ip("203.0.113.1"), ip("203.0.113.2")}, ahead)
}

func TestMalformedMessagesAreCountedAndSkipped(t *testing.T) {
	c := newCluster(t)
	s := c.join("a")
	ban := func(more ...string) string { return message("ban", "203.0.113.1", 0, time.Hour, more...) }
	malformed := []string{
		"", "\x1b[2J\x00", "null", "[]", strings.Repeat("[", 20_000), ban() + "\n" + ban(),
		ban(`"prefix":"0.0.0.0/0"`), ban(`"prefix":"203.0.113.0/24"`), ban(`"ip":"::"`, `"prefix":"::/0"`),
		ban(`"ip":"2001:db8::1"`, `"prefix":"2001:db8::/32"`), ban(`"ip":"2001:db8::1"`, `"prefix":"2001:db8:7::/64"`),
		ban(`"ip":"64:ff9b::1"`, `"prefix":"64:ff9b::/64"`), ban(`"ip":"::ffff:192.0.2.1"`), ban(`"ip":"2001:db8::1%x\n"`), ban(`"ip":"all; }"`),
		ban(`"event":"allow"`), ban(`"decision":"nuke"`), ban(`"strike":-1`), ban(`"strike":9223372036854775807`),
		message("ban", "203.0.113.1", time.Hour, 2*time.Hour), message("unban", "203.0.113.1", 1000*time.Hour, 0), message("ban", "203.0.113.1", 0, -time.Hour),
		ban(`"time":"9999-01-01T00:00:00Z"`, `"until":"9999-02-01T00:00:00Z"`),
		ban(`"evidence":{"checked":"2020-01-01T00:00:00+24:00"}`),
		ban(`"user_agent":"` + strings.Repeat("x", 5<<20) + `"`),
		ban(`"user_agent":"` + strings.Repeat("\x7f", 30_000) + `"`),
		ban(`"evidence":{"lists":[` + strings.Repeat("{},", 10_000) + `{}]}`),
	}
	for _, m := range malformed {
		c.send("rogue", m)
	}
	c.send("", ban())
	c.send(strings.Repeat("x", 65), ban())
	c.do("XADD", stream, "*", "other", "field")

	// These are odd but sound.
	const text = `"\u001b[2J\u009b\u202e\n00000000 ban 0.0.0.0/0 1 9999999999999 1 0 {}\n"`
	c.send("\x1b[31m\n\xff", message("ban", "203.0.113.2", 0, time.Hour, `"detail":`+text, `"robot":`+text, `"reason":`+text, `"origin":""`))
	c.send("rogue", ban(`"ip":"203.0.113.3"`, `"until":"9999-01-01T00:00:00Z"`, `"strike":999`, `"later":"field"`))
	want := addrs{ip("203.0.113.2"), ip("203.0.113.3")}
	c.agree([]*server{s}, want, ip("203.0.113.1"))
	c.await("all are counted", func() bool { return s.link().Malformed == int64(len(malformed)+3) })
	before := s.bans()
	if r := before["203.0.113.3"]; r.Until.Sub(r.Time) > 48*time.Hour {
		t.Errorf("the ban lasts until %s", r.Until)
	}
	if said := s.Output() + s.MustDo("bans") + s.MustDo("bans", "--json"); strings.ContainsAny(said, "\x1b\x00\u009b\u202e") || strings.Contains(said, "\n00000000") || strings.Count(said, "malformed") != 1 {
		t.Errorf("the output is %q", said)
	}

	s.MustStop()
	c.stopRedis()
	c.check(s.Start())
	damaged, _ := filepath.Glob(s.Path("state/*damaged*"))
	if after := s.bans(); len(damaged) > 0 || !maps.EqualFunc(before, after, func(a, b record.Record) bool { return a.Until.Equal(b.Until) }) {
		t.Errorf("the state gives back %v, and %v is set aside", after, damaged)
	}
}

func TestUnbansArriveWhileBansCannotBeRecorded(t *testing.T) {
	c := newCluster(t)
	a, b, n := c.join("a"), c.join("b"), impostors(2)
	a.catch(n[0])
	c.agree([]*server{b}, n[:1])
	log := b.Path("state/bans.jsonl")
	c.check(os.Remove(log))
	c.check(os.Mkdir(log, 0o700))
	a.catch(n[1])
	a.MustDo("unban", n[0].String())
	c.agree([]*server{b}, nil, n...)
	c.check(os.Remove(log))
	c.agree([]*server{b}, n[1:], n[0])
	if strings.Contains(b.Output(), unreachable) {
		t.Error("it blamed Redis")
	}
}
