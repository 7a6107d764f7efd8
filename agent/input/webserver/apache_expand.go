package webserver

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// builtInModules are compiled into Debian's Apache, so no LoadModule names them.
var builtInModules = []string{"core", "so", "http", "log_config", "logio", "version", "unixd", "watchdog", "systemd"}

// apacheVersion stands for any recent release. Apache 2.2 ended in 2017.
var apacheVersion = []int{2, 4, 999}

// apacheExpander does what Apache does as it reads: it replaces variables,
// follows includes, uses macros, and keeps the inside of the conditions that hold.
type apacheExpander struct {
	*loader
	root      string
	variables map[string]string
	defined   map[string]bool
	modules   map[string]bool
	macros    map[string]*Directive
}

func (l *loader) apacheTree(place Place) (tree Block, root string) {
	x := apacheExpander{loader: l, root: place.prefixes()[0],
		variables: map[string]string{}, defined: map[string]bool{}, modules: map[string]bool{}, macros: map[string]*Directive{}}
	for _, name := range builtInModules {
		x.modules[name] = true
	}
	x.readEnvironment(cmp.Or(place.Environment, filepath.Join(filepath.Dir(place.Path), "envvars")))
	tree = x.file(Pos{File: place.Path}, place.Path, 0)
	return tree, x.root
}

var (
	shellAssignment = regexp.MustCompile(`(?m)^[ \t]*(?:export[ \t]+)?(\w+)=("[^"\n]*"|'[^'\n]*'|[^\s;]*)`)
	defineOption    = regexp.MustCompile(`-D\s*(\w+)`)
	apacheVariable  = regexp.MustCompile(`\$\{[^}]+\}`)
)

// readEnvironment takes the assignments from the shell script that Apache is
// started with, without running it. The last one wins, which in Debian's script
// is the branch for the main instance.
func (x *apacheExpander) readEnvironment(path string) {
	if x.look(path) == (stamp{}) {
		return
	}
	for _, m := range shellAssignment.FindAllStringSubmatch(x.read(path), -1) {
		value := os.Expand(strings.Trim(m[2], `"'`), func(name string) string {
			name, otherwise, _ := strings.Cut(name, ":-")
			return x.spend(cmp.Or(x.variables[name], otherwise))
		})
		x.variables[m[1]] = value
	}
	for _, m := range defineOption.FindAllStringSubmatch(x.variables["APACHE_ARGUMENTS"]+" "+x.variables["OPTIONS"], -1) {
		x.defined[m[1]] = true
	}
}

// spend counts a replacement as text, since variables that repeat each other
// double with each line.
func (x *apacheExpander) spend(text string) string {
	x.text += len(text)
	if x.text > maxText {
		return ""
	}
	return text
}

func (x *apacheExpander) file(from Pos, path string, depth int) Block {
	return x.include(from, path, func(text string) Block {
		p := apacheParser{loader: x.loader, text: text, pos: Pos{File: path}}
		block := p.block(nil, depth)
		x.report(p.problem)
		return x.expand(block, nil, depth)
	})
}

// parameter is a name in a macro, and what one use of it gives for that name.
type parameter struct{ name, value string }

func (x *apacheExpander) expand(block Block, parameters []parameter, depth int) (out Block) {
	for _, written := range block {
		if !x.within(written.Pos, depth) {
			break
		}
		d := *written
		d.Args = x.substitute(d.Args, parameters)
		switch d.Name {
		case "serverroot":
			x.root = under(x.root, d.Arg(0))
		case "define":
			x.defined[d.Arg(0)] = true
			if len(d.Args) > 1 {
				x.variables[d.Arg(0)] = d.Arg(1)
			}
		case "undefine":
			delete(x.defined, d.Arg(0))
			delete(x.variables, d.Arg(0))
		case "loadmodule":
			x.modules[moduleName(d.Arg(0))] = true
			out = append(out, &d)
		case "macro":
			x.macros[strings.ToLower(d.Arg(0))] = written
		case "use":
			out = append(out, x.use(&d, depth+1)...)
		case "include", "includeoptional":
			out = append(out, x.includeAll(&d, under(x.root, d.Arg(0)), depth+1)...)
		case "ifmodule", "ifdefine", "iffile", "ifversion", "ifdirective", "ifsection":
			if x.holds(&d) {
				out = append(out, x.expand(d.Block, parameters, depth+1)...)
			}
		default:
			d.Block = x.expand(d.Block, parameters, depth+1)
			out = append(out, &d)
		}
	}
	return out
}

