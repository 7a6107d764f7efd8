package policy

import (
	"slices"
	"time"
)

// Count applies a rule's threshold of n requests within a window. It holds the
// Unix times of at most n requests, in order. The zero value has seen none.
type Count []int64

// Add counts a request, which may be older than the last. Once the threshold is
// met it stays met, so that later requests cannot undo what earlier ones earned.
func (c *Count) Add(unix int64, n int, window time.Duration) {
	if c.Reached(n, window) {
		return
	}
	i, _ := slices.BinarySearch(*c, unix+1)
	*c = slices.Insert(*c, i, unix)
	if len(*c) > n && !c.Reached(n, window) {
		*c = slices.Delete(*c, 0, len(*c)-n)
	}
}

// Renew is Add for requests that have had their decision. The oldest gives way,
// so that a threshold that was met once does not stay met for ever.
func (c *Count) Renew(unix int64, n int, window time.Duration) {
	if len(*c) >= n {
		*c = slices.Delete(*c, 0, len(*c)-n+1)
	}
	c.Add(unix, n, window)
}

// Reached reports whether n of the requests fell within the window. A count
// exists because of a request, so it always meets a threshold of one.
func (c Count) Reached(n int, window time.Duration) bool {
	return n == 1 || Reached(c, n, window)
}
