package e2e

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"spoofwall/agent/record"

	"github.com/google/nftables"
)

var table = &nftables.Table{Family: nftables.TableFamilyINet, Name: "spoofwall"}

func (s *server) netlink(fn func(*nftables.Conn) error) {
	s.t.Helper()
	s.must(s.Host.Do(func() error { return fn(new(nftables.Conn)) }))
}

func (s *server) hasTable() (found bool) {
	s.t.Helper()
	s.netlink(func(c *nftables.Conn) error {
		tables, err := c.ListTables()
		found = slices.ContainsFunc(tables, func(t *nftables.Table) bool { return t.Name == table.Name })
		return err
	})
	return found
}

// reboot makes the kernel forget what a reboot would.
func (s *server) reboot() {
	s.t.Helper()
	s.netlink(func(c *nftables.Conn) error {
		c.FlushRuleset()
		return c.Flush()
	})
}

// kernelBans returns the time left of each address in the kernel's sets.
func (s *server) kernelBans() map[netip.Addr]time.Duration {
	s.t.Helper()
	bans := map[netip.Addr]time.Duration{}
	s.netlink(func(c *nftables.Conn) error {
		sets, err := c.GetSets(table)
		for _, set := range sets {
			if !strings.HasPrefix(set.Name, "banned_") {
				continue
			}
			elements, err := c.GetSetElements(set)
			if err != nil {
				return err
			}
			for _, element := range elements {
				// Each set also has an entry that never ends, which shows a flush.
				if addr, ok := netip.AddrFromSlice(element.Key); ok && element.Timeout > 0 {
					bans[addr] = element.Expires
				}
			}
		}
		return err
	})
	return bans
}

// enforced wants the kernel to hold each ban with the time that it has left.
func (s *server) enforced(bans []record.Record) {
	s.t.Helper()
	const slack = 2 * time.Second
	before := time.Now()
	kernel := s.kernelBans()
	after := time.Now()
	for _, ban := range bans {
		left, held := kernel[ban.IP]
		if ban.Until.Sub(after) > slack && (!held || left < ban.Until.Sub(after)-slack) || held && left > ban.Until.Sub(before)+slack {
			s.t.Fatalf("the ban of %s has %s left, and in the kernel %s", ban.IP, ban.Until.Sub(after), left)
		}
	}
}
