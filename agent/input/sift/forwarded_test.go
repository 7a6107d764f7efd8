package sift_test

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"spoofwall/agent/config"
	"spoofwall/agent/input/sift"
	"spoofwall/agent/record"
)

func TestTheClientBehindTrustedProxies(t *testing.T) {
	const cloudflare, worker, google = "162.158.1.1", "2a06:98c0:3600::103", "35.191.0.1"
	for _, c := range []struct{ trusted, peer, header, client, proxy string }{
		{"[]", "10.0.0.5", "192.0.2.1", "10.0.0.5", ""},
		{"[10.0.0.0/8]", "203.0.113.9", "192.0.2.1", "203.0.113.9", ""},
		{"[10.0.0.0/8]", "10.0.0.5", "198.51.100.1, 192.0.2.1", "192.0.2.1", "10.0.0.5"},
		{"[10.0.0.0/8]", "10.0.0.5", "198.51.100.1,[2001:db8::1]:443 , 10.0.0.6", "2001:db8::1", "10.0.0.5"},
		{"[10.0.0.0/8]", "10.0.0.5", "192.0.2.1, unknown, 10.0.0.6", "10.0.0.6", ""},
		{"[10.0.0.0/8]", "10.0.0.5", "", "10.0.0.5", ""},

		{"[google-cloud-lb]", google, "198.51.100.1, 192.0.2.1, 203.0.113.80", "192.0.2.1", google},
		{"[google-cloud-lb, 203.0.113.80]", google, "198.51.100.1, 192.0.2.1, 203.0.113.80", "192.0.2.1", google},
		{"[35.191.0.0/16]", google, "192.0.2.1, 203.0.113.80", "192.0.2.1", google},
		{"[google-cloud-lb]", google, "203.0.113.80", google, ""},
		{"[google-cloud-lb, 10.0.0.5]", "10.0.0.5", "192.0.2.1, 203.0.113.80, " + google, "192.0.2.1", "10.0.0.5"},
		{"[google-cloud-lb, cloudflare]", google, "192.0.2.1, " + cloudflare + ", 203.0.113.80", "192.0.2.1", google},

		{"[cloudflare]", cloudflare, "198.51.100.1, 192.0.2.1", "192.0.2.1", cloudflare},
		{"[cloudflare]", cloudflare, "192.0.2.1, " + worker, worker, ""},
		{"[cloudflare, 10.0.0.5]", "10.0.0.5", "192.0.2.1, " + worker + ", " + cloudflare, worker, ""},
		{"[cloudflare, 10.0.0.5]", "10.0.0.5", "192.0.2.1, " + cloudflare, "192.0.2.1", "10.0.0.5"},
	} {
		path := filepath.Join(t.TempDir(), "spoofwall.yaml")
		if err := os.WriteFile(path, []byte("trusted_proxies: "+c.trusted), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, err := config.Load(config.Flags{Path: path})
		if err != nil {
			t.Fatal(err)
		}
		client, proxy := cfg.Sifting(nil).Proxies.Client(netip.MustParseAddr(c.peer), []byte(c.header))
		if want, _ := netip.ParseAddr(c.proxy); client.String() != c.client || proxy != want {
			t.Errorf("%+v: got %s through %s", c, client, proxy)
		}
	}
}

func TestSites(t *testing.T) {
	configured := sift.NewSource("/var/log/shop.log", []string{"shop.example", "www.shop.example", "*.cdn.example"})
	guessed := sift.NewSource("/var/log/all.log", nil)
	for _, c := range []struct {
		source *sift.Source
		host   string
		want   record.Site
	}{
		{configured, "", record.Site{Name: "shop.example", Group: "shop.example", Known: true}},
		{configured, "WWW.Shop.Example.:443", record.Site{Name: "www.shop.example", Group: "shop.example", Known: true}},
		{configured, "a.cdn.example", record.Site{Name: "a.cdn.example", Group: "*.cdn.example"}},
		{configured, "made-up.example", record.Site{Name: "made-up.example", Group: "shop.example"}},
		{guessed, "", record.Site{Name: "/var/log/all.log", Group: "/var/log/all.log", Known: true}},
		{guessed, "<script>\x1b[2J", record.Site{Name: "/var/log/all.log", Group: "/var/log/all.log", Known: true}},
		{guessed, "[2001:db8::1]:80", record.Site{Name: "[2001:db8::1]", Group: "[2001:db8::1]"}},
	} {
		if got := *c.source.Site([]byte(c.host)); got != c.want {
			t.Errorf("%q: got %+v, want %+v", c.host, got, c.want)
		}
	}
}
