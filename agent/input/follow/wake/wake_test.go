package wake

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func listen(t *testing.T, path string) (written chan bool, stop func()) {
	t.Helper()
	written = make(chan bool, 100)
	stop, err := Watch(path, func(w bool) { written <- w })
	if err != nil {
		t.Fatal(err)
	}
	return written, stop
}

func writeAndHear(t *testing.T, path string, listeners ...chan bool) {
	t.Helper()
	for _, written := range listeners {
		for len(written) > 0 {
			<-written
		}
	}
	if err := os.WriteFile(path, []byte("x"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, written := range listeners {
		for heard := false; !heard; {
			select {
			case heard = <-written:
			case <-time.After(30 * time.Second):
				t.Fatal("no write event")
			}
		}
	}
}

func TestListenersShareANameAndCanReturn(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	for range 20 {
		first, stopFirst := listen(t, path)
		second, stopSecond := listen(t, path)
		writeAndHear(t, path, first, second)
		stopFirst()
		writeAndHear(t, path, second)
		stopSecond()
	}
}

func TestReplacedDirectory(t *testing.T) {
	dir := t.TempDir()
	a, b := filepath.Join(dir, "a"), filepath.Join(dir, "b")
	early, stop := listen(t, a)
	defer stop()
	if err := os.Rename(dir, dir+".old"); err != nil {
		t.Fatal(err)
	}
	if _, err := Watch(b, nil); err == nil {
		t.Fatal("watched a missing directory")
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	late, stop := listen(t, b)
	defer stop()
	writeAndHear(t, a, early)
	writeAndHear(t, b, late)
}
