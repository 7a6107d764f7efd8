package nspawn

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var localLink = regexp.MustCompile(`\]\(([^):#]+)[)#]`)

func checkRPM(t *testing.T, dir string) {
	rpm := only(t, filepath.Join(dir, "spoofwall-"+oldVersion+"-*.rpm"))
	query := func(args ...string) string { return run(t, append([]string{"rpm", "-qp", rpm}, args...)...) + "\n" }

	// The flags "cn" mark a configuration file that an upgrade does not replace.
	files := query("--queryformat", "[%{FILEMODES:perms} %{FILEUSERNAME} %{FILENAMES} %{FILEFLAGS:fflags}\n]")
	contains(t, files,
		"-rwxr-xr-x root /usr/bin/spoofwall ",
		"-rw-r--r-- root /etc/spoofwall/spoofwall.yaml cn",
		"-rw-r--r-- root /etc/logrotate.d/spoofwall cn",
		"drwxr-xr-x root /etc/spoofwall/rules ",
		"/usr/lib/systemd/system/spoofwall.service ",
		"/usr/lib/systemd/system/spoofwall-reload@.path ",
		"/usr/lib/systemd/system/spoofwall-reload@.service ",
		"/usr/lib/sysusers.d/spoofwall.conf ",
		"/usr/lib/tmpfiles.d/spoofwall.conf ",
		"/usr/share/spoofwall/rules/google.yaml ",
		"/usr/share/spoofwall/recipes/nginx/http.conf ",
		"/usr/share/spoofwall/recipes/apache/gate.conf ",
		"/usr/share/doc/spoofwall/THIRD-PARTY-LICENCES ",
		"/usr/share/man/man8/spoofwall.8.gz ",
		"/usr/share/man/man8/spoofwall-unban.8.gz ",
		"/usr/share/bash-completion/completions/spoofwall ",
		"/usr/share/zsh/site-functions/_spoofwall",
		"/usr/share/fish/vendor_completions.d/spoofwall.fish ")
	for line := range strings.Lines(files) {
		if strings.Contains(line, "/etc/spoofwall/rules/") || !strings.Contains(line, "spoofwall") {
			t.Errorf("the package should not own %s", line)
		}
	}
	for tag, script := range map[string]string{"POSTIN": "postinstall", "PREUN": "preremove", "POSTUN": "postremove"} {
		if got := query("--queryformat", "%{"+tag+"}"); got != read("../../systemd/scripts/"+script+".sh") {
			t.Errorf("%s is not %s.sh:\n%s", tag, script, got)
		}
	}
	contains(t, query("--requires"), "systemd\n")
}

func checkMakeInstall(t *testing.T) {
	dest := t.TempDir()
	args := []string{"make", "-C", "../..", "DIST=" + t.TempDir(), "DESTDIR=" + dest, "VERSION=" + oldVersion}
	run(t, append(args, "install")...)
	contains(t, run(t, dest+"/usr/local/bin/spoofwall", "--version"), oldVersion)
	contains(t, read(dest+"/usr/local/lib/systemd/system/spoofwall.service"), "ExecStart=/usr/local/bin/spoofwall run")
	contains(t, read(dest+"/usr/local/share/spoofwall/recipes/apache/gate.conf"), "prg:/usr/local/bin/spoofwall ", "yandex")
	docs := dest + "/usr/local/share/doc/spoofwall/"
	contains(t, read(docs+"THIRD-PARTY-LICENCES"), "github.com/miekg/dns", "The Go Authors", "Apache License")
	pages, _ := filepath.Glob(docs + "*.md")
	for _, page := range pages {
		for _, link := range localLink.FindAllStringSubmatch(read(page), -1) {
			if !exists(docs + link[1]) {
				t.Errorf("%s has the dead link %s", filepath.Base(page), link[1])
			}
		}
	}
	run(t, append(args, "uninstall")...)
	if left := run(t, "find", dest+"/usr", "-name", "*spoofwall*"); left != "" {
		t.Errorf("uninstall left:\n%s", left)
	}
}
