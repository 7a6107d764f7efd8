package e2e

import (
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"

	"spoofwall/agent/record"
	"spoofwall/lab/need"
	"spoofwall/lab/rig"
)

// reviewsAgree wants verify, and scan and explain of one bare line, to decide as the daemon did.
func (s *server) reviewsAgree(c client, event record.Event, commands ...string) {
	s.t.Helper()
	want := s.await(event, c)
	s.must(s.Write("one.txt", lines(time.Now(), c)))
	for _, command := range commands {
		args := []string{command, "--json", s.Path("one.txt")}
		if command == "verify" {
			args = []string{command, "--json", c.addr.String(), "--user-agent", c.agent}
		}
		got, err := rig.Decode[record.Record](s.do(args...))
		s.must(err)
		if len(got) != 1 || got[0].Event != want.Event || got[0].Reason != want.Reason {
			s.t.Errorf("the daemon says %s for %s, and %s says %+v", want.Event, want.Reason, command, got)
		}
	}
}

func TestReviewsKnowWhatTheDaemonSaved(t *testing.T) {
	s := newServer(t)
	s.start()
	shared := client{addr: edge(0), agent: rig.Googlebot}
	for i := range 3 {
		s.log(client{addr: shared.addr, agent: browser(i)})
	}
	s.log(shared, googlebot, nameless)
	s.await("spare", shared)
	s.await("allow", googlebot)
	s.await(record.BanEvent, nameless)

	// Now only the state knows: the log is empty, and the crawler's name is another's.
	s.must(os.Truncate(s.Path("access.log"), 0))
	s.zone.PTR(googlebot.addr, "host.example.net")
	s.reviewsAgree(shared, "spare", "verify", "scan", "explain")
	s.reviewsAgree(googlebot, "allow", "verify", "scan", "explain")
	s.reviewsAgree(nameless, record.BanEvent, "verify", "scan", "explain")

	s.stop()
	s.must(os.Chmod(s.Path("state/state"), 0))
	var output strings.Builder
	cmd := unprivileged(s.Command("verify", "10.0.0.1"))
	cmd.Stderr = &output
	s.must(s.Host.Do(cmd.Run))
	s.contains(output.String(), "closed to you", "the daemon may know more")
}

func TestScanKnowsALogThatShowedAHeader(t *testing.T) {
	s := newServer(t)
	s.start()
	s.ban(nameless)
	s.must(s.Append(strings.Replace(lines(time.Now(), visitor), visitor.addr.String(), "-", 1)))
	s.await(record.UnbanEvent, nameless)
	s.must(s.Write("access.log", lines(time.Now(), foreign)))
	s.await("observe", foreign)
	for _, command := range []string{"scan", "explain"} {
		s.contains(s.do(command, "--json", s.Path("access.log")), `"decision":"observe"`, string(record.HeaderAddress))
	}
}

func TestVerifySparesTheProxyThatCarriesASite(t *testing.T) {
	f := newFronted(t)
	f.start()
	f.browse(20, 1, 1)
	f.through(edge(0), googlebot)
	f.decides(edge(0), "spare", record.UnlistedProxy)
	f.reviewsAgree(client{addr: edge(0), agent: rig.Googlebot}, "spare", "verify")
}

func TestTheLongestLinesOfCaddyHideNoImpostor(t *testing.T) {
	s := install(t)
	s.must(s.Write("Caddyfile", fmt.Sprintf("{\nadmin off\nauto_https off\n}\nhttp://:80 {\nrespond ok\nlog {\noutput file %s\n}\n}\n", s.Path("access.log"))))
	s.launch(netip.MustParseAddrPort("127.0.0.1:80"), "env", "HOME="+s.Dir, "XDG_CONFIG_HOME="+s.Dir, "XDG_DATA_HOME="+s.Dir,
		need.Program(t, "caddy"), "run", "--adapter", "caddyfile", "--config", s.Path("Caddyfile"))
	s.start()
	// Caddy writes each of these bytes as six, and takes no more than 1 MiB of them.
	for c, size := range map[client]int{nameless: 44 << 10, foreign: 1 << 20} {
		req, err := http.NewRequest(http.MethodGet, "http://"+netip.AddrPortFrom(s.Host.AddrFor(c.addr), 80).String(), nil)
		s.must(err)
		req.Close, req.Header = true, http.Header{"User-Agent": {c.agent}, "X-Padding": {strings.Repeat("\xff", size)}}
		resp, err := s.site.Client.HTTPClient(c.addr).Do(req)
		s.must(err)
		s.must(resp.Body.Close())
		s.await(record.BanEvent, c)
		s.dropped(c)
	}
	if size := len(s.read("access.log")); size < 6<<20 {
		t.Errorf("Caddy wrote only %d bytes", size)
	}
	for _, command := range []string{"scan", "explain"} {
		if output := s.do(command, "--json", s.Path("access.log")); strings.Count(output, `"decision":"ban"`) != 2 {
			t.Errorf("want two bans from %s, got %s", command, output)
		}
	}
}
