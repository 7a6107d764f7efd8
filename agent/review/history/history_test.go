package history

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"spoofwall/agent/input/follow"
	"spoofwall/agent/record"
)

func sample() record.Record {
	at, ip := time.Date(2027, 1, 2, 3, 4, 5, 0, time.UTC), netip.MustParseAddr("2001:db8::1")
	return record.Record{Time: at, Event: record.BanEvent, IP: ip, Prefix: netip.MustParsePrefix("2001:db8::/64"), Proxy: ip.Next(),
		Site: "shop.example", Log: "/var/log/access.log", Operator: "google", Class: "common", Robot: "Googlebot", UserAgent: `","ip":"192.0.2.1` + "\u202e", Path: `/\`, Identity: record.Impostor,
		Reason: record.NoPTR, Detail: "d", Finding: "f", Decision: record.Ban, Held: "h", Until: at.Add(time.Hour), Strike: 2, Origin: "web2",
		Requests: 3, Evidence: record.Evidence{Checked: at, PTR: []string{"a.example"}}}
}

func TestLineHasEveryFieldOfARecord(t *testing.T) {
	want := sample()
	for field, value := range reflect.ValueOf(want).Fields() {
		if value.IsZero() {
			t.Errorf("the sample lacks %s", field.Name)
		}
	}
	text := record.AppendJSON(nil, &want)
	if got := revive(text[:len(text)-1]).Whole(); !reflect.DeepEqual(*got, want) {
		t.Errorf("got  %+v\nwant %+v", *got, want)
	}
}

func TestFilesAreOldestFirstAndOnce(t *testing.T) {
	for _, want := range [][]string{
		{"bans.jsonl.10.zst", "bans.jsonl.2.gz", "bans.jsonl.1", "bans.jsonl"},
		{"bans.jsonl-20261231.gz", "bans.jsonl-20270101"},
	} {
		dir := t.TempDir() + "/"
		for _, name := range append([]string{"bans.jsonl.bak", "bans2.jsonl", want[len(want)/2] + ".gz"}, want...) {
			if err := os.WriteFile(dir+name, nil, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		files, err := Files(dir + "bans.jsonl")
		if got := strings.Fields(strings.ReplaceAll(strings.Join(files, " "), dir, "")); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestReadKeepsOrderAcrossBlocksAndStopsWhereTold(t *testing.T) {
	const records = 5000
	var text []byte
	r := sample()
	for i := range records {
		r.Strike = i + 1
		text = record.AppendJSON(text, &r)
		if r.Strike == 3000 {
			text = append(text, strings.Repeat("x", 2*follow.MaxLine)+"\n{}\n"...)
		}
	}
	path, stop := filepath.Join(t.TempDir(), "bans.jsonl"), int64(len(text))
	if err := os.WriteFile(path, record.AppendJSON(text, &r), 0o600); err != nil {
		t.Fatal(err)
	}
	seen, warning := 0, ""
	reader := Reader{stops: map[string]int64{path: stop}, Warn: func(err error) { warning += err.Error() }, Each: func(l *record.Line) {
		seen++
		if l.Strike != seen {
			t.Fatalf("record %d came as number %d", l.Strike, seen)
		}
	}}
	if err := reader.Read(t.Context(), []string{path}); err != nil || seen != records || !strings.Contains(warning, "2 damaged of 5002 lines; the first is line 3001") {
		t.Errorf("read %d records, with %v and the warning %q", seen, err, warning)
	}
}

func TestGroupsKeepTheBusiestWhenFull(t *testing.T) {
	var groups Groups[string]
	l := &record.Line{Record: sample()}
	for i := range 1000 {
		groups.add(fmt.Sprint(i), nil, 10, l)
		groups.add("busy", nil, 10, l)
	}
	if ranked := groups.Ranked(); len(ranked) > 10 || !groups.Partial || ranked[0].Key != "busy" || ranked[0].Total() != 1000 || ranked[1].Total() != 1 {
		t.Errorf("%d groups, led by %+v and %+v", len(ranked), ranked[0], ranked[1])
	}
}
