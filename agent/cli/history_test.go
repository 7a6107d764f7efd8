package cli

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"spoofwall/agent/ledger/banlog"
)

func reviewRecord(day int, event, ip, rest string) string {
	at := time.Date(2020, 3, day, 12, 0, 0, 0, time.Local).Format(time.RFC3339)
	return fmt.Sprintf(`{"time":%q,"event":%q,"ip":%q,%s}`+"\n", at, event, ip, rest)
}

const reviewImpostor = `"operator":"google","robot":"Googlebot","path":"/a","user_agent":"Googlebot/2.1","identity":"impostor","reason":"forward-mismatch",` +
	`"evidence":{"ptr":["a.googlebot.com"],"forward":["192.0.2.1"]}`

func reviewHistory(t *testing.T) *reviewRig {
	r := reviewSetUp(t)
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	_, _ = io.WriteString(zip, reviewRecord(1, "allow", "192.0.2.2", `"operator":"yandex","identity":"genuine","reason":"dns-confirmed"`))
	zip.Close()
	r.write("bans.jsonl.10.gz", packed.String())
	r.write("bans.jsonl.2", reviewRecord(2, "ban", "203.0.113.7", `"until":"2099-01-01T00:00:00Z",`+reviewImpostor))
	r.write("bans.jsonl", reviewRecord(3, "unban", "203.0.113.7", `"reason":"allow-list","detail":"audit"`), `{"time":"20`+"\n",
		reviewRecord(4, "ban", "2001:db8::3", `"prefix":"2001:db8::/64","until":"2099-01-01T00:00:00Z",`+reviewImpostor),
		reviewRecord(5, "tarpit", "2001:db8::4", `"identity":"odd","reason":"newer","extra":1`))
	return r
}

func TestHistoryFilters(t *testing.T) {
	r := reviewHistory(t)
	for filter, want := range map[string]string{
		"":                                      "allow|ban|unban|ban|tarpit",
		"203.0.113.0/24":                        "ban|unban",
		"2001:db8::99":                          "ban",
		"--operator Yandex":                     "allow",
		"--event unban,tarpit":                  "unban|tarpit",
		"--reason newer":                        "tarpit",
		"--since 2020-03-02 --until 2020-03-03": "ban|unban",
		"--since 2d":                            "",
	} {
		reviewEqual(t, r.fields("event", append([]string{"history"}, strings.Fields(filter)...)...), want)
	}
	reviewEqual(t, r.fields("extra", "history", "--event", "tarpit"), "1")
	for args, want := range map[string]string{"--event bann": `"ban"?`, "--operator gogle": `"google"?`, "--reason noptr": `"no-ptr"?`,
		"--since 1/2/2020": "neither", "bans.jsonl": "--file", "--follow --summary": "no end", "--csv --json": "one of", "--top 0": "--all"} {
		_, stderr := r.run(2, append([]string{"history"}, strings.Fields(args)...)...)
		reviewWants(t, stderr, want)
	}
}

func TestHistoryViews(t *testing.T) {
	r := reviewHistory(t)
	for args, wants := range map[string][]string{
		"--top 2":      {"NOTE 2020-03-04 12:00:00 ban 2001:db8::/64 Googlebot", "5 records", "1 allow, 2 ban, 1 unban, 1 other"},
		"--all":        {"NOTE 2020-03-01 12:00:00 allow 192.0.2.2"},
		"--summary":    {"2020-03-02 - 1 - -", "forward-mismatch 2 2", "203.0.113.0/24 1 1 -"},
		"--csv":        {"time,event,ip,", "/a,Googlebot/2.1,a.googlebot.com,192.0.2.1", ",odd,newer,"},
		"203.0.113.7":  {"posed as Googlebot", "the name a.googlebot.com, which resolved to 192.0.2.1", "lifted, because the address is on the allow list (audit)", "is not banned now"},
		"2001:db8::99": {"the network 2001:db8::/64 was banned", "2001:db8::99 is banned until"},
		"198.51.100.1": {"no record of 198.51.100.1"},
	} {
		stdout, _ := r.run(0, append([]string{"history"}, strings.Fields(args)...)...)
		reviewWants(t, stdout, wants...)
	}
	stdout, stderr := r.run(0, "history")
	reviewWants(t, stderr, "skipped 1 damaged of 4 lines; the first is line 2")
	if strings.Contains(stdout, "192.0.2.2") {
		t.Errorf("the plain table has a genuine robot:\n%s", stdout)
	}
}

func TestHistoryRefusesWhatIsNoBanLog(t *testing.T) {
	r := reviewSetUp(t)
	_, stderr := r.run(1, "history")
	reviewWants(t, stderr, "there is no ban log")
	_, stderr = r.run(1, "history", "--file", r.write("access.log", reviewRequest("192.0.2.1", "/", 200, "Googlebot")))
	reviewWants(t, stderr, "is not a ban log")
}

func TestHistoryFollowsAcrossRotation(t *testing.T) {
	r := reviewSetUp(t)
	records := []string{reviewRecord(1, "ban", "203.0.113.1", reviewImpostor), reviewRecord(2, "ban", "203.0.113.2", reviewImpostor),
		reviewRecord(3, "ban", "203.0.113.3", reviewImpostor)}
	log := r.write("bans.jsonl", records[0])
	writer, err := banlog.Open(log)
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	got := ""
	out := reviewWriter(func(text string) {
		got += text
		var err error
		switch strings.Count(got, "\n") {
		case 1:
			err = writer.Write([]byte(records[1]))
		case 2:
			if err = os.Rename(log, log+".1"); err == nil {
				err = writer.Write([]byte(records[2]))
			}
		default:
			stop()
		}
		if err != nil {
			t.Error(err)
		}
	})
	if code := Run(ctx, append([]string{"history", "--follow", "--json"}, r.flags...), nil, out, io.Discard); code != 0 {
		t.Errorf("exited with %d", code)
	}
	reviewEqual(t, got, strings.Join(records, ""))
}
