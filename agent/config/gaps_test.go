package config_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"spoofwall/agent/config"
)

func TestAGapCountsUnlessAFollowedLogHasTheClaims(t *testing.T) {
	const (
		errorsOnly = "access_log errors.log combined if=$errors;"
		syslog     = "access_log syslog:server=unix:/dev/log;"
		logged     = "<VirtualHost *:8080>\nServerName a.example\nCustomLog back.log \"%h %t %{User-Agent}i\"\n</VirtualHost>"
	)
	unlogged := func(directives string) string {
		return "<VirtualHost *:80>\nServerName b.example\n" + directives + "\n</VirtualHost>\n"
	}
	for _, c := range []struct{ keys, site, apache, want string }{
		{site: errorsOnly, want: "nginx.conf:2"},
		{site: errorsOnly + "access_log all.log;"},
		{site: errorsOnly + "access_log all.log;", keys: "logs: [errors.log]", want: "nginx.conf:2"},
		{site: errorsOnly + "access_log all.log;", keys: "skip_logs: [all.log]", want: "nginx.conf:2"},
		{site: errorsOnly, keys: "skip_logs: [err*]"},
		{site: errorsOnly, keys: "logs: [other.log]"},
		{site: errorsOnly, apache: logged},
		{site: errorsOnly + "return 301 https://a.example;"},
		{site: "access_log a.log combined if=$set_by_lua;", want: "minor nginx.conf:2"},
		{site: "access_log a.log combined if=$loop;", want: "minor nginx.conf:2"},
		{site: "access_log off;", want: "nginx.conf:2"},
		{site: "access_log off;", keys: "logs+: [{journal: web}]", want: "nginx.conf:2"},
		{site: "access_log off;", keys: "logs: [other.log]", want: "minor nginx.conf:2"},
		{site: "access_log off; include missing;", want: "minor nginx.conf:2"},
		{site: "access_log off; listen 127.0.0.1:81;"},
		{site: "access_log off; location /api { access_log api.log; }"},
		{site: "access_log off; location / { deny all; }"},
		{site: "access_log a.log; location / { try_files $uri @app; } location @app { access_log off; }", want: "nginx.conf:2"},
		{site: "access_log a.log; } server { access_log off;"},
		{site: "access_log a.log combined buffer=64k;", want: "minor nginx.conf:2"},
		{site: "access_log a.log combined buffer=64k flush=1m;"},
		{site: "access_log /tmp;", want: "nginx.conf:2"},
		{site: "access_log off; rewrite ^ https://b.example$request_uri? permanent;"},
		{site: "access_log off; location / { rewrite ^/(.*)$ https://b.example/$1; }"},
		{site: "access_log off; rewrite ^/old /new permanent;", want: "nginx.conf:2"},
		{site: "access_log off; location / { rewrite ^ /a$uri last; }", want: "nginx.conf:2"},
		{site: "access_log off; ssl_reject_handshake on;"},
		{site: "access_log off; location / { internal; }"},
		{site: "access_log off; location /status { stub_status; }"},
		{site: "access_log off; root /srv; location /status { stub_status; }", want: "nginx.conf:2"},
		{site: "access_log a.log; } server { server_name ~^.+$; access_log off;", want: "nginx.conf:2"},
		{site: "access_log a.log combined if=$half;", want: "nginx.conf:2"},
		{site: syslog, want: "nginx.conf:2"},
		{site: syslog, keys: "logs+: [{journal: web}]"},
		{apache: "<VirtualHost *:80>\nServerName b.example\n</VirtualHost>", want: "apache.conf:1"},
		{apache: "<VirtualHost *:80>\nServerName b.example\nRedirect permanent / https://b.example/\n</VirtualHost>"},
		{apache: unlogged("RedirectMatch 301 ^/(.*)$ https://c.example/$1")},
		{apache: unlogged("Redirect 404 /")},
		{apache: unlogged("Redirect /old /"), want: "apache.conf:1"},
		{apache: unlogged("<Location />\nRequire all denied\n</Location>")},
		{apache: unlogged("DocumentRoot /srv\nRewriteCond %{SERVER_NAME} =b.example\nRewriteRule ^ https://%{SERVER_NAME}%{REQUEST_URI} [END,NE,R=permanent]")},
		{apache: unlogged("RewriteRule ^/old https://c.example/ [R]"), want: "apache.conf:1"},
		{apache: "SetEnvIf Host ^c quiet\nCustomLog b.log \"%h %t %{User-Agent}i\" env=!quiet\n" + unlogged("") + "<VirtualHost *:80>\nServerName c.example\n</VirtualHost>", want: "apache.conf:2"},
		{apache: "<VirtualHost *:8080>\nServerName a.example\n</VirtualHost>"},
	} {
		cfg, _ := load(t, config.Flags{}, "spoofwall.yaml", "web_servers: [{nginx: nginx.conf}, {apache: apache.conf}]\n"+c.keys, "apache.conf", c.apache+"\nTimeout 1",
			"nginx.conf", "http { map $status $errors { ~^[23] 0; default 1; } map $loop $loop { default $loop; } map $status $half { 200 $set_by_lua; }\nserver { server_name a.example; "+c.site+" } }")
		got := ""
		for _, gap := range cfg.Plan(cfg.Survey(nil, true)).Gaps {
			place, _, _ := strings.Cut(gap.Remedy, ",")
			got += map[bool]string{true: "minor "}[gap.Minor] + filepath.Base(place)
		}
		if got != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}

func TestGapsFollowTheRules(t *testing.T) {
	const conf = `http { map $http_user_agent $a { ~bingbot 0; default 1; } server { access_log a.log combined if=$a; } }`
	cfg, _ := load(t, config.Flags{}, "spoofwall.yaml", "web_servers: [{nginx: nginx.conf}]", "nginx.conf", conf)
	survey := cfg.Survey(nil, true)
	stricter, problems := load(t, config.Flags{}, "spoofwall.yaml", fmt.Sprintf("web_servers: [{nginx: %s}]", survey.Servers[0].Path), "rules/bing.yaml", "on_impostor: ban")
	if before, after := cfg.Plan(survey).Gaps, stricter.Plan(stricter.Survey(survey, true)).Gaps; len(before) != 0 || len(after) != 1 {
		t.Errorf("got %v, then %v and %s", before, after, problems)
	}
}

func TestATableThatNoLogDependsOnIsNotRead(t *testing.T) {
	cfg, _ := load(t, config.Flags{}, "spoofwall.yaml", "web_servers: [{nginx: nginx.conf}]",
		"nginx.conf", "http { geo $banned { include missing; } server { access_log a.log; set $block $banned; if ($banned) { set $block 1; } } }")
	if problems := cfg.Survey(nil, true).Servers[0].Problems; len(problems) > 0 {
		t.Errorf("got %v", problems)
	}
}

func TestTheGapsOfThousandsOfSitesAreFoundQuickly(t *testing.T) {
	var nginx, apache strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&nginx, "server { server_name n%d.example; access_log syslog:server=unix:/dev/log; }\n", i)
		fmt.Fprintf(&apache, "BrowserMatchNoCase Bad%[1]dbot bad\n<VirtualHost *:80>\nServerName a%[1]d.example\nCustomLog %[1]d.log \"%%h %%t %%{User-Agent}i\" env=!bad\n</VirtualHost>\n", i)
	}
	cfg, _ := load(t, config.Flags{}, "spoofwall.yaml", "web_servers: [{nginx: nginx.conf}, {apache: apache.conf}]\nlogs+: [syslog.log]",
		"nginx.conf", "http {"+nginx.String()+"}", "apache.conf", apache.String())
	start := time.Now()
	if gaps := cfg.Plan(cfg.Survey(nil, true)).Gaps; len(gaps) > 0 || time.Since(start) > 20*time.Second {
		t.Errorf("got %v after %v", gaps, time.Since(start))
	}
}
