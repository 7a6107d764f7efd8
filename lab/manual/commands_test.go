package manual_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io/fs"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"spoofwall/agent/cli"
	"spoofwall/agent/config"
	"spoofwall/agent/serve/control"
	"spoofwall/configs"
	"spoofwall/lab"
	"spoofwall/lab/fakedns"
	"spoofwall/lab/rig"
)

// shown returns every command line that runs spoofwall, in the docs or a help text.
func shown(t *testing.T) []string {
	var text string
	for _, page := range pages(t) {
		text += strings.Join(blocks(page, "console|sh"), "")
	}
	eachCommand(cli.Command(), func(cmd *cobra.Command) { text += cmd.Example + "\n" })
	var lines []string
	for line := range strings.Lines(text) {
		line = strings.TrimPrefix(strings.TrimSpace(line), "$ ")
		if regexp.MustCompile(`(^|\| |&& )(sudo )?spoofwall [a-z]`).MatchString(line) && !strings.HasPrefix(line, "spoofwall is") {
			lines = append(lines, line)
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// install makes the sandbox look like a server with nginx and spoofwall, at the
// default paths, with DNS and every list on its loopback.
func install(t *testing.T, host *lab.Host) (dir string) {
	dir = t.TempDir()
	self, err := os.ReadFile("/proc/self/exe")
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "spoofwall"), self, 0o755))
	for _, path := range []string{"/etc", "/var/log", "/var/lib"} {
		check(t, syscall.Mount("tmpfs", path, "tmpfs", 0, ""))
		t.Cleanup(func() { check(t, syscall.Unmount(path, syscall.MNT_DETACH)) })
	}

	zone := fakedns.New()
	zone.Canaries()
	resolver, err := host.ServeDNS(zone)
	check(t, err)
	lists, err := host.Serve("127.0.0.1:0", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/ipv6") {
			fmt.Fprint(w, `["198.18.0.1"]`)
			return
		}
		if strings.HasSuffix(r.URL.Path, "/yc.json") {
			fmt.Fprint(w, `{"prefixes": ["198.18.0.1"]}`)
			return
		}
		// An export leaves out what a shared class lists, so that must not be all there is.
		if strings.Contains(r.URL.Path, "/user-triggered-") {
			fmt.Fprint(w, strings.ReplaceAll(listBody, "198.18.0.1", "198.18.0.2"))
			return
		}
		fmt.Fprint(w, listBody)
	}))
	check(t, err)
	local := func(name string) string {
		text, _ := configs.Files.ReadFile(name)
		return strings.ReplaceAll(string(text), "https://", lists+"/")
	}
	names, _ := fs.Glob(configs.Files, "rules/*.yaml")
	for _, root := range []string{"/etc/spoofwall", dir, dir + "/new"} {
		write(t, root+"/spoofwall.yaml", fmt.Sprintf("resolvers: [%s]\n%s", resolver, local("cdns.yaml")))
		for _, name := range names {
			write(t, root+"/"+name, local(name))
		}
	}

	check(t, os.WriteFile("/etc/spoofwall/notify-urls", []byte("generic+"+lists), 0o600))

	log := rig.Line(netip.MustParseAddr("203.0.113.7"), rig.Googlebot, time.Now())
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	fmt.Fprint(w, log)
	check(t, w.Close())
	for path, text := range map[string]string{"/var/log/nginx/access.log": log, "/var/log/nginx/access.log.1": log,
		"/var/log/nginx/access.log.2.gz": zipped.String(), dir + "/access.log": log, dir + "/addresses.txt": "203.0.113.7\n"} {
		write(t, path, text)
	}
	return dir
}

const listBody = `{"prefixes": [{"ipv4Prefix": "198.18.0.1", "prefix": "198.18.0.1", "ip_prefix": "198.18.0.1", "service": "CLOUDFRONT"}],
	"data": {"prefixes": [{"prefix": "198.18.0.1"}]}, "addresses": ["198.18.0.1"], "ipRanges": ["198.18.0.1"]}`

// standIns are for the programs around spoofwall in the examples.
const standIns = `sudo() { "$@"; }; systemctl() { :; }; docker() { cat access.log; }; jq() { cat; }; `

func TestEveryCommandShownRuns(t *testing.T) {
	host := lab.Start(t).Server
	lines := shown(t)
	dir := install(t, host)

	// start runs a line in a process group of its own, so that it can be told to stop.
	start := func(line string) (stop func(), wait func()) {
		output, err := os.CreateTemp(dir, "output")
		check(t, err)
		defer output.Close()
		cmd := exec.Command("/bin/sh", "-c", "trap : TERM; "+standIns+line)
		cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = dir, output, output, &syscall.SysProcAttr{Setpgid: true}
		cmd.Env = []string{"PATH=" + dir + ":/usr/bin:/bin", "GORACE=atexit_sleep_ms=0"}
		check(t, host.Start(cmd))
		printed := func() string {
			text, _ := os.ReadFile(output.Name())
			return string(text)
		}
		wait = func() {
			if err := cmd.Wait(); err != nil {
				t.Errorf("%s: %v\n%s", line, err, printed())
			}
		}
		if strings.Contains(line, "spoofwall run") && !rig.Until(func() bool { return strings.Contains(printed(), " ready ") }) {
			t.Fatalf("%s never became ready:\n%s", line, printed())
		}
		return func() {
			rig.Until(func() bool { return printed() != "" })
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) // It may have ended with its input.
			wait()
		}, wait
	}

	var withDaemon []string
	for _, line := range lines {
		switch {
		case strings.Contains(line, "spoofwall run"):
			stop, _ := start(line)
			stop()
		case strings.Contains(line, "spoofwall cleanup"):
			_, wait := start(line)
			wait()
		default:
			withDaemon = append(withDaemon, line)
		}
	}

	stop, _ := start("spoofwall run")
	defer stop()
	cfg, err := config.Load(config.Flags{})
	check(t, err)
	_, err = control.Client{Path: cfg.ControlSocket}.Ban(t.Context(), control.BanRequest{Target: netip.MustParsePrefix("203.0.113.7/32"), For: time.Hour})
	check(t, err)
	for _, line := range withDaemon {
		if _, target, removes := strings.Cut(line, "allow --remove"); removes {
			line = "spoofwall allow" + target + " && " + line
		} else if strings.HasSuffix(line, "spoofwall setup") || strings.HasSuffix(line, "setup --undo") {
			line += " --yes --no-reload" // Nobody is here to answer, and there is no systemd.
		}
		if stop, wait := start(line); strings.Contains(line, "--follow") {
			stop()
		} else {
			wait()
		}
	}
	if len(lines) < 30 {
		t.Errorf("only %d commands were found", len(lines))
	}
}
