// Package fileowner keeps the files that root makes by hand, such as with
// "sudo spoofwall unban", usable for the service's own user.
package fileowner

import (
	"os"
	"path/filepath"
	"syscall"
)

// Inherit gives each path the owner of its directory, if root made it.
func Inherit(paths ...string) {
	if os.Geteuid() != 0 {
		return
	}
	for _, path := range paths {
		dir, err := os.Stat(filepath.Dir(path))
		if err != nil {
			continue
		}
		if owner := dir.Sys().(*syscall.Stat_t); owner.Uid != 0 {
			_ = os.Lchown(path, int(owner.Uid), int(owner.Gid)) // If it fails, the service names the file.
		}
	}
}
