package agent

import (
	"errors"
	"io/fs"

	"spoofwall/agent/ledger"
)

// SavedEvidence returns what the daemon of a state directory has learnt about
// whom not to ban. Where none has run, there is none.
func SavedEvidence(stateDir string) (ledger.Evidence, error) {
	evidence, err := ledger.ReadEvidence(statePath(stateDir, false))
	if errors.Is(err, fs.ErrNotExist) {
		return ledger.Evidence{}, nil
	}
	return evidence, err
}
