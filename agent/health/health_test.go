package health

import (
	"slices"
	"testing"
)

func TestEachSubjectHasItsOwnWarning(t *testing.T) {
	var board Board
	for _, subject := range []string{"c", "b", "a", "b", ""} {
		board.Raise(Warning{Name: "refused", Subject: subject})
	}
	board.ClearAbout("refused", "c")
	board.Clear("refused")
	want := []Warning{{Name: "refused", Subject: "a"}, {Name: "refused", Subject: "b"}}
	if got := board.Warnings(); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
