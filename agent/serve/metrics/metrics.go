// Package metrics serves the daemon's status to Prometheus.
package metrics

import (
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"spoofwall/agent/serve/control"
)

// Handler serves /metrics, from a new status for each request.
func Handler(status func() control.Status, crawlers func() Crawlers) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{status, crawlers}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	// A limit on requests in flight would let a few slow readers turn all others away.
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true, ErrorHandling: promhttp.ContinueOnError}))
	return mux
}

type collector struct {
	status   func() control.Status
	crawlers func() Crawlers
}

// Describe sends nothing, which lets the set of series follow the status.
func (collector) Describe(chan<- *prometheus.Desc) {}

func number(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// Collect turns a status into series. The only text from a log or DNS in a
// label is a site's name, which is a well-formed host name.
func (c collector) Collect(out chan<- prometheus.Metric) {
	put := func(name, help string, value float64, labelPairs ...string) {
		kind, labels := prometheus.GaugeValue, prometheus.Labels{}
		if strings.HasSuffix(name, "_total") {
			kind = prometheus.CounterValue
		}
		for i := 0; i < len(labelPairs); i += 2 {
			labels[labelPairs[i]] = strings.ToValidUTF8(labelPairs[i+1], "?")
		}
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("spoofwall_"+name, help, nil, labels), kind, value)
	}
	c.crawlers().collect(put)
	s := c.status()
	put("build_info", "The running version.", 1, "version", s.Version)
	put("healthy", "Whether there is no warning but minor ones.", number(s.Healthy))
	put("bans", "Bans in force.", float64(s.Bans))
	put("packets_dropped_total", "Packets that nftables dropped.", float64(s.Dropped))
	put("claims_checking", "Claims on their first lookup.", float64(s.Checking))
	put("claims_waiting", "Claims that are being retried.", float64(s.Waiting))
	warnings := map[string]float64{}
	for _, w := range s.Warnings {
		warnings[w.Name]++
	}
	for name, n := range warnings {
		put("warnings", "Warnings that are up.", n, "name", name)
	}
	for _, n := range s.Claims {
		put("decisions_total", "Decisions, one per address and robot.", float64(n.Count),
			"identity", n.Identity.String(), "decision", n.Decision.String(), "reason", string(n.Reason))
	}
	for _, src := range s.Sources {
		put("source_up", "Whether the log is being read.", number(src.Error == ""), "source", src.Name)
		put("source_lines_total", "Lines read.", float64(src.Lines), "source", src.Name)
		put("source_unparsed_total", "Lines that were not understood.", float64(src.Unparsed), "source", src.Name)
		put("source_claims_total", "Requests that named a robot.", float64(src.Claims), "source", src.Name)
		put("source_too_old_total", "Claims that were over an hour old when read.", float64(src.TooOld), "source", src.Name)
		put("source_lag_bytes", "Bytes not read yet.", float64(src.Lag), "source", src.Name)
	}
	for _, r := range s.Resolvers {
		put("resolver_trusted", "Whether the resolver passed its last check.", number(r.Trusted), "resolver", r.Address, "operator", r.Operator)
	}
	for _, l := range s.Lists {
		put("list_fresh", "Whether the list is recent enough to be proof.", number(l.Fresh), "owner", l.Owner, "url", l.URL)
		put("list_entries", "Entries in the last good copy.", float64(l.Entries), "owner", l.Owner, "url", l.URL)
		if !l.Fetched.IsZero() {
			put("list_age_seconds", "Time since the last good download.", time.Since(l.Fetched).Seconds(), "owner", l.Owner, "url", l.URL)
		}
	}
	if g := s.Gate; g != nil {
		put("gate_verdicts_total", "Answers of the gate.", float64(g.Allowed), "verdict", "allow")
		put("gate_verdicts_total", "Answers of the gate.", float64(g.Refused), "verdict", "refuse")
		put("gate_timeouts_total", "Requests that the gate allowed because DNS had not answered.", float64(g.Timeouts))
	}
	if f := s.Fleet; f != nil {
		put("fleet_connected", "Whether Redis answers.", number(f.Connected))
		for outcome, n := range map[string]int64{"sent": f.Sent, "received": f.Received, "refused": f.Refused, "malformed": f.Malformed} {
			put("fleet_messages_total", "Bans and unbans shared with other servers.", float64(n), "outcome", outcome)
		}
	}
}
