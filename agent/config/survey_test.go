package config_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"spoofwall/agent/config"
)

const nginxConf = `http {
	log_format plain '$remote_addr [$time_local] "$http_user_agent"';
	log_format proxied '$remote_addr [$time_local] "$http_user_agent" "$http_x_forwarded_for"';
	access_log all.log;
	server { server_name a.example; access_log a.log plain; }
	server { server_name www.a.example; access_log a.log plain; }
	server { server_name b.example *.b.example; access_log b-$host.log proxied; }
	server { server_name c.example; }
	server { server_name d.example; }
}`

func TestLogsReplacesWhatIsFoundAndLogsPlusAddsToIt(t *testing.T) {
	for keys, want := range map[string]string{
		"":                      "a.log b-*.log all.log",
		"logs: []":              "a.log b-*.log all.log",
		"logs: [x]":             "x",
		"logs+: [x]":            "x a.log b-*.log all.log",
		"logs: [x]\nlogs+: [y]": "x y",
		"logs+: [all.log]":      "all.log a.log b-*.log",
	} {
		cfg, problems := load(t, config.Flags{}, "spoofwall.yaml", "web_servers: [{nginx: nginx.conf}]\n"+keys, "nginx.conf", nginxConf)
		var got []string
		for _, log := range cfg.Plan(cfg.Survey(nil, true)).Logs {
			if dir, name := filepath.Split(log.Path); dir == filepath.Dir(cfg.Files[0])+"/" {
				got = append(got, name)
			}
		}
		if !slices.Equal(got, strings.Fields(want)) || problems != "[]" {
			t.Errorf("%q gives %v and %s, want %s", keys, got, problems, want)
		}
	}
}

func TestALogKnowsItsSitesAndHowToAddForwardedFor(t *testing.T) {
	cfg, _ := load(t, config.Flags{}, "spoofwall.yaml", "web_servers: [{nginx: nginx.conf}]", "nginx.conf", nginxConf)
	dir := filepath.Dir(cfg.Files[0]) + "/"
	survey := cfg.Survey(nil, true)
	plan := cfg.Plan(survey)
	for file, want := range map[string]string{
		"a.log.2.gz":        `[a.example www.a.example] in nginx.conf:2, add "$http_x_forwarded_for" at the end of the format; then`,
		"b-x.b.example.log": "[b.example *.b.example] .",
		"all.log-20270101":  `[all.log c.example d.example] in nginx.conf:4, write "access_log all.log proxied;"`,
		"other.log":         "[] .",
	} {
		log := plan.File(dir + file)
		if got := strings.ReplaceAll(fmt.Sprintf("%v %s.", log.Sites, log.ForwardedForRemedy()), dir, ""); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", file, got, want)
		}
	}
	if cfg.Survey(survey, true) != survey {
		t.Error("an unchanged configuration was read again")
	}
}

func TestApacheIsNoMoreBelievedThanTheNginxInFrontOfIt(t *testing.T) {
	const apache = "RemoteIPHeader X-Real-IP\nRemoteIPInternalProxy 127.0.0.1\n" + `CustomLog back.log "%a %t \"%{User-Agent}i\""`
	for proxies, forgeable := range map[string]bool{"0.0.0.0/0": true, "192.0.2.0/24": false} {
		cfg, _ := load(t, config.Flags{}, "spoofwall.yaml", "web_servers: [{apache: apache.conf}, {nginx: nginx.conf}]", "apache.conf", apache,
			"nginx.conf", "http { set_real_ip_from "+proxies+"; server { location / { proxy_pass http://127.0.0.1:8080; } } }")
		doubt := cfg.Plan(cfg.Survey(nil, true)).File(filepath.Join(filepath.Dir(cfg.Files[0]), "back.log")).Doubt
		if (doubt != nil) != forgeable || forgeable && !strings.Contains(doubt.Remedy, "nginx.conf:1") {
			t.Errorf("with %s the doubt is %+v", proxies, doubt)
		}
	}
}
