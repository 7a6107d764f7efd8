package webserver

import (
	"fmt"
	"slices"
	"strings"
)

// nginxProbe is a probe on its way through a server block.
type nginxProbe struct {
	probe
	nginxReader
	level nginxLevel
	outer Block             // the logs that level.logs has replaced
	path  string            // as rewrite and try_files have left it
	set   map[string]string // variables, by name
	// conditional is false if no variable can matter to a log. Tables are then left unread.
	conditional bool
}

// maxRounds is nginx's own limit on the changes of a request's path.
const maxRounds = 10

// follow returns the fate of a probe in a server block.
func (n *nginxProbe) follow(server Block) (f fate) {
	if !n.run(server) {
		return f
	}
	// The log is that of the location where a request ends, such as the one for index.php.
	var locations Block
	level, outer := n.level, n.outer
	for round, path := 0, ""; round < maxRounds && path != n.path; round++ {
		n.level, n.outer, path = level, outer, n.path
		locations = n.locate(server, path)
		innermost := server
		for _, location := range locations {
			innermost = location.Block
			n.enter(innermost)
		}
		if len(locations) > 0 && !n.run(innermost) {
			return f
		}
		if path == n.path {
			n.moveTo(innermost.inherit(nil, "try_files").last().lastArg())
		}
	}
	writers := n.writers(n.level)
	off := slices.IndexFunc(n.level.logs, isOff)
	switch {
	case off >= 0 && len(locations) == 0 && (server.holds(isLog) || isStatusServer(server)):
		return f // It serves only some paths, and logs those that need it.
	case off >= 0 && !slices.ContainsFunc(n.outer, isOff):
		return noFile(n.level.logs[off].Pos, `"access_log off" keeps its claims out of every log`, `remove "access_log off"`)
	case off >= 0:
		return noFile(n.level.logs[off].Pos, `"access_log off" keeps its claims out of every log`, `replace "off" with the path of a log file`)
	case len(writers) == 0:
		return elsewhere(n.level.logs[0].Pos, n.level.logs[0].Arg(0))
	}
	for _, w := range writers {
		logs := yes
		if w.condition != "" {
			logs = isSet(n.expand(strings.TrimPrefix(w.condition, "if=")))
		}
		f.write(w, n.probe, logs, w.condition, w.Pos, fmt.Sprintf("remove %q, or add a second access_log without it", w.condition))
	}
	return f
}

func isOff(d *Directive) bool { return d.Arg(0) == "off" }

func isLog(d *Directive) bool { return d.Name == "access_log" && !isOff(d) }

func isConditional(d *Directive) bool {
	return isLog(d) && option(d, "if=") != "" || d.Name == "if" && len(d.Block.inherit(nil, "access_log")) > 0
}

func isStatusServer(server Block) bool {
	return len(server.inherit(nil, "root")) == 0 && server.holds(func(d *Directive) bool { return d.Name == "stub_status" })
}

func isSet(value string) truth { return truthOf(value != "" && value != "0", value) }

func (n *nginxProbe) enter(block Block) {
	if level := n.level.enter(block); !slices.Equal(level.logs, n.level.logs) {
		n.level, n.outer = level, n.level.logs
	}
}

// moveTo takes the target of a rewrite or try_files, which may be no path.
func (n *nginxProbe) moveTo(target string) {
	if path, _, _ := strings.Cut(target, "?"); strings.HasPrefix(path, "/") || strings.HasPrefix(path, "@") {
		n.path = strings.TrimSuffix(path, "$is_args$args")
	}
}

// run enters a block and follows its set, rewrite and if. It returns false if the probe is
// refused or redirected, which leaves nothing for an impostor.
func (n *nginxProbe) run(block Block) (served bool) {
	n.enter(block)
	for _, d := range block {
		switch d.Name {
		case "set":
			if n.conditional {
				n.set[strings.ToLower(strings.TrimPrefix(d.Arg(0), "$"))] = n.expand(d.Arg(1))
			}
		case "rewrite":
			if n.patterns.match(d.Arg(0), false, n.path) != yes {
				continue
			}
			switch flag := d.Arg(2); {
			case flag == "permanent", flag == "redirect", strings.HasPrefix(d.Arg(1), "http"), strings.HasPrefix(d.Arg(1), "$scheme"):
				return false
			case flag != "break":
				n.moveTo(d.Arg(1))
			}
			if d.Arg(2) != "" {
				return true
			}
		case "internal":
			if n.path == probePath {
				return false
			}
		case "ssl_reject_handshake":
			if d.Arg(0) == "on" {
				return false
			}
		case "return":
			return strings.HasPrefix(d.Arg(0), "2")
		case "deny":
			if d.Arg(0) == "all" {
				return false
			}
		case "if":
			// Those that only turn clients away can rest on thousands of patterns.
			if n.conditional && len(d.Block.inherit(nil, "set", "access_log")) > 0 && n.holds(d.Args) == yes && !n.run(d.Block) {
				return false
			}
		}
	}
	return true
}

// holds takes the words of an if, with their parentheses.
func (n *nginxProbe) holds(args []string) truth {
	words := strings.Split(strings.Trim(strings.TrimSuffix(strings.TrimPrefix(strings.Join(args, "\n"), "("), ")"), "\n"), "\n")
	if len(words) == 1 {
		return isSet(n.expand(words[0]))
	}
	if !strings.HasPrefix(words[0], "$") { // a test of a file
		return maybe
	}
	value, other := n.expand(words[0]), strings.Join(words[2:], "")
	operator, negated := strings.CutPrefix(words[1], "!")
	result := truthOf(value == n.expand(other), value)
	if operator != "=" {
		result = n.patterns.match(other, operator == "~*", value)
	}
	if negated {
		return -result
	}
	return result
}

// locate returns the location that serves a path, after those that it lies in.
func (n *nginxProbe) locate(block Block, path string) Block {
	var longest, byPattern *Directive
	prefixOf := func(d *Directive) string { return strings.TrimPrefix(strings.Join(d.Args, ""), "^~") }
	for d := range block.All("location") {
		written := strings.Join(d.Args, "")
		pattern, isRegexp := strings.CutPrefix(written, "~")
		pattern, anyCase := strings.CutPrefix(pattern, "*")
		switch {
		case written == "="+path:
			return Block{d}
		case isRegexp && byPattern == nil && n.patterns.match(pattern, anyCase, path) == yes:
			byPattern = d
		case strings.HasPrefix(path, prefixOf(d)) && (longest == nil || len(prefixOf(d)) > len(prefixOf(longest))):
			longest = d
		}
	}
	var found Block
	if longest != nil {
		found = append(Block{longest}, n.locate(longest.Block, path)...)
	}
	if byPattern != nil && len(found) < 2 && !strings.HasPrefix(found.last().Arg(0), "^~") {
		return append(Block{byPattern}, n.locate(byPattern.Block, path)...)
	}
	return found
}
