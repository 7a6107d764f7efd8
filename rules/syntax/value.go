package syntax

import (
	"fmt"
	"math"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// ParseAddr reads an IP address and gives it its one canonical form.
func ParseAddr(s string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(s)
	if err != nil {
		return addr, fmt.Errorf("%q is not an IP address", s)
	}
	return addr.Unmap().WithZone(""), nil
}

// ParsePrefix reads a CIDR prefix, or an address as a prefix of its own.
func ParsePrefix(s string) (netip.Prefix, error) {
	if !strings.Contains(s, "/") {
		if addr, err := ParseAddr(s); err == nil {
			return netip.PrefixFrom(addr, addr.BitLen()), nil
		}
	}
	p, err := netip.ParsePrefix(s)
	if err != nil {
		return p, fmt.Errorf("%.60q is not an IP address or a prefix such as 192.0.2.0/24", s)
	}
	if p.Addr().Is4In6() && p.Bits() >= 96 {
		p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	return p.Masked(), nil
}

const day = 24 * time.Hour

var longUnit = regexp.MustCompile(`[0-9.]+[dw]`)

// ParseDuration reads a positive length of time: Go's units, days and weeks.
func ParseDuration(s string) (time.Duration, error) {
	hours := longUnit.ReplaceAllStringFunc(strings.ToLower(s), func(part string) string {
		n, err := strconv.ParseFloat(part[:len(part)-1], 64)
		if err != nil {
			return part
		}
		if strings.HasSuffix(part, "w") {
			n *= 7
		}
		return strconv.FormatFloat(n*24, 'f', -1, 64) + "h"
	})
	d, err := time.ParseDuration(strings.ReplaceAll(hours, " ", ""))
	if err != nil || d <= 0 {
		return 0, fmt.Errorf("%q is not a length of time; write it as 30s, 15m, 4h or 2d", s)
	}
	return d, nil
}

// FormatDuration writes d in its two largest units, as ParseDuration reads them.
func FormatDuration(d time.Duration) string {
	if d < time.Second {
		return max(d, 0).Round(time.Millisecond).String()
	}
	d = d.Round(time.Second)
	units := []time.Duration{day, time.Hour, time.Minute, time.Second, math.MaxInt64}
	i := 0
	for d < units[i] {
		i++
	}
	text := fmt.Sprintf("%d%c", d/units[i], "dhms"[i])
	if rest := d % units[i] / units[i+1]; rest > 0 {
		text += fmt.Sprintf("%d%c", rest, "dhms"[i+1])
	}
	return text
}

// ParseTime reads an ISO date, with or without a time. With no zone it is local.
func ParseTime(s string) (time.Time, error) {
	iso := strings.Replace(strings.ToUpper(s), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, iso, time.Local); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a date; write it as 2027-03-31 or 2027-03-31T18:00:00Z", s)
}

func parseBool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", s)
}

// Enum is a small integer type whose values have names, in order.
type Enum interface{ Names() []string }

// ParseEnum returns the place of a name among names, in any letter case.
func ParseEnum(s string, names []string) (int, error) {
	var choices []string
	for i, name := range names {
		if strings.EqualFold(s, name) {
			return i, nil
		}
		if name != "" {
			choices = append(choices, name)
		}
	}
	return 0, fmt.Errorf("unknown value %q; %s", s, Suggest(s, choices))
}
