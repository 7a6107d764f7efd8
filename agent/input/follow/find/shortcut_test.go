package find

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestTheShortcutAgreesWithThePatterns(t *testing.T) {
	parts := strings.Fields("access log .log .log . - _ 1 27 2027 01 02 1798891200 T .gz .old ~ .json -size")
	random, short := rand.New(rand.NewPCG(1, 1)), 0
	for range 20_000 {
		var base string
		for range 1 + random.IntN(7) {
			base += parts[random.IntN(len(parts))]
		}
		if got, want := ParseName("/logs/"+base), parseByPatterns("/logs/", base); got != want {
			t.Fatalf("%s: got %+v, want %+v", base, got, want)
		}
		if isPlainlyLive(base) {
			short++
		}
	}
	if short < 1000 {
		t.Errorf("only %d names took the shortcut", short)
	}
}
