package config_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"spoofwall/agent/config"
)

const hook = "generic+https://hooks.example/hunter2"

func loadNotify(t *testing.T, yaml, urls string) (*config.Config, error) {
	dir := t.TempDir()
	for name, text := range map[string]string{"spoofwall.yaml": yaml, "notify-urls": urls} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return config.Load(config.Flags{Path: filepath.Join(dir, "spoofwall.yaml")})
}

func TestReceiversComeFromTheKeyAndTheFile(t *testing.T) {
	cfg, err := loadNotify(t, "notify: "+hook, "\ufeff# ours\r\r  NTFY://ntfy.example/hunter2 \r\n"+hook+"\r\nslack://hunter2\r\n")
	if err != nil {
		t.Fatal(err)
	}
	receivers, err := cfg.Receivers()
	got := fmt.Sprint(receivers, err)
	if !strings.HasPrefix(got, "[receiver 1 (generic) receiver 2 (ntfy)]") || !strings.Contains(got, "notify-urls:5: this slack URL") || strings.Contains(got, "hunter2") {
		t.Error(got)
	}
}

func TestAMistakeInYAMLQuotesNoURL(t *testing.T) {
	for _, yaml := range []string{"notify: [URL", "notify:URL", "notify:\n  -URL", "notify:\n  url: URL", "notify:\n- URL: 1", "URL: 1",
		"notify_file: URL", "notify_digest: URL", "notify: URL URL", "allow:\n- URL", "logs:\n- URL[", "ports:\n- URL", "notfy: URL",
		"notify: [smtp://me:hunter2@a.example/?from=a@b&to=a@b,hunter2@b]", "notify: !URL", "notify: *URL", "notify: \"URL"} {
		_, err := loadNotify(t, strings.ReplaceAll(yaml, "URL", hook), "")
		if err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", yaml, err)
		}
	}
}

func TestTheCredentialStandsInForAFileThatCannotBeRead(t *testing.T) {
	credentials := t.TempDir()
	t.Setenv("CREDENTIALS_DIRECTORY", credentials)
	cfg, _ := loadNotify(t, "", "ntfy://ntfy.example/a")
	expect := func(want string, errs ...error) {
		t.Helper()
		if got := fmt.Sprint(cfg.Receivers()); !strings.Contains(got, want) || cmp.Or(errs...) != nil {
			t.Errorf("got %s, want %s: %v", got, want, errs)
		}
	}
	path := cfg.NotifyPath()
	expect("(ntfy)] <nil>", os.WriteFile(credentials+"/notify-urls", []byte(hook), 0o400))
	expect("(generic)] <nil>", os.Remove(path))
	// Not even root can read a directory.
	expect("(generic)] <nil>", os.Mkdir(path, 0o700), os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	expect("restart spoofwall", os.Chtimes(path, time.Time{}, time.Now().Add(time.Hour)))
	expect("[] "+path+": cannot be read", os.Remove(credentials+"/notify-urls"))
	expect("[] <nil>", os.Remove(path))
}
