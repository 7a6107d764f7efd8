package firewall

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"
)

// Lift ends bans in whatever table the kernel holds, whoever built it. It adds
// nothing, and does nothing if there is no table. After Rebuild, use Apply.
func (f *Firewall) Lift(targets []netip.Prefix) error {
	if err := f.lift(targets); err != nil {
		return fmt.Errorf("lift bans in table inet spoofwall: %w", err)
	}
	return nil
}

func (f *Firewall) lift(targets []netip.Prefix) error {
	var keys [kinds][]netip.Addr
	for _, target := range targets {
		k, addr, err := classify(target)
		if err != nil {
			return err
		}
		keys[k] = append(keys[k], addr)
	}
	for k := range kinds {
		// A key deleted twice would fail its batch.
		slices.SortFunc(keys[k], netip.Addr.Compare)
		keys[k] = slices.Compact(keys[k])
	}
	sets, err := f.kernel.list(unix.NFT_MSG_GETSET)
	if err != nil {
		return err
	}
	// A rebuild that was cut short leaves more than one set of a kind.
	for _, set := range sets {
		name := set.text(unix.NFTA_SET_NAME)
		k := slices.Index(banSetNames[:], withoutSerial(name))
		if k < 0 {
			continue
		}
		if err := f.kernel.deleteKeys(&nftables.Set{Table: table, Name: name}, keys[k]); err != nil {
			return err
		}
	}
	return nil
}

func (k *kernel) deleteKeys(set *nftables.Set, keys []netip.Addr) error {
	for batch := range slices.Chunk(keys, batchSize) {
		elements := make([]nftables.SetElement, len(batch))
		for i, key := range batch {
			elements[i].Key = key.AsSlice()
		}
		if err := k.commit(func(c *nftables.Conn) error { return queueLift(c, set, elements) }); err != nil {
			return err
		}
	}
	return nil
}

func withoutSerial(name string) string {
	return strings.TrimSuffix(strings.TrimRight(name, "0123456789"), "_")
}