// substitute leaves an unknown variable as it is, as Apache does.
func (x *apacheExpander) substitute(args []string, parameters []parameter) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		for _, p := range parameters {
			x.text += strings.Count(arg, p.name) * len(p.value)
			if x.text <= maxText {
				arg = strings.ReplaceAll(arg, p.name, p.value)
			}
		}
		if strings.Contains(arg, "${") {
			arg = apacheVariable.ReplaceAllStringFunc(arg, func(written string) string {
				if value, known := x.variables[written[2:len(written)-1]]; known {
					return x.spend(value)
				}
				return written
			})
		}
		args[i] = arg
	}
	return args
}

func (x *apacheExpander) use(d *Directive, depth int) Block {
	macro := x.macros[strings.ToLower(d.Arg(0))]
	if macro == nil || len(macro.Args) != len(d.Args) || len(d.Args) == 0 {
		x.report(problemf(d.Pos, "there is no macro %.40q with these arguments", d.Arg(0)))
		return nil
	}
	var parameters []parameter
	for i, name := range macro.Args[1:] {
		parameters = append(parameters, parameter{name, d.Args[i+1]})
	}
	// The longest name goes first, so that $host leaves $hostname alone.
	slices.SortStableFunc(parameters, func(a, b parameter) int { return len(b.name) - len(a.name) })
	x.includes++
	x.directives += len(macro.Block)
	return x.expand(macro.Block, parameters, depth)
}

// includeAll reads each match of a pattern, and all that is in a directory.
func (x *apacheExpander) includeAll(d *Directive, pattern string, depth int) (out Block) {
	for _, path := range x.glob(pattern) {
		_, err := os.Stat(path)
		switch isDir := x.look(path).dir; {
		case !x.within(d.Pos, depth):
			return out
		case errors.Is(err, fs.ErrNotExist) && d.Name == "includeoptional":
		case isDir:
			x.includes++
			out = append(out, x.includeAll(d, filepath.Join(path, "*"), depth+1)...)
		default:
			out = append(out, x.file(d.Pos, path, depth)...)
		}
	}
	return out
}

// moduleName gives ssl_module and mod_ssl.c one name, and so too mpm_event_module and event.c.
func moduleName(name string) string {
	name = strings.TrimSuffix(strings.TrimSuffix(name, "_module"), ".c")
	return strings.TrimPrefix(strings.TrimPrefix(name, "mod_"), "mpm_")
}

func (x *apacheExpander) holds(d *Directive) bool {
	subject, negated := strings.CutPrefix(strings.Join(d.Args, " "), "!")
	subject = strings.TrimSpace(subject)
	holds := true // The directives and sections that matter here are all old.
	switch d.Name {
	case "ifmodule":
		holds = x.modules[moduleName(subject)]
	case "ifdefine":
		holds = x.defined[subject]
	case "iffile":
		holds = x.look(under(x.root, subject)) != stamp{}
	case "ifversion":
		holds = versionIs(subject)
	}
	return holds != negated
}

// versionIs judges a comparison such as ">= 2.4".
func versionIs(comparison string) bool {
	text := strings.TrimLeft(comparison, "<=>~ ")
	operator := strings.TrimSuffix(comparison, text)
	if strings.Contains(operator, "~") || strings.HasPrefix(text, "/") {
		matches, _ := regexp.MatchString(strings.Trim(text, "/"), "2.4.999")
		return matches
	}
	var version []int
	for part := range strings.SplitSeq(text, ".") {
		n, _ := strconv.Atoi(part)
		version = append(version, n)
	}
	if slices.Compare(apacheVersion, version) > 0 {
		return strings.Contains(operator, ">")
	}
	return strings.Contains(operator, "<")
}
