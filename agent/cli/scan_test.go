package cli

import (
	"path/filepath"
	"strings"
	"testing"

	"spoofwall/lab/fakedns"
)

func TestScanSplitsTrafficAndPreviewsRules(t *testing.T) {
	r := reviewSetUp(t)
	log := r.write("access.log",
		strings.Repeat(reviewRequest("203.0.113.7", "/wp-login.php?secret", 200, "Googlebot/2.1"), 4),
		strings.Repeat(reviewRequest("192.0.2.2", "/", 200, "YandexMarket/2.0"), 3),
		reviewRequest("192.0.2.1", "/", 200, "Googlebot/2.1"), reviewRequest("192.0.2.1", "/", 503, "Googlebot/2.1"),
		reviewRequest("192.0.2.2", "/", 200, "YandexBot/3.0"), reviewRequest("198.51.100.1", "/", 200, "Firefox"))
	stdout, stderr := r.run(0, "scan", log)
	reviewEqual(t, stderr, "")
	reviewWants(t, stdout, "11 requests in 1 log", "6 genuine, 4 impostor, 0 unknown", "Googlebot 2 2.0 kB 4 4.0 kB",
		"203.0.113.7 Googlebot 4 ban forward-mismatch /wp-login.php What", "Googlebot 2 - - 50%", "YandexBot, the indexing robot, made 25%",
		"out of search", "genuine Yandex requests")
	if strings.Contains(stdout, "Disallow: /") {
		t.Errorf("nobody asked for robots.txt lines:\n%s", stdout)
	}
	stdout, _ = r.run(0, "scan", log, "--robots-txt")
	reviewWants(t, stdout, "# You lose: product offers", "User-agent: YandexMarket Disallow: /")
	stdout, _ = r.run(0, "scan", log, "--top", "1")
	reviewWants(t, stdout, "Genuine robots (1 of 3)")

	r.write("rules/google.yaml", "on_impostor: observe\n")
	reviewEqual(t, r.fields("ip robot decision requests", "scan", log),
		"203.0.113.7 Googlebot observe 4|192.0.2.2 YandexMarket allow 3|192.0.2.1 Googlebot allow 2|192.0.2.2 YandexBot allow 1")
}

func TestScanSaysWhatItCouldNotRead(t *testing.T) {
	r := reviewSetUp(t)
	claim := reviewRequest("203.0.113.7", "/", 200, "Googlebot")
	good := r.write("good.log", claim)
	for _, c := range []struct {
		log  string
		code int
		want string
	}{
		{r.write("some.log", claim, claim, "junk\n"), 0, "skipped 1 of 3 lines"},
		{r.write("empty.log"), 0, ""},
		{r.write("junk.log", "junk\n"), 1, "the first of them: junk"},
		{r.write("common.log", `192.0.2.9 - - [02/Jan/2027:12:00:00 +0000] "GET / HTTP/1.1" 200 5`+"\n"), 1, "User-Agent"},
		{r.write("blank.log", reviewRequest("192.0.2.9", "/", 200, "-")), 1, "no request has a User-Agent"},
		{filepath.Join(r.dir, "missing.log"), 1, "missing.log"},
	} {
		stdout, stderr := r.run(c.code, "scan", c.log, good)
		reviewWants(t, stdout, "203.0.113.7")
		reviewWants(t, stderr, c.want)
	}
	_, stderr := r.run(2, "scan", good, "--html", good)
	reviewWants(t, stderr, "would overwrite")
}

func TestScanQualifiesItsFigures(t *testing.T) {
	r := reviewSetUp(t)
	stdout, _ := r.run(0, "scan", r.write("people.log", reviewRequest("198.51.100.1", "/", 200, "Firefox")))
	reviewWants(t, stdout, "No request claimed")

	r.zone.Fail(fakedns.DenyAll)
	stdout, _ = r.run(0, "scan", r.write("old.log", `192.0.2.1 - - [02/Jan/2020:12:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "Googlebot"`))
	reviewWants(t, stdout, "today's DNS", "100% of the claims could not be judged", "Remedy: set resolvers")
}
