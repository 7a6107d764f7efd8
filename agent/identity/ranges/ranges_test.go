package ranges_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"spoofwall/agent/config"
	"spoofwall/agent/identity/ranges"
	"spoofwall/agent/record"
	"spoofwall/lab/fakelists"
	"spoofwall/rules"
)

var (
	source = rules.List{URL: "https://lists.example/crawlers.json"}
	listed = netip.MustParseAddr("192.0.2.1")
	block  = netip.MustParsePrefix("192.0.2.0/24")
)

const path = "/crawlers.json"

// direct hands requests to a handler, with no socket.
type direct struct{ http.Handler }

func (d direct) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	d.ServeHTTP(w, r)
	return w.Result(), nil
}

func newStore(dir string, server http.Handler, sources ...rules.List) *ranges.Store {
	s := ranges.NewStore(ranges.Options{ReadDirs: []string{dir}, SaveDir: dir, Transport: direct{server}, Log: slog.New(slog.DiscardHandler)})
	s.Want(sources, false)
	return s
}

func TestABadDownloadNeverReplacesTheLastGoodCopy(t *testing.T) {
	body := func(text string) func(*fakelists.Server) { return func(s *fakelists.Server) { s.Body(path, text) } }
	var wide strings.Builder
	for _, first := range []string{"11", "12", "13", "14", "15", "16", "17", "18", "19"} {
		wide.WriteString(first + ".0.0.0/8\n")
	}
	for want, spoil := range map[string]func(*fakelists.Server){
		"404":                     func(s *fakelists.Server) { s.Status(path, http.StatusNotFound) },
		"HTML":                    func(s *fakelists.Server) { s.HTML(path) },
		"no addresses":            body(`{"Moved": "to another address"}`),
		"is empty":                func(s *fakelists.Server) { s.Empty(path) },
		"wider":                   func(s *fakelists.Server) { s.Everything(path) },
		"more than 5":             func(s *fakelists.Server) { s.Redirect(path, path) },
		"plain http":              func(s *fakelists.Server) { s.Redirect(path, "http://lists.example/other") },
		"empty":                   body(""),
		"cut short":               body(`{"prefixes": [{"ipv4Prefix": "203.0.113.0/24"}, {"ipv4P`),
		"not valid JSON":          body(strings.Repeat("[", 10<<20)),
		"not public":              body("203.0.113.0/24\n10.0.0.0/8"),
		"not an IP address":       body("203.0.113.0/24\nService unavailable"),
		"more of the internet":    body(wide.String()),
		"larger than":             body(strings.Repeat("203.0.113.1\n", ranges.MaxSize/12+1)),
		"wider than any operator": body("2000::/3"),
	} {
		t.Run(want, func(t *testing.T) {
			dir, server := t.TempDir(), fakelists.New()
			server.Prefixes(path, block)
			store := newStore(dir, server, source)
			store.Refresh(t.Context(), false)
			spoil(server)
			store.Refresh(t.Context(), true)
			list := store.Snapshot().Get(source)
			if !list.Contains(listed) || list.Err == nil || !strings.Contains(list.Err.Error(), want) {
				t.Errorf("contains: %t, error: %v", list.Contains(listed), list.Err)
			}
			if saved := newStore(dir, server, source).Snapshot().Get(source); !saved.Contains(listed) || !saved.Fresh(time.Now()) {
				t.Errorf("after a restart: %+v", saved)
			}
		})
	}
}

func TestRefreshing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := fakelists.New()
		server.Redirect(path, "/moved.json")
		server.Prefixes("/moved.json", block)
		store := newStore(t.TempDir(), server, source)
		pass := func(d time.Duration) ranges.List {
			for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(time.Minute) {
				store.Refresh(t.Context(), false)
			}
			return store.Snapshot().Get(source)
		}
		list := pass(72 * time.Hour)
		if n := server.Requests(path); !list.Fresh(time.Now()) || n < 6 || n > 8 || server.NotModified("/moved.json") != n-1 {
			t.Errorf("fresh: %t, after %d requests, %d of them conditional", list.Fresh(time.Now()), n, server.NotModified("/moved.json"))
		}
		server.Status(path, http.StatusBadGateway)
		list = pass(48 * time.Hour)
		if list.Fresh(time.Now()) || !list.Contains(listed) || server.Requests(path) > 70 {
			t.Errorf("it should be stale and kept, after few retries: %+v, %d requests", list, server.Requests(path))
		}
		server.Prefixes(path, block)
		list = pass(61 * time.Minute)
		if !list.Fresh(time.Now()) || list.Fresh(time.Now().Add(-24*time.Hour)) {
			t.Errorf("it should be fresh again, but not with the clock set back: %+v", list)
		}
	})
}

