package fleet

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"spoofwall/agent/record"
)

// The link itself is tested with a real Redis, in lab/multi.

func TestTheLargestRealRecordIsAccepted(t *testing.T) {
	worst := strings.Repeat("\x01", record.MaxText)
	r := record.Record{Time: time.Now(), Until: time.Now().Add(time.Hour), Event: record.BanEvent, IP: netip.MustParseAddr("203.0.113.1"), UserAgent: worst, Path: worst}
	r.Evidence.PTR = slices.Repeat([]string{strings.Repeat(`\000`, 250)}, 10)
	if got, err := decode("web", string(record.AppendJSON(nil, &r))); err != nil || got.UserAgent != worst || got.Origin != "web" {
		t.Errorf("got the origin %q and the error %v", got.Origin, err)
	}
}

// Whatever is accepted covers one address or /64, and can be stored and read back.
func FuzzDecode(f *testing.F) {
	const start = `{"time":"2020-01-01T00:00:00Z","event":"ban","ip":"2001:db8::1","until":"2020-01-02T00:00:00Z"`
	for _, rest := range []string{``, `,"prefix":"2001:db8::/64"`, `,"prefix":"::/0"`, `,"event":"unban"`, `,"path":"\n\u009b"`,
		`,"until":"2020-01-03T00:00:00+24:00"`, `,"evidence":{"lists":[` + strings.Repeat("{},", 1000) + `{}]}`} {
		f.Add("web", start+rest+"}")
	}
	f.Fuzz(func(t *testing.T, origin, text string) {
		r, err := decode(origin, text)
		if err != nil {
			return
		}
		line := record.AppendJSON(nil, &r)
		again, err := record.Parse(line)
		if err != nil || again.Target() != r.Target() || again.Origin == "" || len(line) > maxMessage+1024 || strings.Count(string(line), "\n") != 1 {
			t.Fatalf("stored as %q: %v", line, err)
		}
		if network, _ := record.Network(r.IP); !r.Target().IsSingleIP() && r.Target() != network {
			t.Fatalf("it covers %s", r.Target())
		}
	})
}
