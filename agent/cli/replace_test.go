package cli

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestOnlyAPlainFileIsReplaced(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	err := replaceFile(pipe, []byte("text"), 0o644)
	if info, _ := os.Lstat(pipe); err == nil || info.Mode().Type() != fs.ModeNamedPipe {
		t.Errorf("the pipe is now %v, with the error %v", info.Mode(), err)
	}
}
