package sift

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"spoofwall/configs"
	"spoofwall/rules"
	"spoofwall/rules/syntax"
)

// There are more User-Agents than the memo holds, so that it has to forget some.
func TestTheMemoAgreesWithTheRules(t *testing.T) {
	var files []syntax.File
	for _, name := range []string{"rules/google.yaml", "rules/yandex.yaml", "rules/bing.yaml"} {
		data, err := configs.Files.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, syntax.File{Name: name, Data: data})
	}
	set := rules.Load(files, new(syntax.Problems))
	shapes := []string{"Mozilla/5.0 (X11) Gecko/%d", "curl/%d", "Googlebot/%d", "Mozilla/5.0 (compatible; YandexBot/%d) Chrome/1",
		"Googlebot-Image/%d", "Mozilla/5.0 Gecko/%d bingbot/2.0", "Mozilla/5.0 Gecko/1 https://example.com/%d"}
	random, m := rand.New(rand.NewPCG(1, 1)), memoFor(set)
	seen := map[kind]bool{}
	for range 200_000 {
		agent := fmt.Appendf(nil, shapes[random.IntN(len(shapes))], random.IntN(1<<random.IntN(18)))
		got := m.agent(agent, hashOf(agent))
		seen[got] = true
		var robot *rules.Robot
		if got >= firstRobot {
			robot = m.robot(got)
		}
		if want := set.Match(agent); robot != want || (got == browser) != (want == nil && IsBrowser(agent)) {
			t.Fatalf("%q is of kind %d, and the rules say %v", agent, got, want)
		}
	}
	if len(seen) < 5 {
		t.Errorf("only these kinds were tried: %v", seen)
	}
}
