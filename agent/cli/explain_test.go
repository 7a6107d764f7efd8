package cli

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"

	"spoofwall/agent/input/follow"
)

func TestExplainAccountsForEveryLine(t *testing.T) {
	r := reviewSetUp(t)
	long := "Googlebot " + strings.Repeat("x", 3000)
	log := r.write("access.log", reviewRequest("203.0.113.7", "/", 200, long), reviewRequest("198.51.100.1", "/", 200, ""),
		"\n", strings.Repeat("x", 2*follow.MaxLine), "\njunk")
	reviewEqual(t, r.fields("line ip robot decision", "explain", log),
		"1 203.0.113.7 Googlebot ban|2 198.51.100.1 <nil> <nil>|3 <nil> <nil> <nil>|4 <nil> <nil> <nil>|5 <nil> <nil> <nil>")
	reviewEqual(t, r.fields("user_agent", "explain", log), long+"||<nil>|<nil>|<nil>")
	reviewWants(t, r.fields("error", "explain", log), "<nil>|<nil>|the line is no request", "|the line is longer", "|the line is cut short")
	stdout, _ := r.run(0, "explain", log)
	reviewWants(t, stdout, "client 203.0.113.7", "claim Googlebot", "forward 192.0.2.1", "guards none", "decision ban", "claim none", "line 5 junk error")
	r.run(1, "explain", log+".missing")
}

func TestExplainAnswersAnOpenPipeAndCanBeInterrupted(t *testing.T) {
	r := reviewSetUp(t)
	stdin, feed, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer feed.Close()
	defer func(old *os.File) { os.Stdin = old }(os.Stdin)
	os.Stdin = stdin
	_, _ = feed.WriteString(reviewRequest("203.0.113.7", "/", 200, "Googlebot"))
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	out := reviewWriter(func(text string) {
		reviewWants(t, text, "decision ban")
		interrupt()
	})
	if code := Run(ctx, append([]string{"explain", "-"}, r.flags...), stdin, out, io.Discard); code != 1 {
		t.Errorf("exited with %d", code)
	}
}
