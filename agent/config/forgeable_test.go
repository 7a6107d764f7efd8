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

func TestApacheBelievesOnlyAHeaderThatNginxSets(t *testing.T) {
	const (
		apache = "RemoteIPHeader X-Forwarded-For\nRemoteIPInternalProxy 127.0.0.1\n<VirtualHost *:8080>\n" +
			`CustomLog back.log "%a %t \"%{User-Agent}i\""` + "\n</VirtualHost>"
		pass = "proxy_pass http://127.0.0.1:8080;"
		set  = "proxy_set_header x-forwarded-for $proxy_add_x_forwarded_for;"
	)
	for server, forgeable := range map[string]bool{
		"location / {" + pass + "}":                                                                        true,
		"location / {" + pass + set + "}":                                                                  false,
		set + "location / {" + pass + "}":                                                                  false,
		set + "location / {" + pass + "proxy_set_header Host $host; }":                                     true, // That ends inheritance.
		"location / {" + pass + "proxy_set_header X-Forwarded-For $http_x_forwarded_for; }":                true,
		"location / {" + pass + `proxy_set_header X-Forwarded-For "$http_x_forwarded_for, $remote_addr";}`: false,
		"location / { proxy_pass http://127.0.0.1:3000; }":                                                 false,
	} {
		cfg, _ := load(t, config.Flags{}, "spoofwall.yaml", "web_servers: [{apache: apache.conf}, {nginx: nginx.conf}]",
			"apache.conf", apache, "nginx.conf", "http { server {"+server+"} }")
		doubt := cfg.Plan(cfg.Survey(nil, true)).File(filepath.Join(filepath.Dir(cfg.Files[0]), "back.log")).Doubt
		if (doubt != nil) != forgeable {
			t.Errorf("with %s the doubt is %+v", server, doubt)
		}
	}
}
