package scan_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"spoofwall/agent/config"
	"spoofwall/agent/review/scan"
)

// Scan reads blocks side by side, and explain reads line by line. The addresses
// are private, so that neither asks DNS.
func TestScanAgreesWithExplain(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var log strings.Builder
	for i := range 60_000 {
		addr, agent := fmt.Sprint("10.0.0.", random.IntN(50)), []string{"Googlebot", "YandexBot", "Firefox/1", "Safari/2"}[random.IntN(4)]
		switch {
		case i%9001 == 0:
			log.WriteString("no request\n")
		case i == 52_000: // From here on, no address of the log can be believed.
			addr = "host.example.net"
			fallthrough
		case i < 20_000 || i > 40_000:
			fmt.Fprintf(&log, "%s - - [02/Jan/2027:12:00:00 +0000] \"GET /%d HTTP/1.1\" 200 1 \"-\" \"%s\"\n", addr, i, agent)
		default:
			fmt.Fprintf(&log, `{"remote_addr":"%s","request":"GET /%d HTTP/1.1","http_user_agent":"%s"}`+"\n", addr, i, agent)
		}
	}
	path := filepath.Join(t.TempDir(), "access.log")
	check(t, os.WriteFile(path, []byte(log.String()), 0o600))
	cfg, err := config.Load(config.Flags{Path: os.DevNull, Logs: []string{path}, Resolvers: []string{"127.0.0.1:9"}})
	check(t, err)
	examiner, err := scan.New(t.Context(), cfg, nil, nil)
	check(t, err)

	claims, firstPath, unparsed := map[string]int64{}, map[string]string{}, int64(0)
	check(t, examiner.Explain(cfg.Logs[0], func(line *scan.Line) error {
		if line.Err != nil {
			unparsed++
		} else if line.Robot != nil {
			key := line.Client.String() + line.Robot.Name
			claims[key]++
			if claims[key] == 1 {
				firstPath[key] = line.Path
			}
		}
		return nil
	}))
	report, err := examiner.Scan(cfg.Logs, scan.Options{}, new(atomic.Int64))
	check(t, err)
	if len(report.Entries) != 100 || report.Total().Unparsed != unparsed || unparsed < 8000 {
		t.Errorf("%d entries; %d lines unparsed, and %d by explain", len(report.Entries), report.Total().Unparsed, unparsed)
	}
	for _, e := range report.Entries {
		if r, key := e.Record(), e.Addr.String()+e.Robot.Name; r.Requests != claims[key] || r.Path != firstPath[key] {
			t.Errorf("%s: %d requests from %s on, and by explain %d from %s on", key, r.Requests, r.Path, claims[key], firstPath[key])
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
