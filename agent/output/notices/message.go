package notices

import (
	"fmt"
	"os"
	"strings"
	"time"
)

const timeLayout = "2006-01-02 15:04 MST"

// Message is plain text, before any service's markup.
type Message struct {
	// Title is ASCII, and holds no text from a log: it goes into headers as it is.
	Title string   `json:"title"`
	Lines []string `json:"lines"`
}

// TestMessage is what "notify test" sends.
func TestMessage() Message {
	return Message{title("test"), []string{"This is a test. Warnings from this server will arrive here."}}
}

func title(about string) string {
	host, _ := os.Hostname()
	text := strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, "spoofwall on "+host+": "+about)
	return clip(text, 150)
}

// change is the beginning or end of a warning.
type change struct {
	Name    string    `json:"name"`
	Subject string    `json:"subject,omitempty"`
	Detail  string    `json:"detail"`
	Remedy  string    `json:"remedy,omitempty"`
	Began   time.Time `json:"began"`
	Ended   time.Time `json:"ended,omitzero"`
}

// aboutChanges groups changes into one message. What has begun and still lasts
// comes first, since a short message loses its last lines.
func aboutChanges(changes []change, lost int) Message {
	over := map[string]time.Time{}
	var ended, open []change
	for _, c := range changes {
		if !c.Ended.IsZero() {
			over[keyOf(c.Name, c.Subject)] = c.Began
			ended = append(ended, c)
		}
	}
	for _, c := range changes {
		if c.Ended.IsZero() && c.Began.After(over[keyOf(c.Name, c.Subject)]) {
			open = append(open, c)
		}
	}

	var lines, parts []string
	for i, c := range open {
		lines = append(lines, fmt.Sprintf("Warning, %s: %s: %s", c.Began.Local().Format(timeLayout), c.Name, c.Detail))
		sharesRemedy := i+1 < len(open) && open[i+1].Remedy == c.Remedy
		if c.Remedy != "" && !sharesRemedy {
			lines = append(lines, "What to do: "+c.Remedy, "")
		}
	}
	for _, c := range ended {
		lines = append(lines, fmt.Sprintf("Ended, %s: %s. Since %s it had been: %s",
			c.Ended.Local().Format(timeLayout), c.Name, c.Began.Local().Format(timeLayout), c.Detail))
	}
	if lost > 0 {
		lines = append(lines, fmt.Sprintf("%d earlier changes are left out; run spoofwall status.", lost))
	}
	if len(open) > 0 {
		parts = append(parts, summary(open))
	}
	if len(ended) > 0 {
		parts = append(parts, "ended: "+summary(ended))
	}
	if len(lines) > 0 && lines[len(lines)-1] == "" {
		lines = lines[:len(lines)-1]
	}
	return Message{title(strings.Join(parts, "; ")), lines}
}

func summary(changes []change) string {
	if len(changes) == 1 {
		return changes[0].Name
	}
	return fmt.Sprintf("%s, and %d more", changes[0].Name, len(changes)-1)
}
