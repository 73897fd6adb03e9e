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
      - { series: 'sluice_outcomes_total{job="answer",outcome="error",reason="model_stream_broken"}', values: 0+60x20 }
      - { series: 'sluice_outcomes_total{job="retrieve",outcome="partial",reason="stale"}', values: 0+60x20 }
      - { series: 'sluice_github_quota_remaining{resource="code_search"}', values: 0 4 0 0 4 0 0 4 0 0 4 0 0 4 0 0 4 0 0 4 0 }
      - { series: 'sluice_upstream_duration_seconds_count{service="github",status="none"}', values: 0+60x20 }
      - { series: 'sluice_github_quota_remaining{resource="core"}', values: 200-5x20 }
      - { series: sluice_fleet_degraded, values: 1x20 }
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 19m
        exp_samples: [{ value: 9 }]

  - name: a healthy fleet with one idle replica that last saw a spent quota
    interval: 1m
    input_series:
      - { series: 'up{job="sluice"}', values: 1x20 }
      - { series: 'sluice_outcomes_total{job="retrieve",outcome="ok"}', values: 0+600x20 }
      - { series: 'sluice_outcomes_total{job="pull_request",outcome="partial",reason="max_tokens"}', values: 0+600x20 }
      - { series: 'sluice_github_quota_remaining{resource="code_search"}', values: 9 8 9 7 9 0 9 8 9 8 9 7 9 8 9 8 9 7 9 8 9 }
      - { series: 'sluice_outcomes_total{job="retrieve",outcome="error",reason="upstream_error"}', values: 0+1x20 }
      - { series: 'sluice_github_quota_remaining{resource="core",instance="busy"}', values: 5000-5x20 }
      - { series: 'sluice_github_quota_remaining{resource="core",instance="idle"}', values: 0x20 }
      - { series: sluice_fleet_degraded, values: 0x20 }
    promql_expr_test:
      - expr: ALERTS
        eval_time: 19m
        exp_samples: []

  - name: a replica with bad settings and no room for its audit log
    interval: 1m
    input_series:
      - { series: 'up{job="sluice"}', values: 1x10 }
      - { series: sluice_reload_failed, values: 1x10 }
      - { series: 'sluice_unsent_total{kind="audit"}', values: 0+1x10 }
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing", alertname=~"SluiceReloadFailed|SluiceAuditFailing"})
        eval_time: 9m
        exp_samples: [{ value: 2 }]

  - name: a disk that was full once, and later stays full
    interval: 1m
    input_series:
      - { series: 'up{job="sluice"}', values: 1x40 }
      - { series: sluice_disk_full_total, values: 0x4 1x15 2+1x20 }
    alert_rule_test:
      - { alertname: SluiceDiskFull, eval_time: 15m, exp_alerts: [] }
      - alertname: SluiceDiskFull
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations: { summary: A replica's disk has no room for new snapshots }

  - name: polls that go on, and a push that one replica never indexes
    interval: 1m
    input_series:
      - { series: 'up{job="sluice"}', values: 1x30 }
      - { series: 'sluice_watch_behind_seconds{step="poll",instance="a"}', values: 55x30 }
      - { series: 'sluice_watch_behind_seconds{step="index",instance="a"}', values: 0x30 }
      - { series: 'sluice_watch_behind_seconds{step="index",instance="b"}', values: 0+60x30 }
    alert_rule_test:
      - { alertname: SluiceIndexBehind, eval_time: 15m, exp_alerts: [] }
      - alertname: SluiceIndexBehind
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: ticket, step: index }
            exp_annotations: { summary: A watched repository has waited over 15 minutes for the index step }
