package check

import (
	"os"
	"strings"

	"spoofwall/agent/config"
	"spoofwall/agent/output/notices"
)

// receivers checks the URLs' form. It sends nothing.
func receivers(cfg *config.Config) (findings []Finding) {
	all, err := cfg.Receivers()
	var names []string
	for _, r := range all {
		names = append(names, r.String())
	}
	switch {
	case err != nil:
		findings = append(findings, found(Fail, "notify", "%v", err))
	case len(all) > 0:
		findings = append(findings, found(OK, "notify", `%s; "spoofwall notify test" sends a message`, strings.Join(names, ", ")))
	case cfg.NotifyDigest != notices.Off:
		findings = append(findings, found(Warn, "notify", "the digest has no receiver; put a URL in %s", cfg.NotifyPath()))
	}
	if len(cfg.Notify) > 0 && openToAll(cfg.Origins.Of("notify").File) {
		findings = append(findings, found(Warn, "notify", "every user can read the URLs in the configuration; move any with a secret to %s", cfg.NotifyPath()))
	}
	if len(all) > 0 && openToAll(cfg.NotifyPath()) {
		findings = append(findings, found(Warn, "notify", "every user can read %s; give it the group spoofwall and mode 0640", cfg.NotifyPath()))
	}
	return findings
}

func openToAll(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&0o004 != 0
}
