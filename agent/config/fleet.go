package config

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"spoofwall/agent/output/fleet"
	"spoofwall/rules"
	"spoofwall/rules/syntax"
)

// Fleet says how to reach the other servers.
type Fleet struct {
	Redis        string        `key:"redis" doc:"A redis:// or, for TLS, rediss:// URL, without the password."`
	PasswordFile string        `key:"password_file" doc:"A file that holds the password. By default, the systemd credential redis-password."`
	CAFile       string        `key:"ca_file" doc:"The certificates that the server's is checked against, in place of the system's."`
	Stream       string        `key:"stream" doc:"The stream's key."`
	Name         string        `key:"name" doc:"This server's name in the fleet. By default, its host name."`
	MaxBan       time.Duration `key:"max_ban" doc:"The longest that another server's ban lasts here."`
	Origins      syntax.Origins
}

// Settings is what a member of the fleet needs to know.
func (f Fleet) Settings() fleet.Settings {
	return fleet.Settings{Redis: f.Redis, PasswordFile: f.PasswordFile, ConfigDir: filepath.Dir(f.Origins.Of("redis").File),
		CAFile: f.CAFile, Stream: f.Stream, Name: f.Name, MaxBan: f.MaxBan}
}

func (f *Fleet) check(problems *syntax.Problems) {
	if f.Redis == "" {
		if len(f.Origins) > 1 {
			problems.Add(f.Origins.Of(""), "fleet needs redis, as in \"redis: rediss://redis.example.com:6379\"")
		}
		return
	}
	u, err := url.Parse(f.Redis)
	if err != nil || !slices.Contains([]string{"redis", "rediss", "unix"}, u.Scheme) {
		problems.Add(f.Origins.Of("redis"), "redis takes a URL such as rediss://redis.example.com:6379")
	} else if _, ok := u.User.Password(); ok {
		problems.Add(f.Origins.Of("redis"), "this file is readable by all; take the password out of the URL and use password_file")
	} else if f.CAFile != "" && u.Scheme != "rediss" {
		problems.Add(f.Origins.Of("ca_file"), "ca_file has no effect without TLS; start the URL with rediss://")
	}
	f.PasswordFile = besideFile(f.Origins.Of(""), f.PasswordFile)
	f.CAFile = besideFile(f.Origins.Of(""), f.CAFile)
	if f.Name == "" {
		f.Name, _ = os.Hostname()
	}
	if f.Name == "" || len(f.Name) > 64 {
		problems.Add(f.Origins.Of("name"), "fleet needs a name of up to 64 characters that no other server has")
	}
	if f.MaxBan > rules.MaxBanTime {
		problems.Add(f.Origins.Of("max_ban"), "max_ban can be %s at most", syntax.FormatDuration(rules.MaxBanTime))
	}
}

func (f Fleet) identity() [5]string {
	return [...]string{f.Redis, f.PasswordFile, f.CAFile, f.Stream, f.Name}
}
