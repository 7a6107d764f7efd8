package scan

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/miekg/dns"

	"spoofwall/agent/cases"
	"spoofwall/agent/config"
	"spoofwall/agent/record"
	"spoofwall/lab/fakedns"
)

func scanOf(t *testing.T, zone *fakedns.Zone, log []byte) (*Examiner, *Report) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "access.log")
	if err := os.WriteFile(path, log, 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(config.Flags{Path: os.DevNull, Logs: []string{path}, Resolvers: []string{"127.0.0.1:9"}})
	if err != nil {
		t.Fatal(err)
	}
	zone.Canaries()
	x, err := New(t.Context(), cfg, nil, func(ctx context.Context, network string, _ netip.AddrPort, query *dns.Msg) (*dns.Msg, error) {
		return zone.Exchange(ctx, network, query, 0)
	})
	if err != nil {
		t.Fatal(err)
	}
	report, err := x.Scan(cfg.Logs, Options{}, new(atomic.Int64))
	if err != nil {
		t.Fatal(err)
	}
	return x, report
}

func appendClaim(log []byte, addr netip.Addr, path int, agent string) []byte {
	return fmt.Appendf(log, "%s - - [02/Jan/2027:12:00:00 +0000] \"GET /%d HTTP/1.1\" 200 1 \"-\" \"%s\"\n", addr, path, agent)
}

func TestAnEntrysRecordIsTheJudges(t *testing.T) {
	random, zone := rand.New(rand.NewPCG(1, 1)), fakedns.New()
	addrs := []netip.Addr{netip.MustParseAddr("10.0.0.1")}
	for i := range byte(100) {
		addr := netip.AddrFrom4([4]byte{198, 18, 0, i})
		addrs = append(addrs, addr)
		switch i % 4 {
		case 0:
			zone.Host(addr, fmt.Sprintf("crawl-%d.googlebot.com", i))
		case 1:
			zone.Host(addr, fmt.Sprintf("host-%d.example.net", i))
		}
	}
	var log []byte
	for i := range 400 {
		log = appendClaim(log, addrs[random.IntN(len(addrs))], i, []string{"Googlebot", "Googlebot-Image/1.0", "YandexBot"}[random.IntN(3)])
	}
	x, report := scanOf(t, zone, log)
	decisions, requests := map[record.Decision]bool{}, int64(0)
	for _, e := range report.Entries {
		conduct := cases.Conduct{Reached: true, Then: new(e.then.Value())}
		want := x.Judge.Decide(new(e.claim()), e.Robot, e.answer.lookup(), conduct, e.Verdict().moment.now)
		want.Requests = e.Activity().Sites[0].Counts.Requests()
		if diff := cmp.Diff(&want, e.Record(), cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{})); diff != "" {
			t.Fatalf("%s:\n%s", e.Addr, diff)
		}
		if named := !e.Addr.IsPrivate() && e.Addr.As4()[3]%4 < 2; named != (len(want.Evidence.PTR) == 1) {
			t.Errorf("%s has the names %q", e.Addr, want.Evidence.PTR)
		}
		decisions[want.Decision] = true
		requests += e.Requests
	}
	if len(decisions) < 3 || requests != 400 {
		t.Errorf("%d requests, with the decisions %v", requests, decisions)
	}
}

func TestOneRequestOutsideAnObservedLogIsEnough(t *testing.T) {
	cfg, err := config.Load(config.Flags{Path: os.DevNull, Logs: []string{os.DevNull}, Resolvers: []string{"127.0.0.1:9"}})
	if err != nil {
		t.Fatal(err)
	}
	judge := &cases.Judge{ObserveSites: []string{"/logs/staging.log"}}
	site := record.Site{Name: "shop.example"}
	e := &Entry{Requests: 1}
	e.share(record.Claim{Site: site, Log: "/logs/staging.log"})
	e.activity = new(Activity)
	add := func(log string, fromHeader bool, want string) {
		t.Helper()
		e.add(&record.Hit{Robot: cfg.Rules.Robot("Googlebot"), Site: &site, Log: log, FromHeader: fromHeader}, judge)
		if got := e.claim(); got.Log != want || got.FromHeader {
			t.Errorf("the entry is judged by %+v", got)
		}
	}
	add("/logs/forgeable.log", true, "/logs/staging.log") // Two requests that cannot ban do not make one that can.
	add("/logs/live.log", false, "/logs/live.log")
}

func TestAFloodsEntriesAreSmall(t *testing.T) {
	const n = 5000
	var log []byte
	for i := range n {
		log = appendClaim(log, netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)}), i, "Googlebot")
	}
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The first only ages what pools hold.
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	x, report := scanOf(t, fakedns.New(), log)
	before := heap()
	clear(report.Entries)
	if each := (before - heap()) / n; each < 50 || each > 200 || len(report.Entries) != n {
		t.Errorf("%d entries, of %d bytes each", len(report.Entries), each)
	}
	runtime.KeepAlive(x)
}
