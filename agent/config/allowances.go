package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"spoofwall/agent/internal/fileowner"
	"spoofwall/agent/record"
	"spoofwall/agent/serve/control"
	"spoofwall/rules/syntax"
)

// MaxAllowances is how many entries "spoofwall allow" keeps. Longer lists belong under allow.
const MaxAllowances = 10_000

// allowancesFile is what "spoofwall allow" keeps in the state directory.
type allowancesFile struct {
	Version int                 `json:"version"`
	Allowed []control.Allowance `json:"allowed"`
}

func (c *Config) allowancesPath() string { return filepath.Join(c.StateDir, "allowed.json") }

// readAllowances finds none for a user to whom the state is closed.
func (c *Config) readAllowances(problems *syntax.Problems) {
	path := c.allowancesPath()
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) {
		return
	}
	var file allowancesFile
	if err == nil {
		err = json.Unmarshal(text, &file)
	}
	if err == nil && (file.Version != 1 || slices.ContainsFunc(file.Allowed, func(a control.Allowance) bool { return !a.Target.IsValid() })) {
		err = errors.New("it is not of format 1")
	}
	if err != nil {
		problems.Add(syntax.Pos{File: path}, `cannot be read: %v; move it away, and run "spoofwall allow" again for each address`, err)
	}
	c.allowances = file.Allowed
}

// allowed yields the allow list in force: the configuration's, and what "spoofwall allow" has added.
func (c *Config) allowed(now time.Time) iter.Seq[control.Allowance] {
	return func(yield func(control.Allowance) bool) {
		for _, entry := range c.Allow {
			if entry.Active(now) && !yield(control.Allowance{Target: entry.Address, Note: entry.Note, Until: entry.Until, File: entry.Origins.Of("").File}) {
				return
			}
		}
		for _, a := range c.allowances {
			if a.Active(now) && !yield(a) {
				return
			}
		}
	}
}

// Allowed returns that list.
func (c *Config) Allowed(now time.Time) []control.Allowance { return slices.Collect(c.allowed(now)) }

// ChangeAllowances saves a change by "spoofwall allow", whole or not at all, and
// returns the configuration with it. The caller holds the state directory.
func (c *Config) ChangeAllowances(change control.AllowRequest, now time.Time) (*Config, error) {
	kept := slices.DeleteFunc(slices.Clone(c.allowances), func(a control.Allowance) bool { return !a.Active(now) })
	for _, target := range change.Remove {
		i := slices.IndexFunc(kept, func(a control.Allowance) bool { return a.Target == target })
		if i < 0 {
			return nil, c.whyNotRemoved(target, now)
		}
		kept = slices.Delete(kept, i, i+1)
	}
	for _, added := range change.Add {
		if !added.Target.IsValid() || added.Target.Bits() < 8 {
			return nil, fmt.Errorf("%s is too wide to allow; to ban nobody, set dry_run", added.Target)
		}
		added.Note, added.File = added.Note[:min(len(added.Note), record.MaxText)], ""
		kept = append(slices.DeleteFunc(kept, func(a control.Allowance) bool { return a.Target == added.Target }), added)
	}
	if len(kept) > MaxAllowances {
		return nil, fmt.Errorf("at most %d entries can be kept this way; put long lists under allow in the configuration", MaxAllowances)
	}
	path := c.allowancesPath()
	if err := renameio.WriteFile(path, record.AppendJSON(nil, allowancesFile{1, kept}), 0o640, renameio.WithTempDir(c.StateDir)); err != nil {
		return nil, fmt.Errorf("save the allow list: %w", err)
	}
	fileowner.Inherit(path)
	next := *c
	next.allowances = kept
	return &next, nil
}

func (c *Config) whyNotRemoved(target netip.Prefix, now time.Time) error {
	for a := range c.allowed(now) {
		if a.Target.Overlaps(target) && a.File != "" {
			return fmt.Errorf("%s is allowed by %s; take it out there, and reload", record.Subject(a.Target), a.File)
		} else if a.Target.Overlaps(target) {
			return fmt.Errorf("%s has no entry of its own; the list has %s", record.Subject(target), record.Subject(a.Target))
		}
	}
	return fmt.Errorf("%s is not on the allow list", record.Subject(target))
}
