package control

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func TestTheSocketsModeDoesNotDependOnTheUmask(t *testing.T) {
	for _, umask := range []int{0, 0o022, 0o077} {
		for _, dir := range []string{"short", strings.Repeat("long", 30)} {
			path := filepath.Join(t.TempDir(), dir, "control.sock")
			before := syscall.Umask(umask)
			listener, err := Listen(path)
			syscall.Umask(before)
			if err != nil {
				t.Fatal(err)
			}
			if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o660 {
				t.Errorf("with the umask %03o, the socket is %v (%v)", umask, info, err)
			}
			listener.Close()
		}
	}
}

func TestListeningLeavesOtherFilesTheirModes(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	dir := t.TempDir()
	var listening sync.WaitGroup
	defer listening.Wait()
	listening.Go(func() {
		for range 1000 {
			listener, err := Listen(filepath.Join(dir, "control.sock"))
			if err != nil {
				t.Error(err)
				return
			}
			listener.Close()
		}
	})
	for range 1000 {
		path := filepath.Join(dir, "lists")
		if err := os.Mkdir(path, 0o750); err != nil {
			t.Fatal(err)
		}
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o750 || os.Remove(path) != nil {
			t.Fatalf("a directory made meanwhile is %v (%v)", info, err)
		}
	}
}
