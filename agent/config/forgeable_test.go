package config_test

import (
	"os"
	"path/filepath"
	"testing"

	"spoofwall/agent/config"
)

func TestLinesFromBeforeAStopKeepTheirDoubt(t *testing.T) {
	cfg, _ := load(t, config.Flags{StateDir: t.TempDir()}, "spoofwall.yaml", "web_servers: [{nginx: nginx.conf}]",
		"nginx.conf", "http { set_real_ip_from 0.0.0.0/0; access_log a.log; }")
	dir, saved := filepath.Dir(cfg.Files[0]), filepath.Join(cfg.StateDir, "forgeable.json")
	doubted := func(s *config.Survey) bool { return cfg.Plan(s).File(filepath.Join(dir, "a.log")).Doubt != nil }
	check(t, cfg.SaveForgeable(cfg.Survey(nil, false)))
	check(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte("http { access_log a.log; }"), 0o644))

	behind := cfg.Survey(nil, false)
	caughtUp := cfg.Survey(behind, true)
	if !doubted(behind) || doubted(caughtUp) || doubted(cfg.Survey(nil, true)) {
		t.Errorf("doubted with lines unread: %t; with all read: %t", doubted(behind), doubted(caughtUp))
	}
	check(t, cfg.SaveForgeable(caughtUp))
	if _, err := os.Stat(saved); !os.IsNotExist(err) {
		t.Errorf("the file outlives the doubt: %v", err)
	}
	check(t, os.WriteFile(saved, []byte(`[{"server":`), 0o644))
	if doubted(cfg.Survey(nil, false)) {
		t.Error("a damaged file raises a doubt")
	}
}
