package ranges

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"spoofwall/agent/internal/fileowner"
	"spoofwall/rules"
)

const savedVersion = 1

// saved is a good copy on disk.
type saved struct {
	Version  int            `json:"version"`
	URL      string         `json:"url"`
	Fetched  time.Time      `json:"fetched"`
	ETag     string         `json:"etag,omitempty"`
	Modified string         `json:"last_modified,omitempty"`
	Size     int            `json:"size"`
	Prefixes []netip.Prefix `json:"prefixes"`
	Sum      string         `json:"sum"`
}

// sum shows damage that leaves the JSON valid: one changed digit would take a
// crawler's network out of the list.
func (c saved) sum() string {
	text := []byte("[")
	for i, p := range c.Prefixes {
		if i > 0 {
			text = append(text, ' ')
		}
		text = p.AppendTo(text)
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(append(text, ']')))
}

func savedPath(dir string, source rules.List) string {
	return filepath.Join(dir, fmt.Sprintf("list-%.8x.json", sha256.Sum256([]byte(source.ID()))))
}

// load returns the newest saved copy. One that cannot be used is as good as
// none, since the next download replaces it.
func (s *Store) load(source rules.List) List {
	list := List{Source: source}
	for _, dir := range s.opts.ReadDirs {
		var c saved
		data, err := os.ReadFile(savedPath(dir, source))
		if err != nil || json.Unmarshal(data, &c) != nil || c.Version != savedVersion || c.Sum != c.sum() ||
			slices.Contains(c.Prefixes, netip.Prefix{}) || !c.Fetched.After(list.Fetched) {
			continue
		}
		list = List{Source: source, Set: Snapshot{}.Union(c.Prefixes), Size: c.Size, Fetched: c.Fetched, etag: c.ETag, modified: c.Modified}
	}
	return list
}

// save marks a list as good now, and keeps it for the next start.
func (s *Store) save(list List) List {
	list.Fetched, list.Err = time.Now().UTC().Truncate(time.Second), nil
	if s.opts.SaveDir == "" {
		return list
	}
	c := saved{savedVersion, list.Source.Display(), list.Fetched, list.etag, list.modified, list.Size, list.Set.Prefixes(), ""}
	c.Sum = c.sum()
	data, err := json.Marshal(c)
	path := savedPath(s.opts.SaveDir, list.Source)
	err = errors.Join(err, os.MkdirAll(s.opts.SaveDir, 0o750))
	if err == nil {
		err = renameio.WriteFile(path, data, 0o640)
	}
	if err != nil {
		s.opts.Log.Warn("cannot save a list, so a restart will lose it", "list", list.Source.Display(), "error", err)
	}
	fileowner.Inherit(s.opts.SaveDir, path)
	return list
}
