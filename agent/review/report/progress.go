package report

import (
	"fmt"
	"io"
	"sync"
	"time"
)

// Progress keeps one line about long work on w, if w is a terminal. Work that
// ends within a moment shows nothing. Stop wipes the line, and may be called again.
func Progress(w io.Writer, status func() string) (stop func()) {
	if !IsTerminal(w) {
		return func() {}
	}
	done := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		width := 0
		for pause := time.Second; ; pause = time.Second / 5 {
			select {
			case <-time.After(pause):
				text := status()
				width = max(width, len(text))
				fmt.Fprintf(w, "\r%-*s", width, text)
			case <-done:
				if width > 0 {
					fmt.Fprintf(w, "\r%*s\r", width, "")
				}
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		drawing.Wait()
	})
}

// Reading says how far the reading of some bytes has got. A total of 0 is not known.
func Reading(done, total int64) string {
	if total < max(done, 1) {
		return "read " + size(done)
	}
	return fmt.Sprintf("read %s of %s (%d%%)", size(done), size(total), 100*done/total)
}
