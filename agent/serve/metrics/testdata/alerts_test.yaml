rule_files: [../../../../configs/monitoring/alerts.yaml]
tests:
  # Host "a" has every fault. Host "b" has each for a moment, and a list that it never had.
  - interval: 1m
    input_series:
      - {series: 'up{job="spoofwall", instance="a"}', values: 0x70}
      - {series: 'up{job="spoofwall", instance="b"}', values: 1x67 0x2}
      - {series: 'up{job="other", instance="a"}', values: 0x70}
      - {series: 'spoofwall_healthy{instance="a"}', values: 0x70}
      - {series: 'spoofwall_healthy{instance="b"}', values: 1x67 0x2}
      - {series: 'spoofwall_crawler_problem{instance="a", site="shop.example", robot="YandexBot", name="crawler refused"}', values: 1x70}
      - {series: 'spoofwall_crawler_problem{instance="b", site="blog.example", robot="YandexBot", name="crawler refused"}', values: _x68 1x2}
      - {series: 'spoofwall_source_lag_bytes{instance="a", source="a.log"}', values: 200000000x70}
      - {series: 'spoofwall_source_lag_bytes{instance="b", source="b.log"}', values: 4096x67 200000000x2}
      - {series: 'spoofwall_list_fresh{instance="a", url="u"}', values: 0x70}
      - {series: 'spoofwall_list_entries{instance="a", url="u"}', values: 9x70}
      - {series: 'spoofwall_list_fresh{instance="b", url="u"}', values: 0x70}
      - {series: 'spoofwall_list_entries{instance="b", url="u"}', values: 0x70}
      - {series: 'spoofwall_warnings{instance="a", name="crawler blocked"}', values: 1x70}
      - {series: 'spoofwall_warnings{instance="b", name="crawler blocked"}', values: _x68 1x2}
      - {series: 'spoofwall_warnings{instance="a", name="notices not delivered"}', values: 1x70}
      - {series: 'spoofwall_warnings{instance="b", name="notices not delivered"}', values: _x68 1x2}
    alert_rule_test:
      - eval_time: 70m
        alertname: SpoofwallCrawlerBlocked
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, name: crawler blocked}
            exp_annotations: {summary: 'another firewall on a drops a real crawler; see "spoofwall status"'}
      - eval_time: 70m
        alertname: SpoofwallNoticesFail
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, name: notices not delivered}
            exp_annotations: {summary: "spoofwall on a: notices not delivered"}
      - eval_time: 70m
        alertname: SpoofwallDown
        exp_alerts:
          - exp_labels: {severity: critical, job: spoofwall, instance: a}
            exp_annotations: {summary: spoofwall on a does not answer}
      - eval_time: 70m
        alertname: SpoofwallUnhealthy
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: 'spoofwall on a is not protecting the server; see "spoofwall status"'}
      - eval_time: 70m
        alertname: SpoofwallCrawlerProblem
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, site: shop.example, robot: YandexBot, name: crawler refused}
            exp_annotations: {summary: "shop.example: crawler refused (YandexBot)"}
      - eval_time: 70m
        alertname: SpoofwallLogBehind
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, source: a.log}
            exp_annotations: {summary: spoofwall on a is over 100 MB behind in a.log}
      - eval_time: 70m
        alertname: SpoofwallListStale
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, url: u}
            exp_annotations: {summary: spoofwall on a can no longer download u}
