package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"spoofwall/agent/input/webserver"
	"spoofwall/agent/setup/recipe"
)

const (
	// mainFile is the one that Apache's main file includes.
	mainFile      = "main.conf"
	engineOffFile = "engine-off.conf"
)

const engineOff = ownFileHeader + `# Turning mod_rewrite on for the server would also wake the rules of directories
# and .htaccess files that never turned it on themselves.
<Directory "/">
    RewriteEngine off
</Directory>
`

func (s *server) protectApache(values recipe.Values, front front) {
	main := ownFileHeader
	if len(front.networks) > 0 {
		s.draft.write(s.own(proxiesFile), front.file("RemoteIPTrustedProxy %s\n")+"RemoteIPHeader X-Forwarded-For\n")
		main += s.loadModule("remoteip") + s.apacheInclude(proxiesFile) + "\n"
	}
	if obstacle := s.rewriteObstacle(); obstacle != "" {
		s.plan.notef("Apache will refuse banned addresses, but not a first request: %s, and run setup again.", obstacle)
		s.install("apache/bans.conf", values)
		s.draft.remove(s.own("gate.conf"))
		main += s.apacheInclude("bans.conf") + "\n"
	} else {
		s.install("apache/gate.conf", values)
		s.draft.remove(s.own("bans.conf"))
		main += s.loadModule("rewrite") + s.apacheInclude("gate.conf") + "\n" + s.keepDirectoriesAsleep()
	}
	s.draft.write(s.own(mainFile), main)

	// It goes last, so that it knows which modules have been loaded.
	statement := s.apacheInclude(mainFile)
	included := slices.ContainsFunc(s.tree, s.isOwn) || strings.Contains(s.draft.file(s.Path).before.text, statement)
	if !included && s.editable(s.Path, statement, "last, outside any virtual host") != nil {
		s.draft.rewrite(s.Path, func(text string) string { return withLine(text, statement) })
	}
}

func (s *server) apacheInclude(name string) string { return "IncludeOptional " + s.own(name) }

// theirs yields the directives of a block itself that setup did not write.
func (s *server) theirs(block webserver.Block, names ...string) webserver.Block {
	return slices.DeleteFunc(slices.Collect(block.All(names...)), s.isOwn)
}

// loadModule returns lines that load a module from where the others are, unless it is there already.
func (s *server) loadModule(name string) string {
	for _, d := range s.theirs(s.tree, "loadmodule") {
		if strings.HasPrefix(filepath.Base(d.Arg(1)), "mod_") {
			return fmt.Sprintf("<IfModule !%[1]s_module>\n    LoadModule %[1]s_module %[2]q\n</IfModule>\n", name, filepath.Join(filepath.Dir(d.Arg(1)), "mod_"+name+".so"))
		}
	}
	return "" // They are all compiled in.
}

// engine returns the word of a block's last RewriteEngine in lower case, or "".
func (s *server) engine(block webserver.Block) (word string) {
	for _, d := range s.theirs(block, "rewriteengine") {
		word = strings.ToLower(d.Arg(0))
	}
	return word
}

// readsHtaccess reports whether directories may have rules that cannot be seen from here.
func (s *server) readsHtaccess() bool {
	for d := range walk(s.tree) {
		if (d.Name == "allowoverride" || d.Name == "allowoverridelist") && !strings.EqualFold(d.Arg(0), "none") {
			return true
		}
	}
	return false
}

// rewriteObstacle says how turning mod_rewrite on for all virtual hosts would change a site, or returns "".
func (s *server) rewriteObstacle() string {
	loaded := slices.ContainsFunc(s.theirs(s.tree, "loadmodule"), func(d *webserver.Directive) bool { return d.Arg(0) == "rewrite_module" })
	if !loaded && s.readsHtaccess() {
		return `loading mod_rewrite could wake rules in .htaccess files. If they may run, load it ("a2enmod rewrite")`
	}
	if rules := s.theirs(s.tree, "rewriterule", "rewriteoptions"); len(rules) > 0 && (has(s.tree, "virtualhost") || s.engine(s.tree) != "on") {
		return fmt.Sprintf("every virtual host would inherit the rule in %s. Move it into one", rules[0].Pos)
	}
	for host := range s.tree.All("virtualhost") {
		switch engine := s.engine(host.Block); {
		case engine == "off":
			s.plan.notef(`%s: this virtual host says "RewriteEngine off", so it refuses nobody.`, host.Pos)
		case engine == "" && s.engine(s.tree) != "on" && has(host.Block, "rewriterule"):
			return fmt.Sprintf(`the rules of the virtual host in %s would wake up. Remove them, or give it "RewriteEngine on"`, host.Pos)
		}
	}
	return ""
}

// keepDirectoriesAsleep includes engineOff wherever mod_rewrite was off, and
// returns the line for the main server if that is everywhere.
func (s *server) keepDirectoriesAsleep() string {
	hasRules := s.readsHtaccess()
	for d := range walk(s.tree) {
		hasRules = hasRules || d.Name != "virtualhost" && has(d.Block, "rewriterule")
	}
	if !hasRules || s.engine(s.tree) == "on" {
		return ""
	}
	s.draft.write(s.own(engineOffFile), engineOff)
	statement, hosts := s.apacheInclude(engineOffFile), slices.Collect(s.tree.All("virtualhost"))
	if !slices.ContainsFunc(hosts, func(host *webserver.Directive) bool { return s.engine(host.Block) == "on" }) {
		return statement + "\n"
	}
	for _, host := range hosts {
		if s.engine(host.Block) != "" || s.includes(host, engineOffFile) {
			continue
		}
		if f := s.editable(host.Pos.File, statement, "in each virtual host that has no RewriteEngine"); f != nil {
			f.addFirst(host, statement)
		}
	}
	return ""
}

// htaccess returns the text of the .htaccess file in a document root.
func htaccess(root string) string {
	path := filepath.Join(root, ".htaccess")
	// A site's owner controls it, and could make it endless.
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() || info.Size() > 4<<20 {
		return ""
	}
	file, _ := readFile(path) // What cannot be read shows no rule.
	return file.text
}
