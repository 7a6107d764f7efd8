package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"spoofwall/agent/output/notices"
	"spoofwall/rules/syntax"
)

const (
	// notifyName is the closed file beside the configuration, and the systemd credential made from it.
	notifyName   = "notify-urls"
	maxReceivers = 20
)

func (c *Config) checkNotify(configPath string, problems *syntax.Problems) {
	if strings.Contains(c.NotifyFile, "://") {
		problems.Add(c.Origins.Of("notify_file"), "notify_file takes the path of a file that holds the URLs, one a line")
	}
	c.NotifyFile = besideFile(c.Origins.Of("notify_file"), c.NotifyFile)
	c.usualNotifyFile = filepath.Join(filepath.Dir(configPath), notifyName)
}

// hideURLs keeps a receiver's URL that stands in the wrong place out of the messages.
func hideURLs(problems syntax.Problems) {
	for i := range problems {
		problems[i].Text = notices.HideURLs(problems[i].Text)
	}
}

// NotifyPath is where the closed file of receivers is, or would be.
func (c *Config) NotifyPath() string { return cmp.Or(c.NotifyFile, c.usualNotifyFile) }

// Receivers returns those of the configuration, then those of the closed file.
// Load leaves that file alone, since most commands may not read it. With an
// error come the receivers that are good.
func (c *Config) Receivers() ([]notices.Receiver, error) {
	all := slices.Clone(c.Notify)
	text, err := c.readNotifyFile()
	errs := []error{err}
	text = strings.NewReplacer("\ufeff", "", "\r\n", "\n", "\r", "\n").Replace(text)
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		var r notices.Receiver
		if err := r.UnmarshalText([]byte(line)); err != nil {
			errs = append(errs, fmt.Errorf("%s:%d: %w", c.NotifyPath(), i+1, err))
		} else {
			all = append(all, r)
		}
		if len(errs)+len(all) > 10*maxReceivers {
			break // This is some other file.
		}
	}
	var receivers []notices.Receiver
	for _, r := range all {
		if slices.ContainsFunc(receivers, r.Same) {
			continue
		}
		if len(receivers) == maxReceivers {
			errs = append(errs, fmt.Errorf("only the first %d receivers are used", maxReceivers))
			break
		}
		r.Number = len(receivers) + 1
		receivers = append(receivers, r)
	}
	return receivers, cmp.Or(errs...)
}

// readNotifyFile prefers the file itself to the credential, which systemd copies only at a start.
func (c *Config) readNotifyFile() (string, error) {
	path, credentials := c.NotifyPath(), os.Getenv("CREDENTIALS_DIRECTORY")
	file, statErr := os.Stat(path)
	text, err := readSecret(path)
	switch {
	case err == nil || c.NotifyFile != "" && c.NotifyFile != c.usualNotifyFile:
		return text, err
	case credentials == "" && errors.Is(statErr, fs.ErrNotExist) && c.NotifyFile == "":
		return "", nil
	case credentials == "":
		return "", err
	}
	credential, copyErr := os.Stat(filepath.Join(credentials, notifyName))
	if copyErr != nil && errors.Is(statErr, fs.ErrNotExist) && c.NotifyFile == "" {
		return "", nil
	} else if copyErr != nil {
		return "", err
	}
	text, err = readSecret(filepath.Join(credentials, notifyName))
	if err == nil && statErr == nil && file.ModTime().After(credential.ModTime()) {
		err = fmt.Errorf("%s has changed, but only root may read it; restart spoofwall, or give the file the group spoofwall and mode 0640", path)
	}
	return text, err
}

func readSecret(path string) (string, error) {
	var problems syntax.Problems
	file, ok := syntax.ReadFile(path, &problems)
	if !ok {
		return "", problems
	}
	return string(file.Data), nil
}
