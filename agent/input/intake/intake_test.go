package intake_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"spoofwall/agent/config"
	"spoofwall/agent/input/follow"
	"spoofwall/agent/input/follow/access"
	"spoofwall/agent/input/intake"
	"spoofwall/agent/input/sift"
	"spoofwall/agent/record"
)

type receiver struct {
	settings sift.Settings
	paths    []string
}

func (r *receiver) Sifting() *sift.Settings              { return &r.settings }
func (*receiver) Learn(*record.Batch)                    {}
func (*receiver) FlawedLog(string) record.FlawedLog      { return record.FlawedLog{} }
func (*receiver) MarkFlawedLog(string, record.FlawedLog) {}

func (r *receiver) Observe(hits []record.Hit) (int, error) {
	for i := range hits {
		r.paths = append(r.paths, string(hits[i].Path))
	}
	return 0, nil
}

func TestABacklogReadsAsSingleLinesDo(t *testing.T) {
	cfg, err := config.Load(config.Flags{Path: os.DevNull, Logs: []string{"-"}})
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 1))
	var lines []string
	for i := range 60_000 {
		agent := []string{"Googlebot", "Firefox/1"}[random.IntN(2)]
		switch {
		case i%9001 == 0:
			lines = append(lines, "no request\n")
		case i < 20_000 || i > 40_000:
			lines = append(lines, fmt.Sprintf("192.0.2.1 - - [02/Jan/2027:12:00:00 +0000] \"GET /%d HTTP/1.1\" 200 1 \"-\" \"%s\"\n", i, agent))
		default:
			lines = append(lines, fmt.Sprintf(`{"remote_addr":"192.0.2.1","request":"GET /%d HTTP/1.1","http_user_agent":"%s"}`+"\n", i, agent))
		}
	}
	read := func(atOnce int) ([]string, intake.Figures) {
		logs, to := intake.New(slog.New(slog.DiscardHandler)), &receiver{settings: sift.Settings{Rules: cfg.Rules}}
		sink := logs.Open(to, intake.File{Log: "log", Format: cfg.Logs[0].Compiled})
		for block := range slices.Chunk(lines, atOnce) {
			if err := sink.Lines([]byte(strings.Join(block, ""))); err != nil {
				t.Fatal(err)
			}
		}
		return to.paths, logs.Figures("log")
	}
	want, wantFigures := read(1)
	got, figures := read(15_000)
	if !slices.Equal(got, want) || figures != wantFigures || len(want) < 25_000 {
		t.Errorf("%d claims and %+v, but line by line %d and %+v", len(got), figures, len(want), wantFigures)
	}
}

func TestAClosedLogGetsItsOwnRemedy(t *testing.T) {
	const path = "/srv/logs/access.log"
	closed := &access.Closed{User: access.User{Name: "spoofwall", UID: 999}, Log: path, Files: "access.log*",
		Obstacles: []access.Obstacle{{Path: "/srv/logs", Mode: os.ModeDir | 0o700, Needs: access.Enter}}}
	followed := []follow.Status{{Name: "other.log"}, {Name: path, Err: fmt.Errorf("%s: %w", path, closed)}}
	warnings := intake.New(slog.Default()).Warnings(followed, func(string) bool { return false })
	if len(warnings) != 1 || warnings[0].Minor || !strings.Contains(warnings[0].Detail, "mode 0700") ||
		!strings.Contains(warnings[0].Remedy, "sudo setfacl -m u:spoofwall:x /srv/logs") {
		t.Errorf("got %+v", warnings)
	}
}
