package webserver

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const nginxCombined = `$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"`

// nginxLevel is what is in force in one http, server, location or if block.
type nginxLevel struct {
	logs, proxies, header Block
	headersSet            Block
	sites                 []string
	// inside is true if only this machine can connect, and so send a PROXY header.
	inside bool
	// doubt outlives the block that raised it: a location cannot undo what its
	// server has done to the address.
	doubt *Doubt
}

// enter returns the level of a block inside this one.
func (level nginxLevel) enter(block Block) nginxLevel {
	level.logs = block.inherit(level.logs, "access_log")
	level.proxies = block.inherit(level.proxies, "set_real_ip_from")
	level.header = block.inherit(level.header, "real_ip_header")
	level.headersSet = block.inherit(level.headersSet, "proxy_set_header")
	return level
}

func (level nginxLevel) realIPDoubt() *Doubt {
	header := cmp.Or(level.header.last().Arg(0), "X-Real-IP")
	if header == "proxy_protocol" && level.inside {
		return nil
	}
	for _, d := range level.proxies {
		if coversStrangers(d.Arg(0)) {
			return &Doubt{d.Pos, fmt.Sprintf("with set_real_ip_from %s, nginx believes %s from anyone", d.Arg(0), header),
				fmt.Sprintf("replace %s with the addresses of your proxies, or remove the line if you have none", d.Arg(0))}
		}
	}
	return nil
}

type nginxReader struct {
	*Server
	formats  map[string]Format
	tables   *nginxTables
	patterns patterns
}

func (s *Server) readNginx(l *loader) {
	tree := l.nginxTree(s.Place)
	s.ErrorLogs = map[string]Pos{}
	whole := len(l.problems) == 0
	s.pidFile = s.locate(cmp.Or(tree.inherit(nil, "pid").last().Arg(0), s.PIDFile, "logs/nginx.pid"))
	r := nginxReader{Server: s, formats: map[string]Format{"combined": newFormat(Nginx, Pos{}, nginxCombined, "")}, patterns: patterns{}}
	r.survey(tree, false)
	for http := range tree.All("http") {
		r.tables = newNginxTables(http.Block, func(d *Directive) Block { return l.nginxInclude(d, filepath.Dir(s.Path), 1) })
		byDefault := &Directive{Args: []string{cmp.Or(s.DefaultLog, "logs/access.log")}, Pos: http.Pos}
		if !whole {
			// The part that is missing may give this log a format.
			byDefault.Args = append(byDefault.Args, "(unknown)")
		}
		top := nginxLevel{logs: Block{byDefault}}.enter(http.Block)
		for server := range http.Block.All("server") {
			r.server(server, top)
		}
		// The blocks that write these logs may be in a file that could not be read.
		top.doubt = top.realIPDoubt()
		s.add(slices.DeleteFunc(r.writers(top), func(w Writer) bool {
			return slices.Contains(s.OtherLogs, w.Path) || slices.ContainsFunc(s.Writers, func(known Writer) bool { return known.Path == w.Path })
		}))
	}
}

// survey collects the formats, and the logs that are not of HTTP requests.
func (r nginxReader) survey(block Block, inHTTP bool) {
	for _, d := range block {
		switch {
		case d.Name == "error_log", d.Name == "access_log" && !inHTTP:
			if path, ok := r.path(d.Arg(0), nil); ok && !isGlob(path) {
				r.OtherLogs = append(r.OtherLogs, path)
				if d.Name == "error_log" {
					r.ErrorLogs[target(path)] = d.Pos
				}
			}
		case d.Name == "log_format" && inHTTP && len(d.Args) > 1:
			parts, escape := d.Args[1:], ""
			if option, ok := strings.CutPrefix(parts[0], "escape="); ok {
				parts, escape = parts[1:], option
			}
			r.formats[d.Arg(0)] = newFormat(Nginx, d.Pos, strings.Join(parts, ""), escape)
		}
		r.survey(d.Block, inHTTP || d.Name == "http")
	}
}

