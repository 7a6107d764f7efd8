// Package manual_test keeps the README, the docs and the help texts true.
package manual_test

import (
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"spoofwall/agent/cli"
	"spoofwall/agent/config"
	"spoofwall/agent/record"
	"spoofwall/lab"
	"spoofwall/lab/rig"
	"spoofwall/rules/syntax"
)

func TestMain(m *testing.M) {
	rig.Intercept()
	lab.Main(m)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(text), 0o644))
}

var repository = os.DirFS("../..")

// pages returns the text of each page by its path.
func pages(t *testing.T) map[string]string {
	names, _ := fs.Glob(repository, "docs/*.md")
	texts := map[string]string{}
	for _, name := range append(names, "README.md") {
		text, err := fs.ReadFile(repository, name)
		check(t, err)
		texts[name] = string(text)
	}
	return texts
}

func blocks(page, language string) []string {
	var found []string
	for _, m := range regexp.MustCompile("(?ms)^```(?:"+language+")\n(.*?)^```").FindAllStringSubmatch(page, -1) {
		found = append(found, m[1])
	}
	return found
}

func eachCommand(cmd *cobra.Command, fn func(*cobra.Command)) {
	fn(cmd)
	for _, sub := range cmd.Commands() {
		if !sub.Hidden {
			eachCommand(sub, fn)
		}
	}
}

func TestEveryConfigurationExampleLoads(t *testing.T) {
	loaded := 0
	for name, page := range pages(t) {
		for _, block := range blocks(page, "yaml") {
			dir := t.TempDir()
			first, _, _ := strings.Cut(block, "\n")
			file, named := strings.CutPrefix(first, "# /etc/spoofwall/")
			if !named {
				file = "spoofwall.yaml"
			}
			file, named = strings.CutSuffix(file, ", beside fleet")
			if named {
				block += "fleet: {redis: redis://192.0.2.1}"
			}
			write(t, filepath.Join(dir, "spoofwall.yaml"), "")
			write(t, filepath.Join(dir, file), block)
			cfg, err := config.Load(config.Flags{Path: filepath.Join(dir, "spoofwall.yaml")})
			var problems syntax.Problems
			cfg.Rules.TryExamples(&problems)
			if err != nil || len(problems) > 0 {
				t.Errorf("%s: %v %v in\n%s", name, err, []syntax.Problem(problems), block)
			}
			loaded++
		}
	}
	if loaded < 8 {
		t.Errorf("only %d examples were found", loaded)
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	all := pages(t)
	notInAnchor := regexp.MustCompile(`[^a-z0-9 -]`)
	for name, page := range all {
		for _, m := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(page, -1) {
			target := name
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(name), m[1])
			}
			_, err := fs.Stat(repository, target)
			found := m[2] == ""
			for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(all[target], -1) {
				found = found || strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-") == m[2]
			}
			if err != nil || !found {
				t.Errorf("%s links to %s#%s", name, m[1], m[2])
			}
		}
	}
}

func TestTheDocsNameEveryReasonAndOutsideHost(t *testing.T) {
	all := pages(t)
	for _, reason := range record.Reasons() {
		if !strings.Contains(all["docs/ban-log.md"], "`"+string(reason)+"`") {
			t.Errorf("the reason %s is not documented", reason)
		}
	}
	cfg, err := config.Load(config.Flags{Path: os.DevNull})
	check(t, err)
	for _, list := range cfg.Lists() {
		if u, _ := url.Parse(list.URL); !strings.Contains(all["docs/decisions.md"], "`"+u.Host+"`") {
			t.Errorf("the host %s is not documented", u.Host)
		}
	}
}

func TestEveryCommandHasExamplesAndExitCodes(t *testing.T) {
	eachCommand(cli.Command(), func(cmd *cobra.Command) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) || !strings.Contains(cmd.Long, "Exit codes:") {
			t.Errorf("the help of %q lacks them", cmd.CommandPath())
		}
	})
}
