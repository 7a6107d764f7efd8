package lines

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

// FuzzStream compares a Stream with the plain definition of its job, however
// the input is chopped up.
func FuzzStream(f *testing.F) {
	for _, seed := range []string{"", "a", "a\n\nb\n", "1234567\n12345678\nx\n", "1234567", "12345678", "a\n" + strings.Repeat("x", 50) + "\nb"} {
		f.Add(seed, true)
		f.Add(seed, false)
	}
	f.Fuzz(func(t *testing.T, text string, fill bool) {
		const size = 8
		text = strings.ReplaceAll(text, "\x00", "0")
		var want bytes.Buffer
		wantSkipped := 0
		for line := range strings.Lines(text) {
			line = strings.TrimSuffix(line, "\n") + "\n"
			if len(line) > size {
				wantSkipped++
			} else {
				want.WriteString(line)
			}
		}
		for i, chop := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
			var got bytes.Buffer
			skipped := 0
			s := Stream{From: chop(strings.NewReader(text)), Fill: fill, Finish: true, Max: size, TooLong: func() { skipped++ }}
			buf := make([]byte, []int{size, 3, 5}[i])
			for block, err := s.Next(buf); err == nil; block, err = s.Next(buf) {
				got.Write(block)
			}
			if got.String() != want.String() || skipped != wantSkipped {
				t.Fatalf("got %q and %d skipped, want %q and %d", &got, skipped, &want, wantSkipped)
			}
		}
	})
}

func TestLinesBehindALongOneDoNotWaitForMoreInput(t *testing.T) {
	silent := iotest.ErrReader(io.ErrNoProgress)
	s := Stream{From: io.MultiReader(strings.NewReader("0123456789\na\n"), silent), Max: 100}
	for _, want := range []string{"0123456789\n", "a\n"} {
		if got, err := s.Next(make([]byte, 8)); string(got) != want || err != nil || s.err != nil {
			t.Errorf("got %q and %v after a read that gave %v, want %q", got, err, s.err, want)
		}
	}
}
