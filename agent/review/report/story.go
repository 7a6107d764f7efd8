package report

import (
	"cmp"
	"fmt"
	"net/netip"
	"time"

	"spoofwall/agent/record"
	"spoofwall/rules/syntax"
)

// Story tells what happened to one address, in sentences that can be sent to its owner.
type Story struct {
	Out  *Terminal
	Addr netip.Addr
	// own and network are the ends of the latest bans of the address and of its /64.
	own, network time.Time
}

// Note follows the address's bans. It must see every record, told or not.
func (s *Story) Note(l *record.Line) {
	until := &s.own
	if l.Prefix.IsValid() {
		until = &s.network
	}
	switch l.Event {
	case record.BanEvent:
		*until = l.Until
	case record.UnbanEvent:
		*until = time.Time{}
	}
}

// Write tells one record, as a paragraph.
func (s *Story) Write(l *record.Line) {
	r := l.Whole()
	s.say(Bold, "On %s, %s.", moment(r.Time), happening(r))
	if r.Prefix.IsValid() {
		s.say(Plain, "That network includes %s.", s.Addr)
	}
	if r.Robot != "" && r.Event != record.UnbanEvent {
		s.claim(r)
	}
	// An unban keeps the evidence of its ban, unless new evidence ended that.
	if r.Event != record.UnbanEvent || r.Identity == record.Genuine {
		s.evidence(r)
	}
	if r.Robot != "" && r.Event != record.UnbanEvent {
		s.say(Plain, "%s: %s.", verdict(r), because(cmp.Or(r.Finding, r.Reason), ""))
	}
	if r.Origin != "" {
		s.say(Plain, "The server %s decided this.", clip(r.Origin, textWidth))
	}
	s.say(Plain, "")
}

func (s *Story) say(style Style, format string, args ...any) { s.Out.Linef(style, format, args...) }

func happening(r *record.Record) string {
	subject := r.Subject()
	if r.Prefix.IsValid() {
		subject = "the network " + subject
	}
	switch r.Event {
	case record.BanEvent:
		text := subject + " was banned"
		if !r.Until.IsZero() {
			text += fmt.Sprintf(" for %s, until %s", syntax.FormatDuration(r.Until.Sub(r.Time)), moment(r.Until))
		}
		if r.Strike > 1 {
			text += fmt.Sprintf(" (ban number %d)", r.Strike)
		}
		if r.Reason == record.Manual {
			return text + ", because " + because(r.Reason, r.Detail)
		} else if r.Prefix.IsValid() {
			return text + ", because several of its addresses posed as a robot"
		}
		return text + ", because it posed as " + clip(cmp.Or(r.Robot, "a robot"), nameWidth)
	case record.UnbanEvent:
		return fmt.Sprintf("the ban on %s was lifted, because %s", subject, because(r.Reason, r.Detail))
	case "allow":
		return subject + " was verified as a genuine robot"
	case "spare":
		return fmt.Sprintf("%s was not banned, because %s", subject, because(r.Reason, r.Detail))
	case "wait":
		return subject + " could not be verified, and was not banned"
	case record.RefuseEvent:
		return fmt.Sprintf("the web server was told to refuse %s, because it posed as %s", subject, clip(r.Robot, nameWidth))
	case "observe":
		return fmt.Sprintf("%s was not banned, because %s", subject, because(cmp.Or(r.Held, record.RuleObserves), ""))
	default:
		return fmt.Sprintf("%s had the event %s", subject, clip(string(r.Event), nameWidth))
	}
}

func (s *Story) claim(r *record.Record) {
	text := "A request from " + r.IP.String()
	if r.Proxy.IsValid() {
		text += ", through the proxy " + r.Proxy.String() + ","
	}
	if r.Site != "" && r.Site != r.Log {
		text += " to " + clip(r.Site, textWidth)
	}
	if r.Path != "" {
		text += " for " + clip(r.Path, textWidth)
	}
	text += " claimed to come from " + clip(r.Robot, nameWidth)
	if r.UserAgent != "" {
		text += `, with the User-Agent "` + clip(r.UserAgent, record.MaxText) + `"`
	}
	s.say(Plain, "%s.", text)
}

func (s *Story) evidence(r *record.Record) {
	e := &r.Evidence
	if len(e.PTR) > 0 {
		text := fmt.Sprintf("Reverse DNS gave %s the name %s", r.IP, list(e.PTR, maxNames))
		if len(e.Forward) > 0 {
			text += ", which resolved to " + list(e.Forward, maxNames)
		} else if cmp.Or(r.Finding, r.Reason) == record.ForwardMismatch {
			text += ", which resolved to no address"
		}
		s.say(Plain, "%s.", text)
	} else if e.Resolver != "" && e.Error == "" {
		s.say(Plain, "Reverse DNS gave no name for %s.", r.IP)
	}
	if e.Error != "" {
		s.say(Plain, "DNS failed (%s).", clip(e.Error, textWidth))
	}
	for _, step := range listSteps(e) {
		s.say(Plain, "The address was %s.", step.Text)
	}
}

func verdict(r *record.Record) string {
	return [...]string{record.Unknown: "The claim could not be judged", record.Genuine: "The claim was true", record.Impostor: "The claim was false"}[r.Identity]
}

// End says how things stand.
func (s *Story) End(now time.Time) {
	until := s.own
	if s.network.After(until) {
		until = s.network
	}
	if until.After(now) {
		s.say(Bold, "According to the ban log, %s is banned until %s. The ban then ends by itself.", s.Addr, moment(until))
	} else {
		s.say(Bold, "According to the ban log, %s is not banned now.", s.Addr)
	}
}
