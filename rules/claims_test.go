package rules_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"spoofwall/rules"
)

const (
	chrome    = "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/138.0.0.0 Mobile Safari/537.36"
	googlebot = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
)

func TestVariantsOfAClaim(t *testing.T) {
	set := mustLoad(t)
	const google, yandex = "google(unlisted)", "yandex(unlisted)"
	for _, c := range [][2]string{
		{"Googlebot2.1", "Googlebot"},
		{"Googlebot_2.1", "Googlebot"},
		{"bingbot-2.0", "bingbot"},
		{"Googlebot-Image1.0", "Googlebot-Image"},
		{googlebot + " gwene.org", "Googlebot"},
		{"gwene.org " + googlebot, "Googlebot"},
		{"Googlebot-Something/1.0", google},
		{"googlebot2", google},
		{"AdsBot-Google-Tablet", google},
		{"GoogleMessages Googlebot-Something", google},
		{"bingbot/2.0 Googlebot-Something", google},
		{"Googlebot-Something Googlebot-Video", "Googlebot-Video"},
		{"Mozilla/5.0 (compatible; YandexSomething/1.0; +http://yandex.com/bots)", yandex},
		{"Mozilla/5.0 (compatible; Yandex; +https://www.yandex.com/bots", yandex},
		{chrome + " (compatible; YaNew/1.0; +http://ya.cc/bots)", yandex},
		{"Mozilla/5.0 (KHTML, like Gecko; compatible; YandexNew/1.0; +http://yandex.com/bots)", yandex},
		{"+http://yandex.com/bots YandexBot", "YandexBot"},

		{"Reader (like Googlebot-Something)", ""},
		{"Reader (like YandexBot/3.0; +http://yandex.com/bots)", ""},
		{"Audit/1.0 Googlebot-like", ""},
		{"Audit/1.0 (+http://notyandex.com/bots)", ""},
		{"Audit/1.0 (+http://example.com/yandex.com/bots)", ""},
		{"Audit/1.0 (+http://yandex.com/botsford)", ""},
		{"Audit/1.0 (+http://googlebotcheck.example.com)", ""},

		{"YandexMarket/4120 CFNetwork/1494.0.7 Darwin/23.4.0", ""},
		{chrome + " YandexTracker/2.1", ""},
		{chrome + " (compatible; YandexMarket/2.0)", "YandexMarket"},
		{chrome + " YandexBot/3.0", "YandexBot"},
	} {
		if got := claimed(set, c[0]); got != c[1] {
			t.Errorf("%q claims %q, want %q", c[0], got, c[1])
		}
	}
}

func TestAPhonesLinkPreviewIsOnlyObserved(t *testing.T) {
	set := mustLoad(t)
	for _, agent := range []string{chrome + " GoogleMessages/20.1", "GoogleMessages/20.2 facebookexternalhit/1.1 Facebot Twitterbot/1.0"} {
		if robot := set.Match([]byte(agent)); robot == nil || robot.Bans() {
			t.Errorf("%q claims %+v", agent, robot)
		}
	}
}

func TestMarksKeepToAUsersChoices(t *testing.T) {
	const images = "Mozilla/5.0 (compatible; YandexImages/3.0; +http://yandex.com/bots)"
	if set := mustLoad(t, "yandex.yaml", "classes: [{name: robots, robots: [YandexBot]}]"); claimed(set, images) != "" {
		t.Error("a robot that was taken out is a claim again")
	}
	if set := mustLoad(t, "yandex.yaml", "classes: [{name: robots, observe_only: true}]"); set.Robot("yandex(unlisted)").Bans() {
		t.Error("unlisted robots ban, though the listed ones are only observed")
	}
	if set := mustLoad(t, "google.yaml", "any_robot: []"); claimed(set, "Googlebot-Something") != "" {
		t.Error("an emptied any_robot still makes claims")
	}
	if set := mustLoad(t, "google.yaml", "except+: [OurAudit]"); claimed(set, "Googlebot-Something ouraudit") != "" {
		t.Error("except does not cover an unlisted robot")
	}
}

// checkClaim reports whether a User-Agent is a claim. If so, its robot must be
// found again by name, and it must hold a needle.
func checkClaim(t *testing.T, set *rules.Set, needles []string, agent string) bool {
	t.Helper()
	robot := set.Match([]byte(agent))
	if robot == nil {
		return false
	}
	holds := func(needle string) bool { return strings.Contains(strings.ToLower(agent), needle) }
	if set.Robot(robot.Name) != robot || !slices.ContainsFunc(needles, holds) {
		t.Errorf("%q claims %q, and the needles are %q", agent, robot.Name, needles)
	}
	return true
}

func TestEveryClaimHoldsANeedle(t *testing.T) {
	own := "any_robot: [Watcher*, example.com/probe]\nclasses: [{name: a, lists: [a.txt], robots: [Monitor, Site Probe]}]"
	for _, set := range []*rules.Set{mustLoad(t), mustLoad(t, "monitor.yaml", own, "google.yaml", "enabled: false")} {
		needles := set.Needles()
		if len(needles) > 40 || slices.ContainsFunc(needles, func(n string) bool { return strings.Contains(strings.ToLower(chrome), n) }) {
			t.Errorf("the needles are many, or in a browser's string: %q", needles)
		}
		parts := []string{"compatible; ", "like ", "naver", "+http://", "2.1", "-Extra", "Gecko", "\xff", "K"}
		for _, rule := range set.Rules {
			for _, mark := range rule.AnyRobot {
				parts = append(parts, strings.TrimSuffix(mark, "*"), "://"+mark)
			}
			for _, class := range rule.Classes {
				for _, robot := range class.Robots {
					parts = append(parts, robot.Name, strings.ToUpper(robot.Name))
				}
			}
		}
		random, claims := rand.New(rand.NewPCG(1, 1)), 0
		for range 50_000 {
			var agent strings.Builder
			for range 1 + random.IntN(3) {
				agent.WriteString(parts[random.IntN(len(parts))] + []string{"", " ", "/", "_", "; "}[random.IntN(5)])
			}
			if checkClaim(t, set, needles, agent.String()) {
				claims++
			}
		}
		if claims < 10_000 {
			t.Errorf("only %d were claims", claims)
		}
	}
}

var typicalAgents = map[string]string{"browser": chrome, "Googlebot": googlebot,
	"unlisted": "Mozilla/5.0 (compatible; YandexSomething/1.0; +http://yandex.com/bots)",
	"observed": "Mozilla/5.0 (compatible; Yeti/1.1; +http://naver.me/spd)"}

func TestMatchAllocatesNothing(t *testing.T) {
	set := mustLoad(t)
	for name, agent := range typicalAgents {
		text := []byte(agent)
		if n := testing.AllocsPerRun(10, func() { set.Match(text) }); n > 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	}
}

func BenchmarkMatch(b *testing.B) {
	set := mustLoad(b)
	for name, agent := range typicalAgents {
		b.Run(name, func(b *testing.B) {
			for text := []byte(agent); b.Loop(); {
				set.Match(text)
			}
		})
	}
}
