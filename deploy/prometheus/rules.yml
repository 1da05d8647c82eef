# Add this file to Prometheus's rule_files. If the policy sets metrics.prefix, replace `penstock_`.
groups:
  - name: penstock
    rules:
      # Refusals a second, by endpoint.
      - record: route:penstock_refusals:rate5m
        expr: sum by (method, route) (rate(penstock_http_request_duration_seconds_count{status_code="429"}[5m]))

      - alert: PenstockStoreDown
        expr: penstock_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} can't reach Redis, so each tier follows its on_store_error"

      - alert: PenstockPolicyNotLoaded
        expr: penstock_last_reload_successful == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The policy file of {{ $labels.instance }} is broken, and an older policy runs"

      - alert: PenstockEvictingCounters
        expr: rate(penstock_memory_evictions_total[5m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is at store.max_keys, so its limits are no longer exact"

      - alert: PenstockRefusingMuch
        expr: >
          sum by (tier) (rate(penstock_decisions_total{outcome="refused"}[5m]))
            / sum by (tier) (rate(penstock_decisions_total{outcome=~"allowed|refused"}[5m])) > 0.25
          and sum by (tier) (rate(penstock_decisions_total{outcome="refused"}[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Tier {{ $labels.tier }} refuses over a quarter of its requests: an attack, or too low a limit"

      - alert: PenstockClientsShareAnAddress
        expr: rate(penstock_address_warnings_total{reason="few_private_peers"}[15m]) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Nearly all traffic to {{ $labels.instance }} comes from a few private addresses; check clients.trusted_proxies"

      - alert: PenstockUpstreamFailing
        expr: sum by (instance) (rate(penstock_upstream_errors_total[5m])) > 0.1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} answers with 502 or 504 because of its upstream"
