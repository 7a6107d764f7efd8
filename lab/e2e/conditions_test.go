package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"spoofwall/lab/rig"
)

// In each, LOG stands for the start of a directive that names the site's own log.
var (
	nginxTables = `access_log off;
		map $status $errors { ~^[23] 0; default 1; }
		map $status $found { 404 0; default 1; }
		map $status $unblocked { 403 0; 444 0; default 1; }
		map $http_user_agent $human { include bots.map; default 1; }
		map $http_user_agent $unmonitored { ~*(kube-probe|ELB-HealthChecker|UptimeRobot) 0; "" 0; default 1; }
		map $request_uri $page { /health 0; ~*\.(css|js|png)$ 0; default 1; }
		map $uri $api { ~^/api/ 1; }
		geo $stranger { default 1; 10.0.0.0/8 0; }
		map "$stranger:$page" $both { "1:1" $unmonitored; default 0; }
		map $page $chained { 1 $errors; default 0; }
		map $request_time $slow { ~^0\. 0; default 1; }
		split_clients $request_id $sample { 0.01% 1; * 0; }
`
	nginxConditions = []string{
		`LOG if=$errors;`, `LOG if=$found;`, `LOG if=$unblocked;`, `LOG if=$human;`, `LOG if=$unmonitored;`, `LOG if=$page;`, `LOG if=$api;`,
		`LOG if=$stranger;`, `LOG if=$both;`, `LOG buffer=1k flush=1ms if=$chained;`, `LOG if=$slow;`, `LOG if=$sample;`, `LOG if=$http_x_debug;`,
		`access_log /var/www/logs/errors combined if=$errors; LOG;`,
		`set $keep 1; if ($http_user_agent ~* "(bot|spider)") { set $keep 0; } LOG if=$keep;`,
		`set $keep 1; if ( $uri = /health ) { set $keep 0; } LOG if=$keep;`,
		`LOG; location /a { if ($http_user_agent ~ Googlebot) { access_log off; } }`,
		`LOG; location /a { if ($http_user_agent !~ Mozilla) { access_log off; } }`,
		`LOG; location = /robots.txt { access_log off; } location ~* \.(css|png)$ { access_log off; }`,
		`LOG; location /a { access_log off; try_files $uri/ /index.php?$args; } location ~ \.php$ { empty_gif; }`,
		`LOG; location /a { try_files $uri /index.php$is_args$args; } location ~ \.php$ { access_log off; empty_gif; }`,
		`LOG; location /a { try_files $uri /app; } location /app { access_log off; return 200; }`,
		`LOG; try_files $uri/ /index.php?$args; location ~ \.php$ { access_log off; empty_gif; }`,
		`access_log off; location /a { rewrite ^ /index.php last; } location ~ \.php$ { LOG; empty_gif; }`,
		`LOG; rewrite ^/a /app; location /app { internal; access_log off; empty_gif; }`,
		`LOG; location /a { access_log off; rewrite ^ /index.php break; } location ~ \.php$ { empty_gif; }`,
		`access_log off; location /a { LOG; }`,
		`access_log off;`, `access_log /dev/null;`, `access_log syslog:server=unix:/var/log/none;`,
	}
	apacheConditions = []string{
		"BrowserMatchNoCase (bot|spider) quiet\nLOG combined env=!quiet",
		"SetEnvIf User-Agent Googlebot quiet=1\nLOG combined env=!quiet",
		"SetEnvIf User-Agent ^ELB quiet\nSetEnvIf Request_URI \\.png$ quiet\nSetEnvIf Remote_Addr ^127\\. quiet\nLOG combined env=!quiet",
		"SetEnvIf Request_URI ^/ quiet\nSetEnvIf Request_URI ^/a !quiet\nLOG combined env=!quiet",
		"LOG combined env=!never",
		"SetEnvIf Request_URI ^/api api\nLOG combined env=api",
		"SetEnvIf X-Forwarded-For . far\nLOG vhost_combined env=far\nLOG combined env=!far",
		"<Location /health>\nSetEnv quiet 1\n</Location>\nLOG combined env=!quiet",
		"RewriteEngine On\nRewriteCond %{HTTP_USER_AGENT} googlebot [NC,OR]\nRewriteCond %{HTTP_USER_AGENT} Slurp\nRewriteRule ^ - [E=quiet:1]\nLOG combined env=!quiet",
		"RewriteEngine On\nRewriteRule ^/health - [E=quiet:1]\nLOG combined env=!quiet",
		`LOG combined "expr=%{REQUEST_STATUS} >= 400"`,
		`LOG combined "expr=%{REQUEST_STATUS} -in {'200','304'}"`,
		`LOG combined "expr=!(%{REQUEST_URI} =~ m#^/health# || -R '10.0.0.0/8') && -z reqenv('quiet')"`,
		`LOG combined "expr=%{HTTP_USER_AGENT} !~ /BOT/i"`,
		`LOG combined "expr=req('User-Agent') != 'monitor'"`,
		`LOG "%h %t \"%r\" \"%400,501{User-agent}i\""`,
		`LOG "%h %t \"%r\" \"%!200{User-agent}i\""`,
		`LOG "%h %t \"%r\" \"%!200,304{Referer}i\" \"%!408{User-agent}i\""`,
		`CustomLog "|/bin/cat" combined`,
	}
)

