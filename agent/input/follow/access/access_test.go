package access

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"spoofwall/lab/need"
)

var nobody = User{Name: "nobody", UID: 65534, Groups: []uint32{65534}}

// With this variable set, the test program says what nobody would be told.
const askVariable = "SPOOFWALL_TEST_CLOSED_LOG"

func TestMain(m *testing.M) {
	if log := os.Getenv(askVariable); log != "" {
		if closed := Check(log, Self()); closed != nil {
			fmt.Print(closed.Remedy().Script())
		}
		return
	}
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func asNobody(cmd *exec.Cmd) *exec.Cmd {
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody.UID, Gid: nobody.UID}}
	return cmd
}

func readable(path string) bool { return asNobody(exec.Command("cat", path)).Run() == nil }

func shell(t *testing.T, script string) {
	t.Helper()
	if out, err := exec.Command("bash", "-ec", "sudo() { \"$@\"; }\n"+script).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// site makes home/logs/NAME, and a secret beside the log and one above it.
func site(t *testing.T, name string, home, logs, file fs.FileMode, gid int) (log string) {
	if os.Getuid() != 0 {
		need.Missing(t, "root, who alone can make files of other users")
	}
	need.Program(t, "setfacl")
	top := t.TempDir()
	must(t, os.Chmod(filepath.Dir(top), 0o755))
	dir := filepath.Join(top, "home", "logs")
	log = filepath.Join(dir, name)
	must(t, os.MkdirAll(dir, 0o755))
	for path, mode := range map[string]fs.FileMode{log: file, log + ".1": file, dir + "/secret": 0o640, dir + "/../secret": 0o640} {
		must(t, errors.Join(os.WriteFile(path, []byte("text\n"), mode), os.Chmod(path, mode), os.Chown(path, 0, gid)))
	}
	must(t, errors.Join(os.Chmod(dir, logs), os.Chown(dir, 0, gid), os.Chmod(filepath.Dir(dir), home)))
	return log
}

func TestRemedyOpensTheLogForGoodAndNothingElse(t *testing.T) {
	const siteGroup = 4242
	for name, c := range map[string]struct {
		home, logs, file fs.FileMode
		gid              int
		pattern          string
		rounds           int // that the user needs, who cannot see behind a closed directory
	}{
		"group root":       {0o755, 0o755, 0o640, 0, "access.log", 1},
		"HestiaCP":         {0o755, 0o751, 0o640, siteGroup, "*.log", 1},
		"closed directory": {0o755, 0o700, 0o640, 0, "access.log", 1},
		"closed home":      {0o750, 0o755, 0o644, siteGroup, "access.log", 1},
		"all closed":       {0o700, 0o750, 0o640, siteGroup, "../*/access.log", 2},
	} {
		for _, asker := range []string{"root", "the user"} {
			t.Run(name+" asked by "+asker, func(t *testing.T) {
				log := site(t, "access.log", c.home, c.logs, c.file, c.gid)
				dir := filepath.Dir(log)
				pattern := filepath.Join(dir, c.pattern)
				if readable(log) {
					t.Fatal("the log is open already")
				}
				if asker == "root" {
					shell(t, Check(pattern, nobody).Remedy().Script())
				}
				for i := 0; asker != "root" && i < c.rounds; i++ {
					cmd := asNobody(exec.Command("/proc/self/exe"))
					cmd.Env = []string{askVariable + "=" + pattern}
					script, err := cmd.Output()
					must(t, err)
					shell(t, string(script))
				}
				for _, create := range []string{"create", fmt.Sprintf("create %o root root", c.file), "copytruncate"} {
					if closed := Check(pattern, nobody); closed != nil || !readable(log) || !readable(log+".1") {
						t.Fatalf("still closed before %q: %v", create, closed)
					}
					own := t.TempDir()
					must(t, os.WriteFile(own+"/config", fmt.Appendf(nil, "%s {\nrotate 3\n%s\n}\n", log, create), 0o644))
					shell(t, fmt.Sprintf("%s --force --state %s/state %[2]s/config", need.Program(t, "logrotate"), own))
				}
				if !readable(log) || !readable(log+".1") || readable(dir+"/secret") || readable(dir+"/../secret") {
					t.Error("the logs are closed again, or a secret is open")
				}
			})
		}
	}
}

func TestNamesStayTextInCommands(t *testing.T) {
	for _, name := range []string{"a b.log", "it's $(false);`false`.log", "[a]*.log", "new\nline\x1b\xff'.log"} {
		log := site(t, name, 0o755, 0o750, 0o640, 0)
		closed := Check(log, nobody)
		if strings.ContainsAny(closed.Error(), "\n\x1b") {
			t.Errorf("control characters in %q", closed)
		}
		shell(t, closed.Remedy().Script())
		if !readable(log) {
			t.Errorf("%q is still closed", name)
		}
	}
}

func TestLinkIsJudgedByItsTarget(t *testing.T) {
	log := site(t, "access.log", 0o755, 0o755, 0o640, 0)
	link := filepath.Join(log, "../../link.log")
	must(t, os.Symlink("logs/access.log", link))
	shell(t, Check(link, nobody).Remedy().Script())
	if !readable(link) {
		t.Error("the link is still closed")
	}
}

func TestMessages(t *testing.T) {
	adm, err := user.LookupGroup(logGroup)
	must(t, err)
	daemon := User{Name: service, UID: 999}
	file := func(path string, gid uint32, mode fs.FileMode) *Closed {
		return &Closed{User: daemon, Log: path, Files: "a.log*", Obstacles: []Obstacle{{Path: path, GID: gid, Mode: mode, Needs: Read}}}
	}
	docker := &Closed{User: daemon, Log: "/var/lib/docker/containers/*/*.log", Hidden: true,
		Obstacles: []Obstacle{{Path: "/var/lib/docker", Mode: fs.ModeDir | 0o710, Needs: Enter}}}
	for _, c := range []struct {
		closed      *Closed
		want, never string
	}{
		{file("/srv/a.log", parseID(adm.Gid), 0o640), "sudo usermod -aG adm spoofwall && sudo systemctl restart spoofwall", "setfacl"},
		{file("/srv/a.log", parseID(adm.Gid), 0o600), "created with mode 0640", "usermod"},
		{file("/srv/a.log", 0, 0o640), "/srv/a.log belongs to root:root with mode 0640", "usermod"},
		{file("/var/log/a.log", 0, 0o640), "postrotate", "setfacl -d"},
		{docker, "mounted from the host", "sudo"},
		{&Closed{User: daemon}, "SELinux", "sudo"},
	} {
		if got := c.closed.Error(); !strings.Contains(got, c.want) || strings.Contains(got, c.never) || !errors.Is(c.closed, fs.ErrPermission) {
			t.Errorf("got %q, want %q and no %q", got, c.want, c.never)
		}
	}
}

func TestLookup(t *testing.T) {
	if got, err := Lookup("nobody"); err != nil || got.UID != nobody.UID || len(got.Groups) == 0 {
		t.Errorf("got %v, %v", got, err)
	}
}
