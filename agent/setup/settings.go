package setup

import (
	"regexp"
	"slices"
	"strings"

	"spoofwall/agent/setup/recipe"
)

const (
	// added ends each line that setup adds to spoofwall.yaml.
	added = "  # added by spoofwall setup"
	// created is the first line of a spoofwall.yaml that was not there.
	created = "# created by spoofwall setup\n"
)

var trustedKey = regexp.MustCompile(`(?m)^trusted_proxies\+:`)

// configure turns on what the recipes rely on, and has some CDNs trusted.
func (p *Plan) configure(values recipe.Values, toTrust []string) (err error) {
	var d draft
	cfg, f := p.machine.Config, d.file(p.machine.configPath())
	add := func(line string) {
		if !f.after.exists {
			f.after = content{created, true}
		}
		f.after.text = withLine(f.after.text, line+added)
	}
	if cfg.Gate == "" {
		add("gate: " + recipe.DefaultGate)
	}
	if cfg.BanFiles == "" && values.LooksForBans {
		add("ban_files: " + recipe.DefaultBanFiles)
	}
	slices.Sort(toTrust)
	switch names := strings.Join(slices.Compact(toTrust), ", "); {
	case names == "":
	case trustedKey.MatchString(f.before.text):
		p.notef("Add %s to trusted_proxies in %s, or the impostors behind it are not stopped.", names, f.Path)
	default:
		add("trusted_proxies+: [" + names + "]")
	}
	p.restarts, err = p.take(&d)
	return err
}

func (p *Plan) unconfigure() (err error) {
	var d draft
	f := d.file(p.machine.configPath())
	f.after.text = lineRemover(`[a-z_+]+: .*` + added)(f.after.text)
	if f.after.text == created {
		f.after = content{}
	}
	p.restarts, err = p.take(&d)
	return err
}
