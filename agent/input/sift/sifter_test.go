package sift_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go4.org/netipx"

	"spoofwall/agent/cases"
	"spoofwall/agent/config"
	"spoofwall/agent/input/accesslog"
	"spoofwall/agent/input/sift"
	"spoofwall/agent/policy"
)

var (
	now    = time.Date(2027, 1, 2, 13, 0, 0, 0, time.UTC)
	source = sift.NewSource("access.log", nil)
)

func setUp(t testing.TB) (*cases.Judge, *accesslog.Parser) {
	cfg, err := config.Load(config.Flags{Path: os.DevNull, Logs: []string{"access.log"}})
	if err != nil {
		t.Fatal(err)
	}
	gate := policy.Gate{Ranges: cfg.Guards(nil, nil, now), Proofs: new(policy.Proofs), Traffic: policy.NewTraffic()}
	return &cases.Judge{Rules: cfg.Rules, Gate: gate}, cfg.Logs[0].Compiled.NewParser()
}

// block has a thousand lines, with a choice of agents different browsers and a
// claim in every claimEvery.
func block(random *rand.Rand, agents, claimEvery int) []byte {
	var text []byte
	for i := range 1000 {
		agent := fmt.Sprintf("Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.%d.0 Safari/537.36", random.IntN(agents))
		if i%claimEvery == claimEvery-1 {
			agent = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
		}
		text = fmt.Appendf(text, "198.18.%d.%d - - [02/Jan/2027:12:00:%02d +0000] \"GET /shop/%d?q=1 HTTP/1.1\" 200 5120 \"-\" \"%s\"\n",
			random.IntN(256), random.IntN(256), i/20, random.IntN(1e6), agent)
	}
	return text
}

func TestTheLinePathAllocatesNothing(t *testing.T) {
	j, parser := setUp(t)
	text, sifter := block(rand.New(rand.NewPCG(1, 1)), 500, 10), new(sift.Sifter)
	allocations := testing.AllocsPerRun(20, func() {
		sifter.Sift(text, parser, source, &sift.Settings{Rules: j.Rules}, now.Unix())
		j.Learn(&sifter.Batch, now)
	})
	if allocations != 0 || len(sifter.Hits) != 100 || len(sifter.Sightings) != 900 {
		t.Errorf("%v allocations, %d claims, %d others", allocations, len(sifter.Hits), len(sifter.Sightings))
	}
}

