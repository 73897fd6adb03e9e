# docs/operations.md says what to do about each.
groups:
  - name: sluice
    rules:
      - alert: SluiceDown
        expr: absent(up{job="sluice"} == 1)
        for: 1m
        labels: { severity: page }
        annotations: { summary: No replica answers }

      - alert: SluiceShedding
        expr: sum by (gate) (rate(sluice_shed_total[5m])) > 0.1
        for: 5m
        labels: { severity: page }
        annotations: { summary: "The {{ $labels.gate }} gate is refusing work" }

      - alert: SluiceQueueing
        expr: histogram_quantile(0.9, sum by (le) (rate(sluice_queue_wait_seconds_bucket{gate="inbound"}[5m]))) > 1
        for: 10m
        labels: { severity: ticket }
        annotations: { summary: A tenth of requests wait over a second to be admitted }

      - alert: SluiceErrors
        expr: |
          sum(rate(sluice_outcomes_total{outcome="error", reason=~"internal|upstream_error|permission_denied|retired|model_.*|account_exhausted|deadline_exceeded"}[5m]))
            / sum(rate(sluice_outcomes_total[5m])) > 0.05
        for: 5m
        labels: { severity: page }
        annotations: { summary: Over 5% of jobs fail }

      # What a request's own limits leave out is no fault.
      - alert: SluicePartialAnswers
        expr: |
          sum(rate(sluice_outcomes_total{outcome="partial", reason!~"max_tokens|truncated|list_capped|withheld|too_large"}[10m]))
            / sum(rate(sluice_outcomes_total[10m])) > 0.2
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: Over 20% of jobs could not see everything }

      - alert: SluiceUpstreamFailing
        expr: |
          sum by (service) (rate(sluice_upstream_duration_seconds_count{status=~"none|401|403|429|5.."}[5m]))
            / sum by (service) (rate(sluice_upstream_duration_seconds_count[5m])) > 0.2
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "Over 20% of calls to {{ $labels.service }} fail" }

      # A replica learns the count only from its own calls, so an idle one's is old.
      - alert: SluiceQuotaLow
        expr: |
          min by (resource) (
            sluice_github_quota_remaining{resource=~"core|graphql"} and changes(sluice_github_quota_remaining[15m]) > 0
          ) < 250
          or
          min by (resource) (
            quantile_over_time(0.25, sluice_github_quota_remaining{resource="code_search"}[15m])
              and changes(sluice_github_quota_remaining[15m]) > 5
          ) < 1
        for: 2m
        labels: { severity: ticket }
        annotations: { summary: "GitHub's {{ $labels.resource }} quota is nearly spent" }

      # Once is no fault: a build that evicts and then fits counts too.
      - alert: SluiceDiskFull
        expr: max(increase(sluice_disk_full_total[15m])) > 2
        for: 2m
        labels: { severity: ticket }
        annotations: { summary: A replica's disk has no room for new snapshots }

      # It allows for a `watch.poll_secs` of up to ten minutes.
      - alert: SluiceIndexBehind
        expr: max by (step) (sluice_watch_behind_seconds) > 900
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "A watched repository has waited over 15 minutes for the {{ $labels.step }} step" }

      - alert: SluiceReloadFailed
        expr: max(sluice_reload_failed) == 1
        for: 2m
        labels: { severity: ticket }
        annotations: { summary: A replica refused its new settings and runs on the old keys }

      - alert: SluiceAuditFailing
        expr: sum(increase(sluice_unsent_total{kind="audit"}[15m])) > 0
        for: 2m
        labels: { severity: ticket }
        annotations: { summary: The audit log cannot be written }

      - alert: SluiceFleetDegraded
        expr: max(sluice_fleet_degraded) == 1
        for: 2m
        labels: { severity: ticket }
        annotations: { summary: Redis is out of reach or far away }
