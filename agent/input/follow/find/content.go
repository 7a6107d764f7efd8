package find

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"spoofwall/agent/input/follow/access"
)

// Encoding is how a file holds its text.
type Encoding int

// The encodings that the first bytes of a file reveal.
const (
	Plain Encoding = iota
	Gzip
	Zstd
	Bzip2
	XZ
	BOM // UTF-16, or UTF-8 with a byte order mark
)

// Compressed reports whether the text has to be unpacked.
func (e Encoding) Compressed() bool { return e != Plain && e != BOM }

// SniffLen is the most that Sniff looks at.
const SniffLen = 5

var magics = map[string]Encoding{
	"\x1f\x8b":         Gzip,
	"\x28\xb5\x2f\xfd": Zstd,
	"\x50\x2a\x4d\x18": Zstd, // the skippable frame that pzstd starts with
	"BZh":              Bzip2,
	"\xfd7zXZ":         XZ,
	"\xff\xfe":         BOM,
	"\xfe\xff":         BOM,
	"\xef\xbb\xbf":     BOM,
}

// Sniff names the encoding of a file that starts with head.
func Sniff(head []byte) Encoding {
	start := string(head[:min(len(head), SniffLen)])
	for magic, encoding := range magics {
		if strings.HasPrefix(start, magic) {
			return encoding
		}
	}
	return Plain
}

// Explain words a failure to reach a log, with the next step. For a closed
// log, the error wraps an *access.Closed.
func Explain(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	switch {
	case Missing(err):
		return fmt.Errorf("%s: %w; check the path", name, err)
	case errors.Is(err, fs.ErrPermission):
		self := access.Self()
		return fmt.Errorf("%s: %w", name, cmp.Or(access.Check(name, self), &access.Closed{User: self, Log: name}))
	}
	return fmt.Errorf("%s: %w", name, err)
}