func TestOfflineDownloadsNothing(t *testing.T) {
	server := fakelists.New()
	store := newStore(t.TempDir(), server)
	store.Want([]rules.List{source}, true)
	store.Refresh(t.Context(), true)
	if server.Requests(path) != 0 || store.Untried() {
		t.Errorf("%d requests", server.Requests(path))
	}
}

func TestADamagedCopyIsNotUsed(t *testing.T) {
	dir, server := t.TempDir(), fakelists.New()
	server.Prefixes(path, block)
	newStore(dir, server, source).Refresh(t.Context(), false)
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	text, _ := os.ReadFile(files[0])
	if err := os.WriteFile(files[0], []byte(strings.Replace(string(text), "192.0.2.", "192.0.3.", 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	if !newStore(dir, server, source).Untried() {
		t.Error("it was used")
	}
}

func TestAFileIsReadAgainWhenItChanges(t *testing.T) {
	file := rules.List{URL: filepath.Join(t.TempDir(), "monitors.txt")}
	store := newStore(t.TempDir(), nil, file)
	for _, c := range []struct {
		text string
		size int
	}{
		{"\ufeff# Our monitors\r\n\r\n192.0.2.1 # Oslo\r\n  10.0.0.0/8\r\n2001:DB8::1", 3},
		{"\xff\xfe1\x009\x002\x00.\x000\x00.\x002\x00.\x001\x00", 1},
		{"half a li", 1},
	} {
		if err := os.WriteFile(file.URL, []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		store.Refresh(t.Context(), false)
		if list := store.Snapshot().Get(file); list.Size != c.size || !list.Contains(listed) || !list.Fresh(time.Now()) {
			t.Errorf("%q gives %+v", c.text, list)
		}
	}
}

func TestTheShippedCDNFormats(t *testing.T) {
	bodies := map[string]string{
		"www.cloudflare.com":          "192.0.2.0/24\n2001:db8::/32",
		"api.fastly.com":              `{"addresses": ["192.0.2.0/24"], "ipv6_addresses": ["2001:db8::/32"]}`,
		"my.incapsula.com":            `{"ipRanges": ["192.0.2.0/24"], "ipv6Ranges": ["2001:db8::/32"], "res": 0}`,
		"api.bunny.net":               `["192.0.2.1", "2001:db8::1"]`,
		"tech.cdn.yandex.net":         `{"prefixes": ["192.0.2.0/24", "2001:db8::/32"]}`,
		"api.edgecenter.ru":           `{"addresses": ["192.0.2.1/32"], "addresses_v6": ["2001:db8::1/128"]}`,
		"www.quic.cloud":              `["192.0.2.1", "2001:db8::1"]`,
		"api.gcore.com":               `{"addresses": ["192.0.2.1/32"], "addresses_v6": ["2001:db8::1/128"]}`,
		"prefixlists.tools.cdn77.com": `{"prefixes": [{"prefix": "192.0.2.0/24"}, {"prefix": "2001:db8::/32"}]}`,
		"ip-ranges.amazonaws.com": `{"prefixes": [{"ip_prefix": "203.0.113.0/24", "service": "EC2"}, {"ip_prefix": "192.0.2.0/24", "service": "CLOUDFRONT"}],
			"ipv6_prefixes": [{"ipv6_prefix": "2001:db8::/32", "service": "CLOUDFRONT_ORIGIN_FACING"}]}`,
	}
	cfg, err := config.Load(config.Flags{Path: os.DevNull})
	if err != nil {
		t.Fatal(err)
	}
	for _, cdn := range cfg.CDNs {
		store := newStore(t.TempDir(), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = w.Write([]byte(bodies[r.URL.Host])) }), cdn.Lists...)
		store.Refresh(t.Context(), false)
		for _, source := range cdn.Lists {
			if list := store.Snapshot().Get(source); list.Size != 2 || !list.Contains(listed) || !list.Contains(netip.MustParseAddr("2001:db8::1")) {
				t.Errorf("%s gives %+v", source.URL, list)
			}
		}
	}
}

func FuzzList(f *testing.F) {
	f.Add(`{"prefixes": [{"ipv4Prefix": "192.0.2.0/24"}]}`)
	f.Add("# a\r\n::ffff:0:0/96\n")
	f.Fuzz(func(t *testing.T, body string) {
		server := fakelists.New()
		server.Body(path, body)
		store := newStore("", server, source)
		store.Refresh(t.Context(), false)
		if list := store.Snapshot().Get(source); (list.Err == nil) != (list.Size > 0) || list.Set != nil && list.Set.Overlaps(record.Special) {
			t.Errorf("%q gives %+v", body, list)
		}
	})
}
