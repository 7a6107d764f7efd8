package access

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	// logGroup exists for reading logs. Any other group may open far more,
	// such as a site's code and passwords, so no other is ever joined.
	logGroup = "adm"
	// service is the user that cannot simply become root.
	service = "spoofwall"
	// sharedDir holds every program's logs, so what is created in it must not change.
	sharedDir = "/var/log"
)

// dockerLog matches the files of Docker's own logging drivers.
var dockerLog = regexp.MustCompile(`/docker/containers(/|$)|/containers/[^/]+/[^/]*-json\.log`)

// Remedy is how to open a log.
type Remedy struct {
	// Commands are to be run as root, in order. Each is a program and its arguments.
	Commands [][]string
	// Restart says that only a process started afterwards gains from them.
	Restart bool
	// Advice is what a person has to do besides, if anything.
	Advice string
}

// Remedy gives the narrowest change that lasts through rotation.
func (c *Closed) Remedy() Remedy {
	switch {
	case len(c.Obstacles) == 0:
		return Remedy{Advice: "its owner and mode allow reading, so look for a denial by SELinux, AppArmor or the service's sandbox"}
	case dockerLog.MatchString(c.Log):
		// An inherited ACL would also change the files that containers get as /etc/hosts and resolv.conf.
		return Remedy{Advice: "Docker closes its own directories again, so have the server log to a directory mounted from the host, and name that log"}
	case !slices.ContainsFunc(c.Obstacles, c.needsMoreThanLogGroup):
		return Remedy{Commands: [][]string{{"usermod", "-aG", logGroup, c.User.Name}}, Restart: true}
	}
	return c.grant()
}

func (c *Closed) needsMoreThanLogGroup(o Obstacle) bool {
	member := c.User
	member.Groups = append(slices.Clone(member.Groups), o.GID)
	return o.GID == 0 || groupName(o.GID) != logGroup || !member.passes(o)
}

// grant opens each obstacle to this user alone, with an ACL.
func (c *Closed) grant() (r Remedy) {
	entry := "u:" + c.User.Name + ":"
	for _, o := range c.Obstacles {
		switch {
		case o.UID == c.User.UID:
			r.Commands = append(r.Commands, []string{"chmod", "u+" + o.Needs.String(), o.Path})
		case o.Mode.IsDir():
			r.Commands = append(r.Commands, []string{"setfacl", "-m", entry + o.Needs.String(), o.Path})
		}
	}
	dir, last := filepath.Dir(c.Log), c.Obstacles[len(c.Obstacles)-1]
	isFile := !last.Mode.IsDir()
	switch {
	case c.Hidden && last.Path != dir:
		r.Advice = "what lies below may be closed too"
		return r
	case !c.Hidden && !isFile, last.UID == c.User.UID:
		return r
	}
	// The user's own shell may be unable to list the directory, so find does.
	r.Commands = append(r.Commands, []string{"find", dir, "-maxdepth", "1", "-type", "f", "-name", c.Files, "-exec", "setfacl", "-m", entry + "r", "{}", "+"})
	if dir == sharedDir {
		r.Advice = "repeat that in logrotate's postrotate, or give the log a directory of its own"
		return r
	}
	// A default ACL replaces the umask, so it has to keep others out itself.
	r.Commands = append(r.Commands, []string{"setfacl", "-d", "-m", entry + "r,o::-", dir})
	if isFile && last.groupRights()&Read == 0 {
		r.Advice = `have new logs created with mode 0640 ("create" in logrotate, "mode" in Caddy), or the next one is closed again`
	}
	return r
}

// String spells the rights as chmod and setfacl do.
func (r Rights) String() string {
	return map[Rights]string{Read: "r", Enter: "x", Read | Enter: "rx"}[r]
}

func (c *Closed) Error() string {
	if advice := c.Advice(); advice != "" {
		return c.Cause() + "; " + advice
	}
	return c.Cause()
}

// Cause says who is kept out, and by what.
func (c *Closed) Cause() string {
	text := "permission denied to " + c.User.Name
	if len(c.Obstacles) > 0 {
		o := c.Obstacles[0]
		text += fmt.Sprintf(": %s belongs to %s:%s with mode %04o", quote(o.Path), userName(o.UID), groupName(o.GID), uint32(o.Mode&fs.ModePerm))
	}
	return text
}

// Advice is the Remedy in words.
func (c *Closed) Advice() string {
	var text string
	r := c.Remedy()
	steps := r.Script()
	switch {
	case r.Restart && c.User.Name == service:
		steps += " && sudo systemctl restart " + service
	case r.Restart:
		r.Advice = "then log in again"
	}
	if c.User.Name != service && c.User.UID != 0 {
		text += "; run as root"
		if steps != "" {
			text += ", or open it with `" + steps + "`"
		}
	} else if steps != "" {
		text += "; open it with `" + steps + "`"
	}
	if r.Advice != "" {
		text += "; " + r.Advice
	}
	return strings.TrimPrefix(text, "; ")
}

// Script is the commands as one line for a shell.
func (r Remedy) Script() string {
	var commands []string
	for _, command := range r.Commands {
		line := "sudo"
		for _, word := range command {
			line += " " + quote(word)
		}
		commands = append(commands, line)
	}
	return strings.Join(commands, " && ")
}

var plainWord = regexp.MustCompile(`^([\w/.:,+@%-]+|\{\})$`)

// quote makes text one word for a shell, and keeps it on one line of a terminal.
func quote(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	if !strings.ContainsFunc(word, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }) {
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	var escaped strings.Builder
	for _, b := range []byte(word) {
		if b < ' ' || b > '~' || b == '\'' || b == '\\' {
			fmt.Fprintf(&escaped, `\%03o`, b)
		} else {
			escaped.WriteByte(b)
		}
	}
	return "$'" + escaped.String() + "'"
}
