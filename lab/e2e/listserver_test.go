package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"spoofwall/agent/record"
	"spoofwall/agent/serve/control"
	"spoofwall/lab/fakelists"
	"spoofwall/lab/rig"
)

// googleLists stand in for Google's. As in the real ones, all of Google's space
// includes the Cloud space, and some crawlers are inside that.
var googleLists = map[string]string{
	"/common": "198.19.1.0/27", "/special": "198.19.2.0/27", "/fetcher": "198.19.3.0/27",
	"/customer-fetcher": "198.19.4.0/27", "/agent": "198.19.5.0/27",
	"/goog": "198.19.0.0/17", "/cloud": "198.19.0.0/18",
}

// listedBot is in the common list, which lies in the Cloud space.
var listedBot = client{ip("198.19.1.1"), rig.Googlebot, record.Listed}

// listServer serves Google's lists. It is also the daemon's HTTPS proxy, which
// refuses every other shipped URL before its host name is looked up.
type listServer struct {
	*fakelists.Server
	url     string
	refused sync.Map // by HOST:PORT
}

func (l *listServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodConnect {
		l.refused.Store(r.Host, true)
		http.Error(w, "not in this lab", http.StatusForbidden)
		return
	}
	l.Server.ServeHTTP(w, r)
}

// online lets the daemon download, from a server that has no lists yet.
func (s *server) online() *listServer {
	s.t.Helper()
	l := &listServer{Server: fakelists.New()}
	var err error
	l.url, err = s.Host.Serve("127.0.0.1:0", l)
	s.must(err)
	s.dropFlag("--offline")
	s.Env = append(s.Env, "HTTPS_PROXY="+l.url, "HTTP_PROXY="+l.url, "NO_PROXY=", "no_proxy=")
	s.listsAt(l.url)
	return l
}

func (s *server) listsAt(url string) {
	s.t.Helper()
	keys := fmt.Sprintf("network_lists: [{list: %q, minus: [%q]}]\nclasses:\n", url+"/goog", url+"/cloud")
	for _, class := range []string{"common", "special", "fetcher", "customer-fetcher", "agent"} {
		keys += fmt.Sprintf("  - {name: %s, lists: [%q]}\n", class, url+"/"+class)
	}
	s.rule("google", keys)
}

func (l *listServer) each(set func(path string)) {
	for path := range googleLists {
		set(path)
	}
}

func (l *listServer) good() {
	l.each(func(path string) { l.Prefixes(path, netip.MustParsePrefix(googleLists[path])) })
}

func (l *listServer) down() {
	l.each(func(path string) { l.Status(path, http.StatusServiceUnavailable) })
}

// lists runs "spoofwall lists", and returns Google's by path. An update always
// fails for the lists that the proxy refuses.
func (s *server) lists(args ...string) map[string]control.List {
	s.t.Helper()
	output, err := s.Do(append([]string{"lists", "--json"}, args...)...)
	if exitCode(err) != len(args) {
		s.t.Fatalf("lists %s: %v", args, err)
	}
	all, err := rig.Decode[control.List](output)
	s.must(err)
	lists := map[string]control.List{}
	for _, list := range all {
		if list.Owner == "google" {
			lists[list.URL[strings.LastIndex(list.URL, "/"):]] = list
		}
	}
	if len(lists) != len(googleLists) {
		s.t.Fatalf("Google's lists are %+v", lists)
	}
	return lists
}

// staleLists leaves the server with copies from three days ago, and no way to renew them.
func (s *server) staleLists(l *listServer) {
	s.t.Helper()
	l.good()
	s.lists("update")
	l.down()
	paths, err := filepath.Glob(s.Path("state/lists/*.json"))
	if len(paths) != len(googleLists) {
		s.t.Fatalf("the saved lists are %s (%v)", paths, err)
	}
	for _, path := range paths {
		var saved map[string]any
		s.must(json.Unmarshal([]byte(s.read("state/lists/"+filepath.Base(path))), &saved))
		saved["fetched"] = time.Now().Add(-72 * time.Hour)
		data, err := json.Marshal(saved)
		s.must(err)
		s.must(os.WriteFile(path, data, 0o640))
	}
}
