package main

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"spoofwall/lab"
	"spoofwall/lab/rig"
)

func TestMain(m *testing.M) {
	rig.Intercept()
	if os.Args[0] == "demo" {
		main()
		return
	}
	lab.Main(m)
}

func TestDemoShowsEachVerdictAndWhoIsDropped(t *testing.T) {
	lab.Require(t)
	output, err := (&exec.Cmd{Path: "/proc/self/exe", Args: []string{"demo"}}).CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	for _, want := range []string{
		`forged name \(203.0.113.8\)\n.*was refused, with 403\n.*Googlebot\n.*crawl-192-0-2-1.googlebot.com\n.* 192.0.2.1\n.*does not resolve back.*\n.*banned for 15m`,
		`DNS failing \(192.0.2.2\)\n.*was served\n.*\n.*SERVFAIL\n.*\n.*not banned`,
		`The real YandexBot( +connects){4}`,
		`A scraper with no name( +DROPPED){3} +connects`,
	} {
		if !regexp.MustCompile(want).Match(output) {
			t.Errorf("nothing matches %s in:\n%s", want, output)
		}
	}
}

func TestDemoFailsOnAnUnexpectedOutcome(t *testing.T) {
	lab.Require(t)
	var output strings.Builder
	err := run(&output, []client{{who: "A crawler that DNS does not know", addr: ip("192.0.2.1"), agent: rig.Googlebot, want: "allow"}})
	if err == nil || !strings.Contains(err.Error(), `is "ban"`) || !strings.Contains(err.Error(), `"DROPPED" is not`) {
		t.Errorf("got %v after:\n%s", err, &output)
	}
}
