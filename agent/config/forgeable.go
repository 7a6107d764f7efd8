package config

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"spoofwall/agent/input/webserver"
	"spoofwall/agent/internal/fileowner"
)

// forgeablePath is a file that exists only while some log's address can be forged.
func (c *Config) forgeablePath() string { return filepath.Join(c.StateDir, "forgeable.json") }

func (s *Survey) noteForgeable(server *webserver.View, w webserver.Writer) {
	if w.Doubt == nil {
		return
	}
	f := webserver.Forgeable{Server: server.Path, Log: w.Path, Cause: w.Doubt.Cause, Setting: w.Doubt.Pos.File}
	if !slices.Contains(s.forgeable, f) {
		s.forgeable = append(s.forgeable, f)
	}
}

// SaveForgeable keeps the survey's doubts for the next start, when the web
// server may still run with a setting that its files no longer have. It
// tries once for each survey.
func (c *Config) SaveForgeable(s *Survey) error {
	if s.saved.Swap(true) {
		return nil
	}
	path := c.forgeablePath()
	if len(s.forgeable) == 0 {
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	}
	text, err := json.Marshal(s.forgeable)
	if err != nil {
		return err
	}
	defer fileowner.Inherit(path)
	return renameio.WriteFile(path, text, 0o640, renameio.WithTempDir(c.StateDir))
}

// savedForgeable returns nothing if the file is missing, closed or damaged. The
// web server's files then decide alone, as at a first start.
func (c *Config) savedForgeable() (known []webserver.Forgeable) {
	text, err := os.ReadFile(c.forgeablePath())
	if err != nil || json.Unmarshal(text, &known) != nil {
		return nil
	}
	return known
}
