package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"spoofwall/lab/inbox"
)

const notifySecret = "hunter2hunter2"

// receivers are a webhook and a mail server on the server's loopback.
type receivers struct {
	hook, mail inbox.Inbox
	urls       string
}

// notifyLocally starts the receivers, and names them in the closed file.
func (s *server) notifyLocally() *receivers {
	r := new(receivers)
	hook, err := s.Host.Serve("127.0.0.1:0", &r.hook)
	s.must(err)
	mail, err := s.Host.Listen("127.0.0.1:0")
	s.must(err)
	s.t.Cleanup(func() { mail.Close() })
	go r.mail.ServeSMTP(mail)
	r.urls = fmt.Sprintf("generic+%s/%s?template=json\nsmtp://me:%[2]s@%s/?from=wall@example.com&to=admin@example.com\n", hook, notifySecret, mail.Addr())
	s.must(os.WriteFile(s.Path("notify-urls"), []byte(r.urls), 0o600))
	return r
}

// told waits until both receivers have n messages, and checks the last.
func (s *server) told(r *receivers, n int, parts ...string) {
	s.t.Helper()
	for _, box := range []*inbox.Inbox{&r.hook, &r.mail} {
		s.until("a message arrives", func() bool { return len(box.Messages()) >= n })
		got := box.Messages()
		if len(got) != n {
			s.t.Fatalf("there are %d messages, want %d: %q", len(got), n, got)
		}
		s.contains(got[n-1], parts...)
	}
}

// toldOnce waits for each receiver to get each text, and wants it only once.
func (s *server) toldOnce(r *receivers, deadline time.Time, texts ...string) {
	s.t.Helper()
	for _, box := range []*inbox.Inbox{&r.hook, &r.mail} {
		all := func() string { return strings.Join(box.Messages(), "\n") }
		for _, text := range texts {
			for !strings.Contains(all(), text) && time.Now().Before(deadline) {
				time.Sleep(50 * time.Millisecond)
			}
			if n := strings.Count(all(), text); n != 1 {
				s.t.Errorf("%q came %d times in:\n%s", text, n, all())
			}
		}
		s.t.Logf("all had come %v before the deadline", time.Until(deadline).Round(time.Second))
	}
}

func TestAWarningReachesTheReceiversThatLive(t *testing.T) {
	s := newServer(t)
	s.start()
	r := s.notifyLocally()
	// The kernel takes connections for a listener that never accepts them.
	hung, err := s.Host.Listen("127.0.0.1:0")
	s.must(err)
	defer hung.Close()
	broken := fmt.Sprintf("smtp://%s/?from=a@example.com&to=b@example.com\ngeneric+http://127.0.0.1:1/%s\n", hung.Addr(), notifySecret)
	s.must(os.WriteFile(s.Path("notify-urls"), []byte(broken+r.urls), 0o600))
	s.do("reload")

	s.configure("notify_digest: generic://example.com/" + notifySecret)
	s.refuses(s.Command("reload"), 1, "notify_digest")
	s.ban(nameless)
	s.told(r, 1, "reload failed", "What to do: mend the file")
	s.until("the dead receiver raises a warning", func() bool { return s.Warns("notices not delivered") })
	w, _ := s.warning("notices not delivered")
	s.contains(w.Detail, "receiver 2 (generic): the connection was refused")
	s.stop()

	// Mended, the dead webhook gets what it is owed. The others get nothing again.
	var mended inbox.Inbox
	url, err := s.Host.Serve("127.0.0.1:0", &mended)
	s.must(err)
	s.must(os.WriteFile(s.Path("notify-urls"), []byte(r.urls+"generic+"+url), 0o600))
	printed := s.Output()
	s.configure("")
	s.start()
	s.until("the owed message arrives", func() bool { return len(mended.Messages()) == 1 })
	s.contains(mended.Messages()[0], "reload failed")
	s.stop()
	s.told(r, 1)
	if all := printed + s.Output() + s.read("state/state") + r.hook.Messages()[0]; strings.Contains(all, notifySecret) {
		t.Errorf("the secret is in:\n%s", all)
	}
}

func TestNotifyTestSaysHowEachReceiverFared(t *testing.T) {
	s := newServer(t)
	s.refuses(s.Command("notify", "test"), 1, "no receiver", "notify-urls")
	r := s.notifyLocally()
	s.contains(s.do("notify", "test"), "receiver 1 (generic): sent", "receiver 2 (smtp): sent")
	s.told(r, 1, "This is a test")

	hung, err := s.Host.Listen("127.0.0.1:0")
	s.must(err)
	defer hung.Close()
	s.configure(fmt.Sprintf("notify: smtp://%s/?from=a@example.com&to=b@example.com", hung.Addr()))
	s.must(os.WriteFile(s.Path("notify-urls"), []byte(r.urls+"slack://"+notifySecret), 0o600))
	tried, err := s.Do("notify", "test")
	s.contains(fmt.Sprint(tried, err), "receiver 1 (smtp): not sent: it did not answer within 20s", "receiver 3 (smtp): sent", "notify-urls:3")
	checked, checkErr := s.Do("check")
	s.contains(checked, "notify-urls:3: this slack URL is not valid")
	if all := fmt.Sprint(tried, err, checked, checkErr); exitCode(err) != 1 || exitCode(checkErr) != 1 || strings.Contains(all, notifySecret) {
		t.Error(all)
	}
}
