package denyfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

// File is one deny file.
type File struct {
	Path   string
	Format Format
}

// Format is the layout of a deny file.
type Format uint8

// The layouts.
const (
	Plain Format = iota
	Nginx
	HAProxy
)

// Names lists the layouts as the configuration spells them.
func (Format) Names() []string { return []string{"plain", "nginx", "haproxy"} }

func (f Format) text(targets []netip.Prefix) []byte {
	var text []byte
	for _, target := range targets {
		text = target.AppendTo(text)
		if f == Nginx {
			text = append(text, " 1;"...)
		}
		text = append(text, '\n')
	}
	return text
}

// Empty leaves the files with no entries.
func Empty(files []File) error {
	_, err := write(files, nil)
	return err
}

// Remove takes the entries of lifted bans out of the files while no Mirror
// runs. It adds nothing, since nothing would end an entry on time.
func Remove(files []File, targets []netip.Prefix) error {
	lifted := make(map[string]bool, len(targets))
	for _, target := range targets {
		lifted[target.String()] = true
	}
	var errs []error
	for _, file := range files {
		errs = append(errs, remove(file.Path, lifted))
	}
	return errors.Join(errs...)
}

func remove(path string, lifted map[string]bool) error {
	old, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var kept []byte
	for line := range strings.Lines(string(old)) {
		// Every layout starts a line with the target.
		target, _, _ := strings.Cut(strings.TrimSpace(line), " ")
		if !lifted[target] {
			kept = append(kept, line...)
		}
	}
	if len(kept) == len(old) {
		return nil
	}
	return replace(path, kept)
}

// write leaves alone a file that is right already, to spare the web server a reload.
func write(files []File, targets []netip.Prefix) (changed bool, err error) {
	var errs []error
	for _, file := range files {
		text := file.Format.text(targets)
		if old, err := os.ReadFile(file.Path); err == nil && bytes.Equal(old, text) {
			continue
		}
		changed = true
		errs = append(errs, replace(file.Path, text))
	}
	return changed, errors.Join(errs...)
}

func replace(path string, text []byte) error {
	if err := renameio.WriteFile(path, text, 0o640, renameio.WithTempDir(filepath.Dir(path))); err != nil {
		// A file that cannot be kept true is better empty, which takes no disk space.
		_ = os.Truncate(path, 0)
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}
