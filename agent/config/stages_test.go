package config_test

import (
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"spoofwall/agent/config"
	"spoofwall/agent/identity/ranges"
	"spoofwall/agent/record"
	"spoofwall/firewall"
)

// scattered returns distinct addresses that are neither adjacent nor in order.
// They are only ever text.
func scattered(i int) netip.Addr {
	n := uint32(i) * 2654435761 % (1 << 24) << 1
	return netip.AddrFrom4([4]byte{20 + byte(n>>24), byte(n >> 16), byte(n >> 8), byte(n)})
}

// crowded writes a configuration with so many entries in allow and in a CDN's
// list, and a second, short list of that CDN.
func crowded(t testing.TB, allowed, listed int) string {
	var main, list strings.Builder
	main.WriteString("cdns:\n  - name: big\n    lists: [long.txt, short.txt]\nallow:\n")
	for i := range allowed {
		fmt.Fprintf(&main, "  - %s\n", scattered(i))
	}
	for i := range listed {
		fmt.Fprintln(&list, scattered(allowed+i))
	}
	dir := t.TempDir()
	for name, text := range map[string]string{"spoofwall.yaml": main.String(), "long.txt": list.String(), "short.txt": "203.0.113.0/24\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "spoofwall.yaml")
}

func loadWithLists(t testing.TB, path string) (*config.Config, ranges.Snapshot) {
	cfg, err := config.Load(config.Flags{Path: path})
	if err != nil {
		t.Fatal(err)
	}
	store := ranges.NewStore(ranges.Options{SaveDir: t.TempDir(), Log: slog.Default()})
	store.Want(cfg.Lists(), true)
	for _, list := range store.Snapshot() {
		if list.Err != nil {
			t.Fatal(list.Err)
		}
	}
	return cfg, store.Snapshot()
}

func TestLongListsDoNotCrowdOthersOutOfTheKernel(t *testing.T) {
	const n = 2 * firewall.MaxProtected
	cfg, lists := loadWithLists(t, crowded(t, n, n))
	own := netip.MustParseAddr("198.51.100.1")
	protected := cfg.Filtering(lists, []netip.Addr{own}, time.Now()).Protected
	if got := len(protected.Ranges()); got > firewall.MaxProtected {
		t.Errorf("the kernel gets %d ranges", got)
	}
	kept := []netip.Addr{own, netip.MustParseAddr("203.0.113.9"), scattered(0)}
	for _, cdn := range cfg.CDNs {
		for _, network := range cdn.Networks {
			kept = append(kept, network.Addr())
		}
	}
	for _, rule := range cfg.Rules.Rules {
		for _, network := range rule.Networks {
			kept = append(kept, network.Addr())
		}
	}
	for _, addr := range kept {
		if !protected.Contains(addr) {
			t.Errorf("the kernel does not protect %s", addr)
		}
	}
	guards := cfg.Guards(lists, nil, time.Now())
	for i := range 2 * n {
		if !guards.Guard(record.Single(scattered(i))).Covers() {
			t.Fatalf("no guard covers %s", scattered(i))
		}
	}
}

// BenchmarkReload times all that a reload computes. The longest list is nearly 16 MiB.
func BenchmarkReload(b *testing.B) {
	for _, size := range [][2]int{{10_000, 1}, {100_000, 1}, {0, 120_000}, {0, 1_200_000}} {
		b.Run(fmt.Sprintf("allow=%d,list=%d", size[0], size[1]), func(b *testing.B) {
			path := crowded(b, size[0], size[1])
			for b.Loop() {
				cfg, lists := loadWithLists(b, path)
				cfg.Guards(lists, nil, time.Now())
				cfg.Filtering(lists, nil, time.Now())
				cfg.Sifting(lists)
			}
		})
	}
}
