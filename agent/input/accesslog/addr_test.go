package accesslog

import (
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"
)

func TestDottedAddressesAgreeWithNetip(t *testing.T) {
	parts := []string{"", "0", "00", "01", "1", "9", "10", "99", "010", "100", "198", "255", "256", "999", "1000", "0001", "1234567890123", "a", "\xff"}
	random, valid := rand.New(rand.NewPCG(1, 1)), 0
	for range 200_000 {
		var octets []string
		for range []int{3, 4, 4, 4, 5}[random.IntN(5)] {
			octets = append(octets, parts[random.IntN(len(parts))])
		}
		text := strings.Join(octets, ".")
		want, _ := netip.ParseAddr(text)
		if got := parseAddr([]byte(text)); got != want {
			t.Fatalf("%q: got %v, want %v", text, got, want)
		}
		if _, n := scanIPv4([]byte(text + " - - [02/Jan/2027:12:00:00")); (n == len(text)) != want.IsValid() {
			t.Fatalf("%q at the start of a line: read %d bytes", text, n)
		}
		if want.IsValid() {
			valid++
		}
	}
	if valid < 1000 {
		t.Errorf("only %d were addresses", valid)
	}
}
