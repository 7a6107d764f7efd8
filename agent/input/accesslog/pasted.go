package accesslog

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// compilePasted compiles what an administrator copied from the configuration
// of nginx or Apache.
func compilePasted(text string) (*layout, error) {
	t := traits{name: customName, hint: textHint}
	template, option, err := unquotePasted(text)
	if err != nil {
		return nil, err
	}
	switch option {
	case "", "default":
	case "json":
		t.escape = escapeJSON
	case "none":
		t.escape, t.newlines = escapeNone, true
	default:
		return nil, fmt.Errorf("the log format has escape=%s; nginx knows default, json and none", option)
	}
	if strings.ContainsAny(strings.TrimSpace(template), "\r\n") {
		return nil, errors.New("the log format has a line break, so one request takes several lines; remove it, in the server too")
	}
	if !nginxVariable.MatchString(template) || apacheHeader.MatchString(template) {
		if template, err = translateApache(template); err != nil {
			return nil, err
		}
	}
	template = strings.TrimRight(template, "\r\n")
	// Added fields are harmless only behind a quote that no client can write.
	if t.escape != escapeNone && strings.HasSuffix(template, `"`) {
		t.tail = tailOptional
	}
	return compileTemplate(template, t)
}

const quotedPattern = `'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"`

var (
	// directiveStart matches what may precede the format: the directive, the
	// format's name, and escape=.
	directiveStart = regexp.MustCompile(`^(?:(log_format\s+\S+\s+)|(?i:(LogFormat\s+|CustomLog\s+(?:` + quotedPattern + `|\S+)\s+)))?(?:escape=(\w+)\s+)?`)
	// quotedParts matches the format in one or more parts, with comments
	// between them, then nginx's semicolon or Apache's name for the format.
	quotedParts  = regexp.MustCompile(`^(?:(?:` + quotedPattern + `)(?:\s|#.*)*)+(?:;|[\w.=!-]+)?(?:\s|#.*)*$`)
	quotedPart   = regexp.MustCompile(quotedPattern + `|#.*`)
	configEscape = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\t`, "\t", `\n`, "\n")
)

// unquotePasted returns the format string that the server would see, and the
// value of escape=.
func unquotePasted(text string) (template, option string, err error) {
	text = strings.NewReplacer("\\\r\n", "", "\\\n", "").Replace(text) // Apache's continued lines
	start := directiveStart.FindStringSubmatch(text)
	text, option = text[len(start[0]):], start[3]
	directive := start[1] != "" || start[2] != ""
	if quotedParts.MatchString(text) {
		var parts []string
		for _, part := range quotedPart.FindAllString(text, -1) {
			if part[0] != '#' {
				parts = append(parts, configEscape.Replace(part[1:len(part)-1]))
			}
		}
		// A bare "$remote_addr" "$http_user_agent" has quotes that are logged.
		if directive || text[0] == '\'' || len(parts) == 1 {
			return strings.Join(parts, ""), option, nil
		}
	}
	if directive {
		return "", "", errors.New("the pasted log format has an unclosed quote, or text outside its quotes; paste exactly one whole directive")
	}
	return configEscape.Replace(text), option, nil
}

var (
	apacheDirective = regexp.MustCompile(`%[<>!,\d]*(?:\{([^}]*)\})?[<>]?(\^..|[a-zA-Z%])`)
	apacheHeader    = regexp.MustCompile(`%[!,\d]*\{[\w-]+\}i`)
	// Apache builds a finer timestamp from several directives, which the
	// engine reads as one.
	apacheTimeParts = strings.NewReplacer(".%{msec_frac}t %{%z}t", "", ".%{usec_frac}t %{%z}t", "",
		".%{msec_frac}t%{%z}t", "", ".%{usec_frac}t%{%z}t", "", ".%{msec_frac}tZ", "", ".%{usec_frac}tZ", "",
		"%{%s}t%{msec_frac}t", "%{msec}t", "%{sec}t%{msec_frac}t", "%{msec}t", "%d}t %{%", "%d %", "%F}t %{%", "%F %", "%d}tT%{%", "%dT%", "%F}tT%{%", "%FT%",
		".%{msec_frac}t", "", ".%{usec_frac}t", "")
	strftimeShorthand = strings.NewReplacer("begin:", "", "end:", "", "%F", "%Y-%m-%d", "%T", "%H:%M:%S", "%X", "%H:%M:%S", "%h", "%b")
	strftimeISO       = regexp.MustCompile(`^(\[?)%Y[-/]%m[-/]%d[T ]%H:%M:%S(?: ?%z|Z)?(\]?)$`)
	strftimeCommon    = regexp.MustCompile(`^(\[?)(?:%d[-/]%b|%b[-/]%d)[-/]%Y[: ]%H:%M:%S(?: ?%z)?(\]?)$`)
	notWord           = regexp.MustCompile(`\W`)

	apacheVariables = map[string]string{
		"a": "remote_addr", "h": "remote_host", "u": "remote_user", "r": "request", "U": "uri", "s": "status",
		"b": "body_bytes_sent", "B": "body_bytes_sent", "O": "bytes_sent", "v": "server_name", "V": "_host",
		"A": "_word", "L": "_word", "X": "_word", "P": "_word",
		"p": "_number", "D": "_number", "T": "_number", "I": "_number", "S": "_number", "k": "_number",
	}
)

// translateApache rewrites a LogFormat in nginx's notation.
func translateApache(format string) (template string, err error) {
	timed := false
	template = apacheDirective.ReplaceAllStringFunc(apacheTimeParts.Replace(format), func(directive string) string {
		parts := apacheDirective.FindStringSubmatch(directive)
		argument, letter := parts[1], parts[2]
		switch name, known := apacheVariables[letter]; {
		case letter == "%":
			return "%"
		case letter == "l": // anything else would come from the client's ident server
			return "-"
		case letter == "t":
			stamp, ok := translateApacheTime(argument)
			timed = timed || ok
			if !ok {
				stamp = "${_text}"
				err = fmt.Errorf("the log format has the time %s, which cannot be read; use %%t, %%{sec}t or %%{%%FT%%T%%z}t", directive)
			}
			return stamp
		case letter == "i":
			return "${http_" + notWord.ReplaceAllString(argument, "_") + "}"
		case argument == "c" && (letter == "a" || letter == "h"):
			return "${realip_remote_addr}"
		case known:
			return "${" + name + "}"
		}
		return "${_text}"
	})
	if timed { // one time that can be read is enough
		return template, nil
	}
	return template, err
}

func translateApacheTime(argument string) (template string, ok bool) {
	argument = strftimeShorthand.Replace(argument)
	switch {
	case argument == "":
		return "[${time_local}]", true
	case argument == "sec" || argument == "msec" || argument == "usec" || argument == "%s":
		return "${msec}", true
	case strftimeISO.MatchString(argument):
		return strftimeISO.ReplaceAllString(argument, "${1}$${time_iso8601}${2}"), true
	case strftimeCommon.MatchString(argument):
		return strftimeCommon.ReplaceAllString(argument, "${1}$${time_local}${2}"), true
	}
	return "", false
}
