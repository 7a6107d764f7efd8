package setup

import (
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strings"

	"spoofwall/agent/setup/recipe"
)

// Kinds lists the servers that have recipes.
func Kinds() (kinds []string) {
	for _, name := range recipe.Names() {
		kinds = append(kinds, path.Dir(name))
	}
	return slices.Compact(kinds)
}

// Recipes returns all the files of one kind of server, each under its name.
func Recipes(kind string, values recipe.Values) (string, error) {
	var files []string
	for _, name := range recipe.Names() {
		if path.Dir(name) != kind {
			continue
		}
		text, err := recipe.Render(name, values)
		if err != nil {
			return "", err
		}
		files = append(files, fmt.Sprintf("# ---- %s ----\n%s", name, text))
	}
	if len(files) == 0 {
		return "", fmt.Errorf("there is no recipe for %q; choose one of %s", kind, strings.Join(Kinds(), ", "))
	}
	return strings.Join(files, "\n"), nil
}

// describeOthers says what to paste into the installed servers that setup does
// not edit, and reports whether there are any.
func (p *Plan) describeOthers(values recipe.Values) (found bool) {
	for _, kind := range Kinds() {
		if _, err := exec.LookPath(kind); err != nil || kind == "nginx" || kind == "apache" {
			continue
		}
		found = true
		text, err := Recipes(kind, values)
		if err != nil {
			p.notef("%s is installed, but %v.", kind, err)
			continue
		}
		p.notef("%s is installed, and its configuration is yours to edit. Paste this, as docs/gate-servers.md describes:\n\n%s", kind, text)
	}
	return found
}
