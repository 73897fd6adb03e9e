# promtool test rules config/prometheus/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a fleet in trouble
    interval: 1m
    input_series:
      - { series: 'up{job="sluice"}', values: 0x20 }
      - { series: 'sluice_shed_total{gate="inbound",reason="queue_full"}', values: 0+60x20 }
      - { series: 'sluice_queue_wait_seconds_bucket{gate="inbound",le="1"}', values: 0+10x20 }
      - { series: 'sluice_queue_wait_seconds_bucket{gate="inbound",le="5"}', values: 0+60x20 }
      - { series: 'sluice_queue_wait_seconds_bucket{gate="inbound",le="+Inf"}', values: 0+60x20 }
      - { series: 'sluice_request_duration_seconds_count{route="/v1/retrieve",status="502"}', values: 0+60x20 }
      - { series: 'sluice_upstream_duration_seconds_count{service="github",status="none"}', values: 0+60x20 }
      - { series: 'sluice_github_quota_remaining{resource="core"}', values: 200-5x20 }
      - { series: sluice_fleet_degraded, values: 1x20 }
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples: [{ value: 7 }]

  - name: a healthy fleet with one idle replica that last saw a spent quota
    interval: 1m
    input_series:
      - { series: 'up{job="sluice"}', values: 1x20 }
      - { series: 'sluice_request_duration_seconds_count{route="/v1/retrieve",status="200"}', values: 0+600x20 }
      - { series: 'sluice_request_duration_seconds_count{route="/v1/retrieve",status="502"}', values: 0+1x20 }
      - { series: 'sluice_github_quota_remaining{resource="core",instance="busy"}', values: 5000-5x20 }
      - { series: 'sluice_github_quota_remaining{resource="core",instance="idle"}', values: 0x20 }
      - { series: sluice_fleet_degraded, values: 0x20 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 19m
        exp_samples: []
