package accesslog

import (
	"bytes"
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

// readAll parses a log and checks what every request promises.
func readAll(t *testing.T, p *Parser, log []byte) {
	for line := range bytes.SplitSeq(log, []byte("\n")) {
		before := string(line)
		var r Request
		if err := p.Parse(line, &r); err != nil {
			if err.Error() == "" {
				t.Fatalf("no cause for %q", line)
			}
			continue
		}
		if !r.Peer.IsValid() || r.Peer.Is4In6() || r.Peer.Zone() != "" || len(r.Host()) > len(line) || len(r.ForwardedFor()) > 3*len(line) ||
			r.Status() > 999 || r.Bytes() < 0 || bytes.Contains(r.Path(), []byte("?")) || p.Name() == "" || string(line) != before {
			t.Fatalf("%q gave %+v", before, r)
		}
	}
}

func FuzzLog(f *testing.F) {
	for file := range samples {
		lines := sampleLines(f, file)
		f.Add([]byte(strings.Join(lines[:min(len(lines), 5)], "\n")))
	}
	format := newParser(f, Spec{}).format
	f.Fuzz(func(t *testing.T, log []byte) { readAll(t, format.NewParser(), log) })
}

func FuzzPastedFormat(f *testing.F) {
	for _, s := range servers {
		f.Add(s.pin, s.write(ordinaryVisits(1)[0]))
	}
	f.Fuzz(func(t *testing.T, text, log string) {
		if format, err := Compile(Spec{Format: text}); err == nil {
			readAll(t, format.NewParser(), []byte(log))
		}
	})
}

func FuzzClientFields(f *testing.F) {
	var fresh []*Parser
	for i, s := range servers {
		fresh = append(fresh, s.parser(f, !s.guessable))
		f.Add(uint8(i), "x 203.0.113.66 - -", "203.0.113.66", `/" 200 1 "-" "x`, `" "Googlebot`, `a\`, "203.0.113.66 - x")
	}
	f.Fuzz(func(t *testing.T, which uint8, user, host, target, referer, agent, forwarded string) {
		i := int(which) % len(servers)
		p := *fresh[i]
		checkVisit(t, servers[i], &p, visit{realPeer, noon, user, host, target, referer, agent, forwarded}, true)
	})
}

func FuzzAddressAgreesWithNetip(f *testing.F) {
	for _, seed := range []string{"192.0.2.1", "192.0.2.01", "192.0.2.256", "::", "::ffff:192.0.2.1", "fe80::1%eth0", "1:2:3:4:5:6:7::", "1::2::3", "1:2:3:4:5:6:7:8:9", "::12345", ":::"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, _ := netip.ParseAddr(text)
		if got := parseAddr([]byte(text)); got != want.WithZone("").Unmap() && !strings.HasPrefix(text, "[") {
			t.Fatalf("%q: got %v, want %v", text, got, want)
		}
	})
}

func FuzzTimeAgreesWithTheLibrary(f *testing.F) {
	f.Add(uint32(1798891741), int16(180), int8(1))
	f.Add(uint32(1709251199), int16(-570), int8(61))
	f.Fuzz(func(t *testing.T, unix uint32, zoneMinutes int16, step int8) {
		var c clock
		for i := range int64(3) {
			want := int64(unix) + i*int64(step)
			at := time.Unix(want, 0).In(time.FixedZone("", int(zoneMinutes%900)*60))
			for _, notation := range []string{"02/Jan/2006:15:04:05 -0700", time.RFC3339, "2006-01-02 15:04:05.000 -0700"} {
				if got := c.any([]byte(at.Format(notation)), time.UTC); got != want {
					t.Fatalf("%s: got %d, want %d", at.Format(notation), got, want)
				}
			}
		}
	})
}

func FuzzJSONAgreesWithTheLibrary(f *testing.F) {
	f.Add(`{"ip":"192.0.2.1","ua":"a\"\\\u00e9\ud83d\ude00\ud83d","x":[{"ua":"b"},null]}`)
	f.Add(`{ "\u0069p" : "2001:db8::1" , "ua" : "" }`)
	format := newParser(f, Spec{Keys: Keys{Peer: "ip", UserAgent: "ua"}}).format
	f.Fuzz(func(t *testing.T, line string) {
		var (
			r    Request
			want map[string]any
		)
		if format.NewParser().Parse([]byte(line), &r) != nil || json.Unmarshal([]byte(line), &want) != nil || !utf8.ValidString(line) || want["log"] != nil {
			return
		}
		if agent, ok := want["ua"].(string); ok && agent != "-" && agent != string(r.UserAgent) {
			t.Fatalf("%s: got User-Agent %q, want %q", line, r.UserAgent, agent)
		}
		if peer, ok := want["ip"].(string); ok && ParseEndpoint([]byte(peer)) != r.Peer {
			t.Fatalf("%s: got peer %v, want %s", line, r.Peer, peer)
		}
	})
}
