package agent

import (
	"errors"
	"io/fs"

	"spoofwall/agent/config"
	"spoofwall/agent/ledger"
)

// SavedEvidence returns what the daemon of a configuration has learnt about
// whom not to ban. Where none has run, there is none.
func SavedEvidence(cfg *config.Config) (ledger.Evidence, error) {
	evidence, err := ledger.ReadEvidence(statePath(cfg.StateDir, cfg.DryRun))
	if errors.Is(err, fs.ErrNotExist) {
		return ledger.Evidence{}, nil
	}
	return evidence, err
}
