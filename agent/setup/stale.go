package setup

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"spoofwall/agent/config"
	"spoofwall/agent/health"
	"spoofwall/agent/setup/recipe"
)

// filterComment records the User-Agent filter in a file that has one.
const filterComment = "# User-Agent filter: "

func filterLine(text string, values recipe.Values) string {
	if !strings.Contains(text, values.Pattern()) {
		return ""
	}
	return filterComment + values.Pattern() + "\n"
}

// Warnings names the installed filters that would let a claim past the gate,
// because the rules have gained a robot since they were written.
func Warnings(cfg *config.Config, survey *config.Survey) (warnings []health.Warning) {
	for _, server := range survey.Servers {
		for _, name := range []string{"http.conf", "gate.conf"} {
			path := filepath.Join(recipeDir(server.Place), name)
			file, _ := readFile(path) // With no file there is no filter to be behind.
			words := headerWords(file.text, filterComment)
			if len(words) == 0 {
				continue
			}
			filter, err := regexp.Compile(words[0])
			if err != nil {
				continue
			}
			if missing := slices.DeleteFunc(cfg.Rules.BanningNeedles(), filter.MatchString); len(missing) > 0 {
				warnings = append(warnings, health.Warning{Name: "gate filter out of date", Minor: true, Remedy: `run "sudo spoofwall setup"`,
					Detail: fmt.Sprintf("%s does not ask about %q, so such an impostor's first request is served", path, missing)})
			}
		}
	}
	return warnings
}
