package rules_test

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"time"

	"spoofwall/configs"
	"spoofwall/rules"
	"spoofwall/rules/syntax"
)

// load lays files, given as name and text, over the shipped rules.
func load(t testing.TB, namesAndTexts ...string) (*rules.Set, syntax.Problems) {
	t.Helper()
	names, _ := fs.Glob(configs.Files, "rules/*.yaml")
	var files []syntax.File
	for _, name := range names {
		data, err := configs.Files.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, syntax.File{Name: "shipped/" + name, Data: data})
	}
	for i := 0; i < len(namesAndTexts); i += 2 {
		files = append(files, syntax.File{Name: namesAndTexts[i], Data: []byte(namesAndTexts[i+1])})
	}
	var problems syntax.Problems
	return rules.Load(files, &problems), problems
}

func mustLoad(t testing.TB, namesAndTexts ...string) *rules.Set {
	t.Helper()
	set, problems := load(t, namesAndTexts...)
	set.TryExamples(&problems)
	if len(problems) > 0 {
		t.Fatal([]syntax.Problem(problems))
	}
	return set
}

func claimed(set *rules.Set, userAgent string) string {
	if robot := set.Match([]byte(userAgent)); robot != nil {
		return robot.Name
	}
	return ""
}

func TestOnlyGoogleAndYandexBan(t *testing.T) {
	var banning []string
	for _, rule := range mustLoad(t).Rules {
		text, _ := configs.Files.ReadFile("rules/" + rule.Operator + ".yaml")
		if rule.Bans() {
			banning = append(banning, rule.Operator)
		} else if !strings.Contains(string(text), `# Risk of "ban"`) {
			t.Errorf("%s does not say what is risky about a ban", rule.Operator)
		}
	}
	if got := strings.Join(banning, " "); got != "google yandex" {
		t.Errorf("these ban: %s", got)
	}
}

func TestEveryRobotIsClaimedByItsWholeNameOnly(t *testing.T) {
	set := mustLoad(t)
	for _, rule := range set.Rules {
		for _, class := range rule.Classes {
			for _, robot := range class.Robots {
				tail := " " + strings.Join(rule.Requires, " ")
				for _, form := range []string{"%s", "%s/9.9", "Mozilla/5.0 (compatible; %s/1.0; +http://example.com) Chrome/999.0.1.2"} {
					for _, name := range []string{robot.Name, strings.ToUpper(robot.Name), strings.ToLower(robot.Name)} {
						if agent := fmt.Sprintf(form, name) + tail; claimed(set, agent) != robot.Name {
							t.Errorf("%q claims %q", agent, claimed(set, agent))
						}
					}
				}
				if got := set.Match([]byte(robot.Name + "X" + tail)); got != nil && got != rule.Unlisted {
					t.Errorf("a longer name than %s claims %s", robot.Name, got.Name)
				}
				for _, form := range []string{"X%s", "%s-compatible", "Fake-%s", "Reader (like %s)", "+http://example.com/%s", "+%s@example.com", "%s.example.com"} {
					if agent := fmt.Sprintf(form, robot.Name) + tail; claimed(set, agent) != "" {
						t.Errorf("%q claims %q", agent, claimed(set, agent))
					}
				}
			}
		}
	}
}

