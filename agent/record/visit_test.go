package record_test

import (
	"testing"

	"spoofwall/agent/record"
)

func TestASiteIsFoundAsPeopleWriteIt(t *testing.T) {
	for written, site := range map[string]string{
		"Пример.рф":            "xn--e1afmkfd.xn--p1ai",
		"*.пример.рф":          "shop.xn--e1afmkfd.xn--p1ai",
		"shop.example:8443":    "shop.example",
		"Shop.example/":        "www.shop.example",
		"shop.example.":        "shop.example",
		"192.0.2.80":           "192.0.2.80",
		"/var/log/магазин.log": "/var/log/магазин.log",
	} {
		pattern, err := record.SitePattern(written)
		if err != nil || !record.SiteAmong([]string{pattern}, site) {
			t.Errorf("%q became %q, which does not fit %s: %v", written, pattern, site, err)
		}
	}
	for _, written := range []string{"https://shop.example", "[a.example"} {
		if _, err := record.SitePattern(written); err == nil {
			t.Errorf("%q is taken", written)
		}
	}
}