// The servers themselves say which conditions lose a claim.
func TestJustTheConditionsThatLoseClaimsAreReported(t *testing.T) {
	t.Parallel()
	for program, conditions := range map[string][]string{"nginx": nginxConditions, "apache2": apacheConditions} {
		t.Run(program, func(t *testing.T) {
			files := apacheWith(map[string]string{})
			if program == "nginx" {
				files = map[string]string{"/var/log/nginx/": "", "/etc/nginx/bots.map": "~*(google|bing)bot 0;", nginxConf: nginxMain(nginxTables + "include sites/*;")}
			}
			files["/var/www/logs/"], files["/var/www/html/a-page"] = "", "text"
			site := func(i int) string { return fmt.Sprintf("s%d.example", i) }
			for i, condition := range conditions {
				if log := "/var/www/logs/" + site(i); program == "nginx" {
					files["/etc/nginx/sites/"+site(i)] = fmt.Sprintf("server { listen 80; server_name %s; root /var/www/html;\n%s }",
						site(i), strings.ReplaceAll(condition, "LOG", "access_log "+log+" combined"))
				} else {
					files["/etc/apache2/sites-enabled/"+site(i)+".conf"] = apacheSite(site(i), "DocumentRoot /var/www/html\n"+strings.ReplaceAll(condition, "LOG", "CustomLog "+log))
				}
			}
			h := newWebHost(t, files)
			h.serve(program)
			for i := range conditions {
				h.claim(site(i), "/a-page")
				h.claim(site(i), "/a-gap")
			}
			h.start()
			h.warns("site not logged", 1)
			checked, _ := h.Do("check")
			for i, condition := range conditions {
				log, _ := os.ReadFile(h.real("/var/www/logs/" + site(i)))
				loses, reported := strings.Count(string(log), rig.Googlebot) < 2, false
				for _, w := range h.status().Warnings {
					reported = reported || strings.Contains(w.Detail, " "+site(i)+",")
					if w.Name == "site not logged" && (w.Minor || !strings.Contains(w.Remedy, "in /etc/")) {
						t.Fatalf("got %+v", w)
					}
				}
				if reported != loses || strings.Contains(checked, " "+site(i)+",") != loses {
					t.Errorf("%s\nloses claims: %t, but reported: %t", condition, loses, reported)
				}
			}
		})
	}
}

func TestAPanelsPipeToTheFoundLogsIsNoGap(t *testing.T) {
	t.Parallel()
	for pipe, found := range map[string]bool{
		"|/usr/local/cpanel/bin/splitlogs --dir=/var/log/apache2/domlogs --main=a.example":     true,
		"| /usr/local/ispconfig/server/scripts/vlogger -s access.log /var/log/ispconfig/httpd": true,
		"|/usr/bin/vlogger -s access.log /var/log/vlogger":                                     false,
	} {
		t.Run(filepath.Base(pipe), func(t *testing.T) {
			files := apacheWith(map[string]string{"/var/log/apache2/domlogs/": "", "/var/log/ispconfig/httpd/": ""})
			files["/etc/apache2/sites-enabled/a.conf"] = apacheSite("a.example", `CustomLog "`+pipe+`" combined`)
			if checked, _ := newWebHost(t, files).Do("check"); strings.Contains(checked, "on a.example,") == found {
				t.Errorf("%s:\n%s", pipe, checked)
			}
		})
	}
}

func (h webHost) claim(site, path string) { h.t.Helper(); h.fetch(nameless, site, path) }

func TestARemovedConditionCountsOnceTheServerHasReadIt(t *testing.T) {
	conf := func(errorsOnly string) string {
		return nginxMain("map $status $loggable { ~^[23] " + errorsOnly + "; default 1; }\n" + nginxSite("a.example", "access_log "+siteLog+" combined if=$loggable;"))
	}
	h := newWebHost(t, map[string]string{"/var/log/nginx/": "", "/var/www/logs/": "", nginxConf: conf("0")})
	h.serve("nginx")
	h.start()
	h.contains(h.warns("site not logged", 1), "a.example", "if=$loggable", nginxConf+":8")
	h.put(nginxConf, conf("1"))
	h.until("only the reload is missing", func() bool {
		w, _ := h.warning("site not logged")
		return strings.HasPrefix(w.Remedy, "reload the web server")
	})
	h.reloadNginx()
	h.recovers("site not logged")
	h.ask(nameless, "a.example")
	h.onlyBanned(nameless)
}
