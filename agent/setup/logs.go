package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"spoofwall/agent/config"
	"spoofwall/agent/input/follow"
	"spoofwall/agent/input/follow/access"
	"spoofwall/agent/setup/recipe"
)

// service is the name of spoofwall's user and of its unit.
const service = "spoofwall"

// isService reports whether the configuration is that of the installed service.
func (m Machine) isService() bool { return m.configPath() == config.DefaultPath }

// openLogs plans to let the service read the logs that it wants.
func (p *Plan) openLogs(logs *config.Plan) error {
	user, err := access.Lookup(service)
	if err != nil || !p.machine.isService() {
		return nil //nolint:nilerr // With no such user there is no service to open them to.
	}
	for _, status := range logs.Wanted(follow.Look(logs.Sources)) {
		closed := access.Check(status.Name, user)
		if closed == nil || isDockers(closed.Log) {
			continue
		}
		remedy := closed.Remedy()
		for _, command := range remedy.Commands {
			if !slices.ContainsFunc(p.Commands, func(known []string) bool { return slices.Equal(known, command) }) {
				p.Commands = append(p.Commands, command)
			}
		}
		p.restarts = p.restarts || remedy.Restart
		if remedy.Advice != "" {
			p.notef("For the log %s: %s.", status.Name, remedy.Advice)
		}
	}
	return p.addDockerTimer(logs)
}

func isDockers(log string) bool {
	return strings.HasSuffix(log, "-json.log") && filepath.Base(filepath.Dir(filepath.Dir(log))) == "containers" ||
		strings.HasPrefix(log, "/var/lib/docker/containers/")
}

// Docker closes its directories again and makes new ones, and an inherited ACL
// would also reach the files that containers get as /etc/hosts. So a timer
// opens just the logs, again and again.
const (
	dockerTimer = "spoofwall-docker-logs.timer"
	dockerRules = "/etc/spoofwall/docker-logs.conf"
)

var dockerUnits = map[string]string{
	"/etc/systemd/system/" + dockerTimer: ownFileHeader + `[Unit]
Description=Keep Docker's logs open to spoofwall

[Timer]
OnActiveSec=0
OnUnitActiveSec=15s
AccuracySec=1s

[Install]
WantedBy=spoofwall.service
`,
	"/etc/systemd/system/spoofwall-docker-logs.service": ownFileHeader + `[Unit]
Description=Open Docker's logs to spoofwall

[Service]
Type=oneshot
ExecStart=systemd-tmpfiles --create ` + dockerRules + `
LogLevelMax=notice
`,
}

func (p *Plan) addDockerTimer(logs *config.Plan) error {
	var rules []string
	for _, log := range logs.Logs {
		if !isDockers(log.Path) || recipe.CheckPath(strings.ReplaceAll(log.Path, "*", "")) != nil {
			continue
		}
		grant := func(path, rights, mask string) {
			rules = append(rules, fmt.Sprintf("a+ %s - - - - user:%s:%s,mask::%s\n", path, service, rights, mask))
		}
		container := filepath.Dir(log.Path)
		containers := filepath.Dir(container)
		grant(filepath.Dir(containers), "--x", "--x")
		grant(containers, "r-x", "r-x")
		grant(container, "r-x", "r-x")
		grant(strings.TrimSuffix(log.Path, "*")+"*", "r--", "r--")
	}
	if len(rules) == 0 {
		return nil
	}
	slices.Sort(rules)
	var d draft
	d.write(dockerRules, ownFileHeader+strings.Join(slices.Compact(rules), ""))
	for path, text := range dockerUnits {
		d.write(path, text)
	}
	changed, err := p.take(&d)
	if changed {
		p.Commands = append(p.Commands, []string{"systemctl", "daemon-reload"}, []string{"systemctl", "enable", "--now", dockerTimer})
	}
	return err
}

func (p *Plan) removeDockerTimer() error {
	if _, err := os.Stat(dockerRules); err != nil || !p.machine.isService() {
		return nil //nolint:nilerr // There is no timer.
	}
	var d draft
	d.remove(dockerRules)
	for path := range dockerUnits {
		d.remove(path)
	}
	const wants = "/etc/systemd/system/spoofwall.service.wants"
	p.Commands = append(p.Commands, []string{"systemctl", "stop", dockerTimer})
	if _, err := os.Stat(wants); err == nil {
		p.Commands = append(p.Commands, []string{"rm", "-f", filepath.Join(wants, dockerTimer)}, []string{"rmdir", "--ignore-fail-on-non-empty", wants})
	}
	p.Commands = append(p.Commands, []string{"systemctl", "daemon-reload"})
	_, err := p.take(&d)
	return err
}
