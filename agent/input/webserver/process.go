package webserver

import (
	"os"
	"strconv"
	"strings"
	"time"
)

// PID returns what the server's PID file says, or 0 if the server is not running.
func (s *Server) PID() int {
	if !s.loaded().running {
		return 0
	}
	text, _ := os.ReadFile(s.pidFile) // Without it the number is 0.
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return max(pid, 0)
}

// LoadedSince reports whether the running server has read its configuration since a time.
func (s *Server) LoadedSince(t time.Time) bool { return s.loaded().since.After(t) }
