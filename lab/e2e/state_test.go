package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"spoofwall/agent/ledger/state"
)

func TestDamagedStateIsSetAside(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(string) string{
		"garbage": func(text string) string { return strings.Repeat("\x00\xfe garbage\n", len(text)/11) },
		// One bit makes this the address of a bystander.
		"flipped byte": func(text string) string { return strings.Replace(text, nameless.addr.String(), "203.0.113.9", 1) },
		"truncated":    func(text string) string { return strings.Split(text, foreign.addr.String())[0] },
	} {
		t.Run(name, func(t *testing.T) {
			s := newServer(t)
			s.start()
			s.ban(nameless, foreign, forged)
			s.do("unban", forged.addr.String())
			s.stop()
			s.reboot()
			damaged := damage(s.read("state/state"))
			s.must(s.Write("state/state", damaged))

			s.start()
			aside, err := filepath.Glob(s.Path("state/state.damaged-*"))
			if len(aside) != 1 || s.read("state/"+filepath.Base(aside[0])) != damaged {
				t.Fatalf("the damaged file is not kept: %s (%v)", aside, err)
			}
			s.contains(s.warns("state was damaged", 0), aside[0])
			s.dropped(nameless, foreign)
			s.ban(nameless6)
			s.served(forged, client{addr: ip("203.0.113.9")})
			s.banCount(1, nameless, foreign, forged)

			s.stop()
			s.start()
			if w, up := s.warning("state was damaged"); up || len(s.bans()) != 3 {
				t.Errorf("after another start there are %d bans, and the warning %q", len(s.bans()), w.Detail)
			}
		})
	}
}

func TestNewerStateIsRefusedUntouched(t *testing.T) {
	s := newServer(t)
	s.start()
	s.ban(nameless)
	s.stop()
	_, entries, _ := strings.Cut(s.read("state/state"), "\n")
	newer, banLog := fmt.Sprintf("spoofwall state %d\n%s", state.Version+1, entries), s.read("state/bans.jsonl")
	s.must(s.Write("state/state", newer))
	for _, args := range [][]string{{"run"}, {"bans"}, {"unban", "--all"}} {
		s.refuses(s.Command(args...), 1, "newer spoofwall", s.Path("state/state"))
	}
	if s.read("state/state") != newer || s.read("state/bans.jsonl") != banLog {
		t.Error("the files were changed")
	}
	s.dropped(nameless)
}
