package denyfile

import (
	"context"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"spoofwall/agent/health"
)

func TestRemoveTakesOutOnlyWhatWasLifted(t *testing.T) {
	dir, prefix := t.TempDir(), netip.MustParsePrefix
	files := []File{{filepath.Join(dir, "plain"), Plain}, {filepath.Join(dir, "nginx"), Nginx}}
	lifted := []netip.Prefix{prefix("203.0.113.1/32"), prefix("2001:db8::/64")}
	if _, err := write(files, append(lifted, prefix("203.0.113.11/32"), prefix("2001:db8::1/128"))); err != nil {
		t.Fatal(err)
	}
	absent := File{Path: filepath.Join(dir, "absent")}
	if err := Remove(append(files, absent), lifted); err != nil || !missing(absent) {
		t.Errorf("got %v; the absent file was made: %t", err, !missing(absent))
	}
	for i, want := range []string{"203.0.113.11/32\n2001:db8::1/128\n", "203.0.113.11/32 1;\n2001:db8::1/128 1;\n"} {
		if got, _ := os.ReadFile(files[i].Path); string(got) != want {
			t.Errorf("%s holds %q, want %q", files[i].Path, got, want)
		}
	}
}

func TestAFailingFileHoldsUpNoOther(t *testing.T) {
	run(t, func(r running) {
		r.mirror.Configure(append(r.files, File{Path: r.path + ".absent/deny"}))
		time.Sleep(5 * time.Minute)
		for _, length := range []time.Duration{time.Hour, 0, time.Hour, 0} {
			r.set("203.0.113.1/32", length)
			r.after(soon, r.path, map[bool]string{true: "203.0.113.1/32\n"}[length > 0])
		}
	})
}

// stuck is bans that cannot be read until it is closed.
type stuck struct {
	*bans
	release chan struct{}
}

func (s stuck) Revision() int64 {
	<-s.release
	return 1
}

// If Configure waited, synctest would report the deadlock.
func TestConfigureDoesNotWaitForAWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		source := stuck{&bans{}, make(chan struct{})}
		mirror := New(source, new(health.Board))
		go mirror.Run(ctx)
		synctest.Wait()
		first, last := File{Path: filepath.Join(t.TempDir(), "first")}, File{Path: filepath.Join(t.TempDir(), "last")}
		mirror.Configure([]File{first})
		mirror.Configure([]File{last})
		close(source.release)
		synctest.Wait()
		if !missing(first) || missing(last) {
			t.Error("the last configuration is not the one in force")
		}
	})
}
