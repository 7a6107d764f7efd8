# Prometheus alert rules for spoofwall. Add this file to rule_files, and name the scrape job "spoofwall".
groups:
  - name: spoofwall
    rules:
      - alert: SpoofwallDown
        expr: up{job="spoofwall"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "spoofwall on {{ $labels.instance }} does not answer"

      - alert: SpoofwallUnhealthy
        expr: spoofwall_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'spoofwall on {{ $labels.instance }} is not protecting the server; see "spoofwall status"'

      - alert: SpoofwallCrawlerProblem
        expr: spoofwall_crawler_problem == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }}: {{ $labels.name }} ({{ $labels.robot }})"

      - alert: SpoofwallCrawlerBlocked
        expr: spoofwall_warnings{name="crawler blocked"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'another firewall on {{ $labels.instance }} drops a real crawler; see "spoofwall status"'

      - alert: SpoofwallNoticesFail
        expr: spoofwall_warnings{name=~"notices not delivered|receivers not read"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "spoofwall on {{ $labels.instance }}: {{ $labels.name }}"

      - alert: SpoofwallLogBehind
        expr: spoofwall_source_lag_bytes > 100e6
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "spoofwall on {{ $labels.instance }} is over 100 MB behind in {{ $labels.source }}"

      - alert: SpoofwallListStale
        expr: spoofwall_list_fresh == 0 and spoofwall_list_entries > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "spoofwall on {{ $labels.instance }} can no longer download {{ $labels.url }}"