func TestOnlyTheAgentFieldClaims(t *testing.T) {
	j, parser := setUp(t)
	const when = "[02/Jan/2027:12:00:00 +0000]"
	var sifter sift.Sifter
	tally := sifter.Sift([]byte(
		`192.0.2.1 - Googlebot `+when+` "GET /?q=Googlebot/2.1 HTTP/1.1" 200 1 "Googlebot/2.1" "Safari/605.1"`+"\n"+
			"no request at all\n\n"+
			`::ffff:192.0.2.9 - a b [x] `+when+` "GET /a?token=1 HTTP/1.1" 404 7 "-" "Googlebot \x22203.0.113.5\x22"`+"\n"), parser, source, &sift.Settings{Rules: j.Rules}, now.Unix())
	if tally.Lines != 4 || tally.Requests != 2 || tally.Unparsed != 1 || tally.Sample != "no request at all" || len(sifter.Hits) != 1 {
		t.Fatalf("%+v, with %d claims", tally, len(sifter.Hits))
	}
	if got, want := fmt.Sprint(sifter.Hits[0].Claim()), `{192.0.2.9 invalid IP Googlebot Googlebot "203.0.113.5" /a 1798891200 false {access.log access.log true} access.log invalid IP}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func BenchmarkLine(b *testing.B) {
	for _, c := range []struct {
		name               string
		agents, claimEvery int
	}{{"visitors", 3000, 1e9}, {"a tenth claims", 3000, 10}, {"all claims", 1, 1}, {"unique agents", 1e9, 10}} {
		b.Run(c.name, func(b *testing.B) {
			j, parser := setUp(b)
			random, sifter := rand.New(rand.NewPCG(1, 1)), new(sift.Sifter)
			var blocks [][]byte
			for range 100 {
				blocks = append(blocks, block(random, c.agents, c.claimEvery))
			}
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				sifter.Sift(blocks[i%len(blocks)], parser, source, &sift.Settings{Rules: j.Rules}, now.Unix())
				j.Learn(&sifter.Batch, now)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/1000, "ns/line")
		})
	}
}

func TestWhatIsABrowser(t *testing.T) {
	for agent, want := range map[string]bool{
		"Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0":                      true,
		"Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148":   true,
		"Opera/9.80 (Android; Opera Mini/36.2.2254/119.132; U; en) Presto/2.12.423 Version/12.16":     true,
		"Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; Probe; +https://example.com)": false,
		"Mozilla/5.0": false, "Mozilla/5.0 7": false, "0": false, "a": false, "curl/8": false, "Firefox/1": false,
	} {
		if sift.IsBrowser([]byte(agent)) != want {
			t.Errorf("%q: want %t", agent, want)
		}
	}
}

// In a block, a browser's requests are merged. The plain way takes each line as it comes.
func TestABlockReadsAsItsLinesDo(t *testing.T) {
	agents := []string{"-", "curl/8", "Googlebot/2.1", `Googlebot/2.1 \x22%d\x22`, `\x59andexBot/3.%d`, "Mozilla/5.0 Gecko/%d", `Mozilla/5.0 \x47ecko/%d`}
	for _, wrap := range []func(string) string{
		func(line string) string { return line },
		func(line string) string {
			return fmt.Sprintf(`{"log":%q,"stream":"stdout","time":"2027-01-02T12:00:00Z"}`+"\n", line)
		},
	} {
		j, parser := setUp(t)
		_, plainParser := setUp(t)
		random, with := rand.New(rand.NewPCG(1, 1)), &sift.Settings{Rules: j.Rules}
		var sifter sift.Sifter
		var text []byte
		want := map[string]uint32{}
		for i := range 2000 {
			agent := strings.Replace(agents[random.IntN(len(agents))], "%d", fmt.Sprint(random.IntN(3)), 1)
			if i%200 > 100 { // A stretch with nothing to decode.
				agent = agents[2]
			}
			line := wrap(fmt.Sprintf("198.18.0.%d - - [02/Jan/2027:12:00:00 +0000] \"GET /%d HTTP/1.1\" 200 1 \"-\" \"%s\"\n", random.IntN(20), i, agent))
			text = append(text, line...)
			sifter.Sift([]byte(line), plainParser, source, with, now.Unix())
			addFindings(want, &sifter)
		}
		sifter.Sift(text, parser, source, with, now.Unix())
		got := map[string]uint32{}
		addFindings(got, &sifter)
		if !maps.Equal(got, want) || len(sifter.Hits) < 1000 || len(sifter.Sightings) < 50 {
			t.Errorf("%s: %d claims and %d sightings, in %d findings where %d were wanted", parser.Name(), len(sifter.Hits), len(sifter.Sightings), len(got), len(want))
		}
	}
}

// A line that repeats an earlier one is not read. The plain way reads each, as a block of its own.
func TestSkippingRepeatsChangesNothing(t *testing.T) {
	const browser = "Mozilla/5.0 Gecko/1"
	var trusted netipx.IPSetBuilder
	trusted.Add(netip.MustParseAddr("198.18.0.1"))
	proxy, _ := trusted.IPSet()
	// Clients write these, and try to pass a claim off as the middle of a browser's line.
	texts := []string{"-", "-", "/", "Googlebot/2.1", browser, `\\`, `\" \"`, `\" \"Googlebot/2.1`, `\x22 \x22` + browser}
	agents := []string{browser, browser, browser, "Mozilla/5.0 Gecko/2", "curl/8", "-", "Googlebot/2.1", `Googlebot/2.1\" \"` + browser}
	hops := []string{"-", "203.0.113.1", "203.0.113.2", browser}
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 1))
		pick := func(from ...string) string { return from[random.IntN(len(from))] }
		j, parser := setUp(t)
		_, plainParser := setUp(t)
		with := &sift.Settings{Rules: j.Rules, Proxies: sift.Proxies{Trusted: proxy}}
		hasHost, hopsIn, newline := random.IntN(2) == 0, random.IntN(3), pick("\n", "\r\n")
		var sifter sift.Sifter
		var text []byte
		var wantTally sift.Tally
		want := map[string]uint32{}
		for i := range 400 {
			addr, agent := fmt.Sprint("198.18.0.", random.IntN(3)), pick(agents...)
			if i < 20 { // These settle the format.
				addr, agent = fmt.Sprint("198.18.1.", i), browser
			}
			extra := ""
			if seed%2 == 1 && i > 20 { // Other formats share the file, with as many quotes.
				extra = pick("", "", "", " 0.003", " c.example")
			}
			line := fmt.Sprintf(`%s - - [02/Jan/2027:%d:00:00 +0000] "GET /%s HTTP/1.1" 200 %d%s "%s" "%s"`,
				addr, 11+i/300, pick("", "a", `\"`), random.IntN(2000), extra, pick(texts...), agent)
			if hasHost {
				line = pick("a.example:443 ", "b.example:443 ") + line
			}
			if hopsIn == 1 || hopsIn == 2 && i > 20 && random.IntN(4) == 0 { // The latter mixes two formats.
				line += ` "` + pick(hops...) + `"`
			}
			if random.IntN(100) == 0 {
				line = line[:random.IntN(len(line))]
			}
			text = append(text, line+newline...)
			wantTally.Add(sifter.Sift([]byte(line+newline), plainParser, source, with, now.Unix()))
			addFindings(want, &sifter)
		}
		tally, got := sifter.Sift(text, parser, source, with, now.Unix()), map[string]uint32{}
		addFindings(got, &sifter)
		if !maps.Equal(got, want) || fmt.Sprint(tally) != fmt.Sprint(wantTally) || len(sifter.Hits) == 0 {
			t.Fatalf("seed %d: %+v, want %+v\n%s", seed, tally, wantTally, cmp.Diff(want, got))
		}
	}
}

func addFindings(to map[string]uint32, s *sift.Sifter) {
	for i := range s.Hits {
		to[fmt.Sprint(s.Hits[i].Claim())]++
	}
	for _, seen := range s.Sightings {
		to[fmt.Sprint(seen.Addr, seen.Site, seen.Agent, seen.Hour, seen.Route)] += seen.Requests
	}
}