func (r nginxReader) server(server *Directive, top nginxLevel) {
	block := server.Block
	var names []string
	for d := range block.All("server_name") {
		names = append(names, d.Args...)
	}
	top.sites = siteNames(names)
	// proxy_protocol holds for a whole port, whichever server names it.
	listens := block.inherit(nil, "listen")
	top.inside = len(listens) > 0 && !slices.ContainsFunc(listens, func(d *Directive) bool { return !isInside(d.Arg(0)) })
	r.block(block, top, true)
	sites := top.sites
	if i := slices.IndexFunc(names, isPattern); len(sites) == 0 && i >= 0 {
		sites = names[i : i+1]
	}
	conditional := top.logs.holds(isConditional) || block.holds(isConditional)
	r.findGaps(sites, top.inside, func(p probe) fate {
		n := nginxProbe{probe: p, nginxReader: r, level: top, conditional: conditional, path: probePath, set: map[string]string{}}
		return n.follow(block)
	})
}

func (r nginxReader) block(block Block, above nginxLevel, isServer bool) {
	level := above.enter(block)
	level.doubt = cmp.Or(above.doubt, level.realIPDoubt())
	if isServer || level.doubt != above.doubt || !slices.Equal(level.logs, above.logs) {
		r.add(r.writers(level))
	}
	for pass := range block.All("proxy_pass") {
		r.noteRelay(pass, level.headersSet)
		r.PassesOn = cmp.Or(r.PassesOn, level.doubt)
	}
	for inner := range block.All("location", "if", "limit_except") {
		r.block(inner.Block, level, false)
	}
}

func (r nginxReader) writers(level nginxLevel) (writers []Writer) {
	for _, d := range level.logs {
		if isOff(d) {
			return nil
		}
		path, ok := r.path(d.Arg(0), level.sites)
		// A compressed log cannot be followed.
		compressed := slices.Contains(d.Args, "gzip") || option(d, "gzip=") != ""
		if ok && compressed && len(level.logs) == 1 {
			r.reportOnce(problemf(d.Pos, "this log is written compressed, so it cannot be followed; remove gzip from the line"))
		}
		if ok && !compressed {
			w := Writer{Path: path, Pos: d.Pos, Sites: level.sites, Format: r.formats[cmp.Or(d.Arg(1), "combined")], Proxies: prefixesOf(level.proxies)}
			w.condition = option(d, "if=")
			if option(d, "flush=") == "" {
				w.buffer = option(d, "buffer=")
			}
			w = w.believe(level.doubt)
			if pos, shared := r.ErrorLogs[target(path)]; shared {
				w.Doubt = &Doubt{pos, "error_log writes to the same file, and a client can put lines of its own in an error message", "give error_log a file of its own"}
			}
			writers = append(writers, w)
		}
	}
	return writers
}

// target returns the file that a path leads to, or the path itself.
func target(path string) string {
	resolved, _ := filepath.EvalSymlinks(path)
	return cmp.Or(resolved, path)
}

// option returns the argument of an access_log that starts with a name, or "".
func option(d *Directive, name string) string {
	if i := slices.IndexFunc(d.Args, func(arg string) bool { return strings.HasPrefix(arg, name) }); i > 0 {
		return d.Args[i]
	}
	return ""
}

var nginxVariables = regexp.MustCompile(`(?:\$(?:\w+|\{\w+\}))+`)

// path turns a log's name into a path or a glob, if it is a file that can be found.
func (r nginxReader) path(name string, sites []string) (path string, ok bool) {
	if name == "" || name == "stderr" || name == "off" || strings.HasPrefix(name, "syslog:") || strings.HasPrefix(name, "memory:") {
		return "", false
	}
	path = nginxVariables.ReplaceAllStringFunc(name, func(variable string) string {
		if strings.Trim(variable, "${}") == "server_name" && len(sites) > 0 && !isGlob(sites[0]) {
			return strings.TrimPrefix(sites[0], ".")
		}
		return "*"
	})
	if strings.HasPrefix(path, "*") {
		return "", false // It could be anywhere.
	}
	path = r.locate(path)
	return path, isFile(path)
}
