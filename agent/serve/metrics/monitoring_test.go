package metrics_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"spoofwall/agent/health"
	"spoofwall/agent/serve/control"
	"spoofwall/agent/serve/gate"
	"spoofwall/agent/serve/metrics"
	"spoofwall/lab/need"
)

const (
	alerts    = "../../../configs/monitoring/alerts.yaml"
	dashboard = "../../../configs/monitoring/dashboard.json"
)

func read(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

// scrape returns the metrics of a daemon that has one of everything.
func scrape() string {
	status := control.Status{Warnings: make([]health.Warning, 1), Sources: make([]control.Source, 1), Claims: make([]control.Count, 1),
		Lists: make([]control.List, 1), Gate: new(gate.Counts)}
	crawlers := metrics.Crawlers{Robots: []metrics.Robot{{Requests: metrics.Outcomes{"served": 1}}},
		Sites: []metrics.Site{{LastDay: metrics.Outcomes{"served": 1}, Problems: make([]metrics.Problem, 1)}}}
	response := httptest.NewRecorder()
	metrics.Handler(func() control.Status { return status }, func() metrics.Crawlers { return crawlers }).
		ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return response.Body.String()
}

func TestEveryMetricThatIsNamedExists(t *testing.T) {
	served := scrape()
	for _, path := range []string{alerts, dashboard} {
		names := regexp.MustCompile(`spoofwall_\w+`).FindAll(read(t, path), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", path)
		}
		for _, name := range names {
			if !strings.Contains(served, fmt.Sprintf("# TYPE %s ", name)) {
				t.Errorf("%s names %s, which is not served", path, name)
			}
		}
	}
}

func TestPromtoolAcceptsTheRulesAndQueries(t *testing.T) {
	promtool := need.Program(t, "promtool")
	var board struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal(read(t, dashboard), &board); err != nil {
		t.Fatal(err)
	}
	// As recording rules, the dashboard's queries get parsed too.
	queries := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range board.Panels {
		queries += fmt.Sprintf("  - {record: panel%d, expr: %q}\n", i, strings.ReplaceAll(panel.Targets[0].Expr, "$__rate_interval", "5m"))
	}
	path := filepath.Join(t.TempDir(), "queries.yaml")
	if err := os.WriteFile(path, []byte(queries), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{{"check", "rules", alerts, path}, {"test", "rules", "testdata/alerts_test.yaml"}} {
		if output, err := exec.Command(promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, output)
		}
	}
}
