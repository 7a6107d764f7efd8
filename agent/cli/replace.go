package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// replaceFile writes a file in one step. That is a rename, which would put a plain
// file in the place of /dev/null or of the link /dev/stdout, so it refuses those.
func replaceFile(path string, data []byte, mode fs.FileMode, options ...renameio.Option) error {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() || filepath.Dir(path) == "/dev" {
		return fmt.Errorf("cannot write %s: it is not a plain file", path)
	}
	if err := renameio.WriteFile(path, data, mode, options...); err != nil {
		// The error itself names the temporary file.
		return fmt.Errorf("cannot write %s: %w", path, cmp.Or(errors.Unwrap(err), err))
	}
	return nil
}
