package accesslog

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// withoutShortcuts returns a parser in the same state, whose layouts have none.
func withoutShortcuts(p *Parser) *Parser {
	plain := *p
	plain.given, plain.guessed, plain.shapes = slices.Clone(p.given), slices.Clone(p.guessed), nil
	for _, s := range p.shapes {
		plain.shapes = append(plain.shapes, new(*s))
	}
	if proved := plain.proved(); len(proved) > 0 {
		proved[0].layout = new(*proved[0].layout)
		proved[0].shortcut = shortcut{}
	}
	return &plain
}

// damage changes, drops or adds a few bytes, or cuts the line short.
func damage(random *rand.Rand, line []byte) []byte {
	const marks = "\"\\ -[]:.0{\r\x00\xef"
	for range random.IntN(3) {
		at, mark := random.IntN(len(line)), marks[random.IntN(len(marks))]
		switch random.IntN(7) {
		case 0, 1:
			line[at] = mark
		case 2, 3:
			line = slices.Insert(line, at+random.IntN(2), mark)
		case 4, 5:
			if len(line) > 1 {
				line = slices.Delete(line, at, at+1)
			}
		case 6:
			line = line[:at+1]
		}
	}
	return line
}

func TestTheShortcutReadsAsTheMatcherDoes(t *testing.T) {
	reading := func(p *Parser, line []byte) string {
		var r Request
		err := p.Parse(line, &r)
		r.field[unused], r.byShortcut = span{}, false
		return fmt.Sprint(err, r, p.Name(), p.torn, p.spoiled, p.flaw)
	}
	taken := map[string]int{}
	for _, s := range servers {
		for _, pinned := range []bool{true, false} {
			random, settled := rand.New(rand.NewPCG(5, 6)), s.parser(t, pinned)
			ordinary := ordinaryLines(s, 4*peersToSettle)
			for _, line := range ordinary {
				reading(settled, line)
			}
			if proved := settled.proved(); len(proved) == 0 || proved[0].agentStep == 0 {
				continue
			}
			for range 1000 {
				fast, plain := withoutShortcuts(settled), withoutShortcuts(settled)
				fast.proved()[0] = settled.proved()[0]
				for range 4 {
					line := slices.Clone(ordinary[random.IntN(len(ordinary))])
					if random.IntN(3) == 0 {
						v := hostileVisit(random)
						v.user = []string{"", v.user}[random.IntN(2)]
						line = []byte(s.write(v))
					}
					line = damage(random, line)
					if new(*fast).readByShortcut(line, new(Request)) {
						taken[s.name]++
					}
					if got, want := reading(fast, line), reading(plain, line); got != want {
						t.Fatalf("%s: %q\n got %s\nwant %s", s.name, line, got, want)
					}
				}
			}
		}
	}
	for _, name := range []string{"combined", "main", "apache", "vhost", "extra-fields"} {
		if taken[name] < 1000 {
			t.Errorf("%s: only %d lines took the shortcut", name, taken[name])
		}
	}
}

func TestARepeatReadsAsTheLineThatItRepeats(t *testing.T) {
	who := func(r *Request) string {
		return fmt.Sprintf("%s %d %q %q %q", r.Peer, r.Unix, r.UserAgent, r.Host(), r.ForwardedFor())
	}
	for _, name := range []string{"combined", "main", "apache", "vhost", "extra-fields"} {
		s, random, repeats := serverNamed(name), rand.New(rand.NewPCG(7, 8)), 0
		p := s.parser(t, true)
		mustParse(t, p, string(ordinaryLines(s, 1)[0]))
		for _, v := range ordinaryVisits(2000) {
			v.user = ""
			earlier := []byte(s.write(v))
			first := mustParse(t, p, string(earlier))
			hostile := hostileVisit(random)
			v.target, v.referer = hostile.target, hostile.referer
			line := damage(random, []byte(s.write(v)))
			if !p.Repeats(line, earlier, first.Middle()) {
				continue
			}
			repeats++
			if got, want := who(mustParse(t, withoutShortcuts(p), string(line))), who(first); got != want {
				t.Fatalf("%s: %q\n got %s\nwant %s", name, line, got, want)
			}
		}
		if repeats < 500 {
			t.Errorf("%s: only %d lines were repeats", name, repeats)
		}
	}
}

func TestUsualKeysChangeNoReading(t *testing.T) {
	for _, name := range []string{"nginx-json", "caddy", "traefik-json"} {
		s, random := serverNamed(name), rand.New(rand.NewPCG(9, 10))
		p, ordinary := s.parser(t, true), ordinaryLines(s, 32)
		mustParse(t, p, string(ordinary[0]))
		if len(p.json.usual) == 0 {
			t.Fatalf("%s: no key has become usual", name)
		}
		for range 5000 {
			line := slices.Clone(ordinary[random.IntN(len(ordinary))])
			if random.IntN(3) == 0 {
				line = []byte(s.write(hostileVisit(random)))
			}
			line = damage(random, line)
			fast, plain := withoutShortcuts(p), withoutShortcuts(p)
			fast.json.usual, plain.json.usual = slices.Clone(p.json.usual), nil
			var got, want Request
			gotErr, wantErr := fast.Parse(line, &got), plain.Parse(line, &want)
			if fmt.Sprint(gotErr, got) != fmt.Sprint(wantErr, want) {
				t.Fatalf("%s: %q\n got %v %v\nwant %v %v", name, line, gotErr, got, wantErr, want)
			}
		}
	}
}
