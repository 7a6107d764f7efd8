package webserver

import (
	"cmp"
	"strings"
)

// apacheParser reads one file as it is written: nothing is included or expanded.
// It stops at its first problem, and keeps what came before.
type apacheParser struct {
	*loader
	text    string
	at      int
	pos     Pos // of the last line that was read
	problem *Problem
}

// line returns the next line, joined with those that continue it.
func (p *apacheParser) line() string {
	var joined strings.Builder
	for continued := true; continued && p.at < len(p.text); {
		line, _, _ := strings.Cut(p.text[p.at:], "\n")
		p.at = min(p.at+len(line)+1, len(p.text))
		p.pos.Line++
		line, continued = strings.CutSuffix(strings.TrimSuffix(line, "\r"), `\`)
		joined.WriteString(line)
	}
	return strings.TrimSpace(strings.TrimPrefix(joined.String(), byteOrderMark))
}

// block reads the inside of parent, or the whole file if that is nil.
func (p *apacheParser) block(parent *Directive, depth int) (block Block) {
	for p.at < len(p.text) && p.problem == nil && p.within(p.pos, depth) {
		pos, start := Pos{File: p.pos.File, Line: p.pos.Line + 1}, p.at
		line := p.line()
		if line == "" || line[0] == '#' {
			continue
		}
		line, isSection := strings.CutPrefix(line, "<")
		if end := strings.LastIndexByte(line, '>'); isSection && end > 0 {
			line = line[:end]
		} else if isSection {
			p.problem = problemf(pos, `this section has no closing ">"`)
			return block
		}
		words := apacheWords(line)
		if len(words) == 0 {
			continue
		}
		d := &Directive{Name: strings.ToLower(words[0]), Args: words[1:], Pos: pos, Start: start}
		if closed, closes := strings.CutPrefix(d.Name, "/"); isSection && closes {
			if parent == nil || parent.Name != closed {
				p.problem = problemf(pos, "unexpected <%.40s>", words[0])
			}
			return block
		}
		if isSection {
			d.Body = p.at
			d.Block = p.block(d, depth+1)
		}
		d.End = p.at
		p.directives++
		block = append(block, d)
	}
	if parent != nil && p.problem == nil {
		p.problem = problemf(parent.Pos, "this section is never closed")
	}
	return block
}

// apacheWords splits a line. As in Apache, a quote that is not closed ends with the line.
func apacheWords(line string) (words []string) {
	for strings.TrimSpace(line) != "" {
		line = strings.TrimSpace(line)
		start, end := 0, strings.IndexAny(line, " \t")
		if line[0] == '"' || line[0] == '\'' {
			start, end = 1, closingQuote(line)
		}
		if end < 0 {
			end = len(line)
		}
		word := line[start:end]
		if strings.Contains(word, `\`) {
			quote := line[:start]
			word = strings.NewReplacer(`\\`, `\`, `\`+quote, cmp.Or(quote, `\`)).Replace(word)
		}
		words = append(words, word)
		line = line[min(end+1, len(line)):]
	}
	return words
}
