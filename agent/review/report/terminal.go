package report

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"
)

// Terminal writes for people. Everything that it is given goes through Safe.
type Terminal struct {
	*bufio.Writer
	// Watched is true if the output goes to a terminal.
	Watched bool
	colour  bool
}

// NewTerminal uses colour only on a terminal, and not if NO_COLOR is set.
// The caller must Flush it.
func NewTerminal(w io.Writer) *Terminal {
	return &Terminal{bufio.NewWriterSize(w, 64<<10), IsTerminal(w), IsTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

// IsTerminal reports whether a person is likely to be watching w.
func IsTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Style is a colour or weight.
type Style string

// The styles.
const (
	Plain  Style = ""
	Bold   Style = "1"
	Dim    Style = "2"
	Red    Style = "31"
	Green  Style = "32"
	Yellow Style = "33"
)

// Cell is a piece of text with a style.
type Cell struct {
	Text  string
	Style Style
}

// Cells makes plain cells.
func Cells(texts ...string) []Cell {
	cells := make([]Cell, len(texts))
	for i, text := range texts {
		cells[i].Text = text
	}
	return cells
}

func (t *Terminal) put(style Style, safe string) {
	if t.colour && style != Plain {
		safe = "\x1b[" + string(style) + "m" + safe + "\x1b[0m"
	}
	_, _ = t.WriteString(safe) // Flush reports it.
}

// Linef writes one line in a style.
func (t *Terminal) Linef(style Style, format string, args ...any) {
	t.put(style, Safe(fmt.Sprintf(format, args...)))
	t.put(Plain, "\n")
}

// Table writes rows in aligned columns. A heading that starts with ">" aligns
// its column to the right. With nil headings there is no heading row.
func (t *Terminal) Table(headings []string, rows [][]Cell) {
	right := map[int]bool{}
	if headings != nil {
		head := make([]Cell, len(headings))
		for i, heading := range headings {
			head[i].Style = Bold
			head[i].Text, right[i] = strings.CutPrefix(heading, ">")
		}
		rows = append([][]Cell{head}, rows...)
	}
	var widths []int
	for _, row := range rows {
		for i := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], utf8.RuneCountInString(Safe(row[i].Text)))
		}
	}
	for _, row := range rows {
		t.row(row, widths, right)
	}
}

// row writes one row of a table. Its last cell needs a width only to align right.
func (t *Terminal) row(row []Cell, widths []int, right map[int]bool) {
	gap := 0 // Spaces are written only before text, so that no line ends in them.
	for i, cell := range row {
		text, spare := Safe(cell.Text), 0
		if i < len(widths) {
			spare = widths[i] - utf8.RuneCountInString(text)
		}
		if right[i] {
			gap, spare = gap+spare, 0
		}
		if text != "" {
			t.put(Plain, strings.Repeat(" ", gap))
			t.put(cell.Style, text)
			gap = 0
		}
		gap += spare + 2
	}
	t.put(Plain, "\n")
}
