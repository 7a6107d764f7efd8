package banlog_test

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode"

	"spoofwall/agent/ledger/banlog"
	"spoofwall/agent/record"
)

func line(event record.Event, agent string) []byte {
	return record.AppendJSON(nil, record.Record{Time: time.Unix(1e9, 0).UTC(), Event: event, IP: netip.MustParseAddr("192.0.2.1"), UserAgent: agent})
}

func TestARecordIsOneInertLine(t *testing.T) {
	const agent = "Яндекс \x1b[2J \x7f \u009b \u202e \U000e0041 \n\"<b>"
	text := string(line(record.BanEvent, agent))
	r, err := record.Parse([]byte(text))
	if err != nil || r.UserAgent != agent || !strings.Contains(text, "Яндекс") ||
		strings.ContainsFunc(strings.TrimSuffix(text, "\n"), func(r rune) bool { return !unicode.IsGraphic(r) }) {
		t.Errorf("%q reads back as %q, %v", text, r.UserAgent, err)
	}
}

func TestWriter(t *testing.T) {
	ban, allow := string(line(record.BanEvent, "")), string(line("allow", ""))
	for name, c := range map[string]struct{ before, want string }{
		"a cut record is dropped":     {allow + ban[:40], allow + ban},
		"even one cut very early":     {allow + ban[:3], allow + ban},
		"one with no newline is kept": {strings.TrimSpace(allow), allow + ban},
		"someone else's text is kept": {"a note", "a note\n" + ban},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "bans.jsonl")
			if err := os.WriteFile(path, []byte(c.before), 0o600); err != nil {
				t.Fatal(err)
			}
			w, err := banlog.Open(path)
			if err != nil || w.Write([]byte(ban)) != nil {
				t.Fatal(err)
			}
			defer w.Close()
			mark := w.End()
			if err := os.Rename(path, path+".1"); err != nil || w.Write([]byte(allow+ban)) != nil {
				t.Fatal(err)
			}
			rotated, _ := os.ReadFile(path + ".1")
			replayed := 0
			if err := w.Replay(mark, func(record.Record) { replayed++ }); err != nil || string(rotated) != c.want || replayed != 1 {
				t.Errorf("the old file has %q; %d bans in the new one; %v", rotated, replayed, err)
			}
		})
	}
}
