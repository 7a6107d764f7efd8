package lines_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"spoofwall/agent/input/follow/lines"
)

func TestTheLimitOnALineDoesNotDependOnHowMuchIsRead(t *testing.T) {
	const size = 8
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		var text, want, got string
		tooLong := 0
		for range random.IntN(20) {
			line := strings.Repeat("x", random.IntN(1+random.IntN(3*size))) + "\n"
			text += line
			if len(line) <= size {
				want += line
			} else {
				tooLong++
			}
		}
		for rest, skipping := text, false; rest != ""; {
			cut := lines.Split([]byte(rest[:min(len(rest), size+random.IntN(8*size))]), size, skipping)
			got, rest, skipping = got+string(cut.Block), rest[cut.Used:], cut.Skipping
			if cut.TooLong {
				tooLong--
			}
		}
		if got != want || tooLong != 0 {
			t.Fatalf("%q gives %q, with the count of long lines off by %d", text, got, tooLong)
		}
	}
}