func TestClaims(t *testing.T) {
	set := mustLoad(t)
	for agent, want := range map[string]string{
		"": "",
		"Mozilla/5.0 (Linux; Android 13) Chrome/120.0 Mobile YandexSearch/7.71 YandexSearchBrowser/7.71": "",
		"Mozilla/5.0 Chrome/120.0 YaBrowser/24.1 YaApp_Android/24.1 ru.yandex.searchplugin/24.1":         "",
		"Mozilla/5.0 (Macintosh) Safari/601.2.4 facebookexternalhit/1.1 Facebot Twitterbot/1.0":          "",
		"Reader/1.0 (example.com-like FeedFetcher-Google)":                                               "",
		"Reader/1.0 (compatible with Googlebot and YandexBot)":                                           "",
		"Gwene/1.0 (the gwene.org gateway) Googlebot":                                                    "",
		"Google-HTTP-Java-Client/1.0 Chrome-Lighthouse":                                                  "",
		"Mozilla/5.0 (compatible; YandexSearchShop/1.0; +http://yandex.com/bots":                         "YandexSearchShop",
		"Mozilla/5.0 (KHTML, like Gecko, Mediapartners-Google) Safari/537.36":                            "Mediapartners-Google",
		"Googlebot-Image/1.0":                         "Googlebot-Image",
		"Googlebot/2.1,gzip(gfe)":                     "Googlebot",
		"bingbot/2.0 Googlebot/2.1":                   "Googlebot",
		"Firefox/128.0, Googlebot/2.1 \x1b[2J \xff":   "Googlebot",
		"Reader (like Googlebot) and then; YandexBot": "YandexBot",
	} {
		if got := claimed(set, agent); got != want {
			t.Errorf("%q claims %q, want %q", agent, got, want)
		}
	}
}

func TestAFileChangesOnlyWhatItSets(t *testing.T) {
	set := mustLoad(t,
		"mine.yaml", "operator: Google\nban_times: [1h, 1w]\nnetworks+: 192.0.2.0/24\nclasses:\n  - name: common\n    robots: [Googlebot]\n    lists+: [extra.txt]",
		"yandex.yaml", "enabled: off")
	robot := set.Robot("googlebot")
	rule, class := robot.Rule(), robot.Class
	if !rule.Bans() || rule.BanTime(9) != 7*24*time.Hour || len(rule.Networks) != 12 || len(rule.Canaries) != 2 ||
		len(class.Lists) != 2 || !class.Lists[1].IsFile() || !class.Fits("a.googlebot.com") || set.Robot("AdsBot-Google") == nil {
		t.Errorf("got %+v with %+v", rule, class)
	}
	if rule.Origins.Of("ban_times").String() != "mine.yaml:2" || !strings.HasPrefix(rule.Origins.Of("canaries").File, "shipped/") {
		t.Errorf("the origins are %v", rule.Origins)
	}
	if claimed(set, "YandexBot") != "" || claimed(set, "Googlebot-Image") != "" || set.Owner("a.yandex.ru") == nil {
		t.Error("a robot that is off should be no claim, and its hosts should stay known")
	}
}

