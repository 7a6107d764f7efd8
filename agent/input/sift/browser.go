package sift

import (
	"bytes"
	"slices"
)

var browserMarks = [][]byte{[]byte("AppleWebKit/"), []byte("Gecko"), []byte("Firefox/"), []byte("Chrome/"),
	[]byte("Safari/"), []byte("Trident/"), []byte("MSIE "), []byte("Presto/")}

// IsBrowser reports whether a User-Agent is shaped like a person's browser: it
// starts as they all do and names an engine. Robots that copy that shape add
// the URL of their owner.
func IsBrowser(userAgent []byte) bool {
	if !bytes.HasPrefix(userAgent, []byte("Mozilla/")) && !bytes.HasPrefix(userAgent, []byte("Opera/")) {
		return false
	}
	namesEngine := slices.ContainsFunc(browserMarks, func(mark []byte) bool { return bytes.Contains(userAgent, mark) })
	return namesEngine && !bytes.Contains(userAgent, []byte("://"))
}
