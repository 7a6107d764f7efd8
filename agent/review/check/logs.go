package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"spoofwall/agent/config"
	"spoofwall/agent/input/follow"
	"spoofwall/agent/input/follow/access"
	"spoofwall/agent/input/sift"
	"spoofwall/agent/record"
)

// logReader reads the ends of logs as the daemon would.
type logReader struct {
	settings sift.Settings
	flawed   map[string]record.FlawedLog // as the daemon has saved them
	sifter   sift.Sifter
}

// logs finds the files as the daemon would, and reads the end of each.
func logs(ctx context.Context, cfg *config.Config, flawed map[string]record.FlawedLog) []Finding {
	if !cfg.ReadLogs {
		return nil
	}
	plan := cfg.Plan(cfg.Survey(nil, true))
	reader := &logReader{settings: sift.Settings{Rules: cfg.Rules}, flawed: flawed}
	findings := reader.files(plan)
	for _, log := range plan.Logs {
		if log.Journal == "" {
			continue
		}
		read := func(each func([]byte)) error { return follow.JournalExcerpt(ctx, log.Journal, each) }
		findings = append(findings, reader.understand("journal of "+log.Journal, "journal:"+log.Journal, read, log))
	}
	if len(findings) == 0 && len(cfg.Logs) == 0 {
		findings = []Finding{found(Warn, "logs", "no web server's access log was found; name yours under logs in the configuration")}
	}
	for _, gap := range plan.Gaps {
		level := Fail
		if gap.Minor {
			level = Warn
		}
		findings = append(findings, found(level, "logs", "%s; %s", gap.Cause, gap.Remedy))
	}
	return append(webServers(plan.Survey), findings...)
}

func webServers(survey *config.Survey) (findings []Finding) {
	for _, server := range survey.Servers {
		subject := fmt.Sprintf("%s's configuration %s", server.Kind, server.Path)
		for _, problem := range server.Problems {
			findings = append(findings, found(Warn, subject, "%v; the logs that it names may be missed, and their lines decide the format", problem))
		}
		switch {
		case server.Waits():
			findings = append(findings, found(Warn, subject, "changed since the server read it, so the lines decide the format; reload the server"))
		case len(server.Problems) == 0:
			findings = append(findings, found(OK, subject, "read"))
		}
	}
	return findings
}

func (r *logReader) files(plan *config.Plan) (findings []Finding) {
	statuses := plan.Wanted(follow.Look(plan.Sources))
	for _, status := range statuses {
		switch subject, log := "log "+status.Name, plan.File(status.Name); {
		case status.Err == nil && log.Doubt != nil:
			findings = append(findings, found(Fail, subject, "can ban nobody: %s; %s", log.Doubt.Cause, log.Doubt.Remedy))
		case status.Err == nil:
			read := func(each func([]byte)) error { return follow.Excerpt(status.Name, len(statuses), each) }
			findings = append(findings, r.understand(subject, status.Name, read, log))
			findings = append(findings, closedToService(subject, status.Name)...)
		case !log.Found || errors.Is(status.Err, fs.ErrPermission):
			findings = append(findings, found(Fail, subject, "%s", status.Cause()))
		}
	}
	return findings
}

// closedToService looks with the eyes of the service, since root can read anything.
func closedToService(subject, path string) []Finding {
	service, err := access.Lookup("spoofwall")
	if err != nil {
		return nil // It is not installed as a service.
	}
	if closed := access.Check(path, service); closed != nil {
		return []Finding{found(Warn, subject, "%v", closed)}
	}
	return nil
}

// understand judges the blocks that read passes on.
func (r *logReader) understand(subject, name string, read func(each func([]byte)) error, log config.Log) Finding {
	parser, source := log.Compiled.NewParser(), sift.NewSource(subject, log.Sites)
	var t sift.Tally
	err := read(func(block []byte) {
		t.Add(r.sifter.Sift(block, parser, source, &r.settings, time.Now().Unix()))
	})
	misreading := t.Misreading(parser.UserAgentHint())
	flaw := cmp.Or(r.flawed[name].Under(log.Source().Tag), parser.Flaw())
	switch {
	case err != nil:
		return found(Fail, subject, "%v", err)
	case flaw != record.NoFlaw:
		_, meaning := flaw.Describe()
		return found(Fail, subject, "can ban nobody: %s; %s", meaning.Text, meaning.Remedy)
	case misreading != nil:
		return found(Fail, subject, "not understood: %v", misreading)
	case t.Requests == 0:
		return found(OK, subject, "readable, with no requests yet")
	case r.sifter.Request.FromHeader:
		return found(Warn, subject, "%s, so it can only observe", record.Explain(record.HeaderAddress).Text)
	}
	return found(OK, subject, "read as %s; %d of its last %d requests understood", parser.Name(), t.Requests, t.Requests+t.Unparsed)
}