func TestMistakes(t *testing.T) {
	const monitor = "classes:\n  - name: main\n    robots: [Monitor]\n"
	for _, c := range []struct{ file, text, want string }{
		{"google.yaml", "\nclasses:\n  - name: common\n    robot: [X]", `google.yaml:4: unknown key "robot"; did you mean "robots"?`},
		{"google.yaml", "on_impostor: bann", `google.yaml:1: on_impostor: unknown value "bann"; did you mean "ban"?`},
		{"gogle.yaml", "on_impostor: ban", `did you mean "google"?`},
		{"google.yaml", "classes: [{name: comon, robots: [X1X]}]", `did you mean "common"?`},
		{"google.yaml", "classes: [{name: agent, accepts: [specal]}]", `did you mean "special"?`},
		{"google.yaml", "\n\ncanaries: []", "google.yaml:3: a ban by DNS needs a canary"},
		{"baidu.yaml", "on_impostor: ban", "baidu.yaml:1: a ban by DNS needs a canary"},
		{"google.yaml", "requests: 0", "from 1 to 1000"},
		{"google.yaml", "window: 2h", "1h at most"},
		{"google.yaml", "ban_times: []", "at least one time"},
		{"google.yaml", "ban_times: [400d]", "365d"},
		{"google.yaml", `except: [""]`, "every User-Agent holds"},
		{"google.yaml", `any_robot: ["Go*"]`, "five or more letters"},
		{"google.yaml", `any_robot: [""]`, "is no mark"},
		{"google.yaml", `any_robot: [google.com]`, "is no mark"},
		{"google.yaml", `any_robot: ["Mozil*"]`, "browsers send"},
		{"google.yaml", `witnesses: ["*.google.com"]`, "has a star"},
		{"m.yaml", "operator: monitor.\n" + monitor, "must be one word"},
		{"m.yaml", monitor, `m.yaml:2: class "main" has no way to verify`},
		{"m.yaml", monitor + `    hosts: ["*.com"]`, "m.yaml:4: hosts: anyone can get a name"},
		{"m.yaml", monitor + `    hosts: ["*.co.uk"]`, "anyone can get a name"},
		{"m.yaml", monitor + `    hosts: ["*.github.io"]`, "anyone can get a name"},
		{"m.yaml", monitor + `    hosts: ["*googlebot.com"]`, "anyone can get a name"},
		{"m.yaml", monitor + `    hosts: ["*"]`, "not a host mask"},
		{"m.yaml", monitor + `    hosts: [*.example.com]`, "in quotes"},
		{"m.yaml", monitor + "    lists: [ftp://example.com/x]", "not an http or https URL"},
		{"m.yaml", monitor + "    lists: [192.0.2.0/24]", "put addresses in that file"},
		{"m.yaml", "classes: [{name: a, lists: [a.txt], robots: [Googlebot]}]", "also named at"},
		{"m.yaml", "classes: [{name: a, lists: [a.txt], robots: [Mozilla]}]", "browsers send"},
		{"m.yaml", "classes: [{name: a, lists: [a.txt], robots: [Bot/1.0]}]", "without a version"},
		{"m.yaml", monitor + "    lists: [a.txt]\nexamples:\n  match: [Moniter/1.0]", `m.yaml:6: the example "Moniter/1.0" is not a claim`},
		{"m.yaml", monitor + "    lists: [a.txt]\nexamples:\n  no_match: [Monitor/1.0]", "is a claim"},
	} {
		set, problems := load(t, c.file, c.text)
		set.TryExamples(&problems)
		if !strings.Contains(fmt.Sprint([]syntax.Problem(problems)), c.want) {
			t.Errorf("%q gives %v, want %q", c.text, []syntax.Problem(problems), c.want)
		}
	}
}

func TestHostMasks(t *testing.T) {
	for _, c := range []struct {
		mask, name string
		want       bool
	}{
		{"*.example.com", "a.b.EXAMPLE.com.", true},
		{".Example.com.", "a.example.com", true},
		{"*.example.com", "example.com", false},
		{"*.example.com", "aexample.com", false},
		{"*.example.com", `a\.example.com`, false},
		{"bot-*.example.com", "bot-1.example.com", true},
		{"bot-*.example.com", "bot-1.users.example.com", false},
		{"a.example.com", "a.example.com", true},
		{"a.example.com", "b.a.example.com", false},
	} {
		var m rules.HostMask
		if err := m.UnmarshalText([]byte(c.mask)); err != nil || m.Fits(c.name) != c.want {
			t.Errorf("%q fits %q: got %t, %v", c.mask, c.name, !c.want, err)
		}
	}
}

func FuzzMatch(f *testing.F) {
	set := mustLoad(f)
	f.Add("Mozilla/5.0 (compatible; Googlebot/2.1)")
	f.Add("like Google Favicon.")
	f.Fuzz(func(t *testing.T, agent string) {
		checkClaim(t, set, set.Needles(), agent)
	})
}

func FuzzLoad(f *testing.F) {
	f.Add("classes:\n  - &a {name: a, hosts: ['*.example.com'], robots: [Bot, {name: Other}]}\n  - *a\n  -\nnetwork_lists: [a, {minus: b}]")
	f.Add("!tag")
	f.Add("operator: [a]\nexamples: {match: x}\nclasses: x")
	f.Fuzz(func(t *testing.T, text string) {
		var problems syntax.Problems
		set := rules.Load([]syntax.File{{Name: "f.yaml", Data: []byte(text)}}, &problems)
		set.TryExamples(&problems)
		for _, p := range problems {
			if p.Pos.File != "f.yaml" {
				t.Errorf("a problem with no file: %v", p)
			}
		}
	})
}
