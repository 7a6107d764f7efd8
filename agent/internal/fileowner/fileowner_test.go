package fileowner_test

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"spoofwall/agent/internal/fileowner"
	"spoofwall/lab/need"
)

func TestRootHandsItsFilesOver(t *testing.T) {
	const service = 12345
	dir := t.TempDir()
	if os.Chown(dir, service, service) != nil {
		need.Missing(t, "root")
	}
	lists, file := filepath.Join(dir, "lists"), filepath.Join(dir, "lists", "a.json")
	if err := errors.Join(os.Mkdir(lists, 0o750), os.WriteFile(file, nil, 0o640)); err != nil {
		t.Fatal(err)
	}
	fileowner.Inherit(lists, file)
	if info, err := os.Stat(file); err != nil || info.Sys().(*syscall.Stat_t).Uid != service {
		t.Errorf("got %+v, %v", info, err)
	}
}
