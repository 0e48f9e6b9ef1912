# promtool test rules deploy/prometheus/rules.test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
  - name: one node goes, then the other
    interval: 1m
    input_series:
      - { series: 'up{job="siding", instance="a"}', values: 1x4 0x20 }
      - { series: 'up{job="siding", instance="b"}', values: 1x14 0x10 }
      - { series: 'up{job="other", instance="c"}', values: 0x25 }
    alert_rule_test:
      - { alertname: SidingNodeDown, eval_time: 9m, exp_alerts: [] }
      - alertname: SidingNodeDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, job: siding, instance: a }
            exp_annotations: { summary: "Siding node a does not answer, though others do" }
      - { alertname: SidingDown, eval_time: 16m, exp_alerts: [] }
      - alertname: SidingDown
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: critical, job: siding }
            exp_annotations: &down { summary: "No Siding node answers, or Prometheus's token is refused" }
      - { alertname: SidingNodeDown, eval_time: 22m, exp_alerts: [] }

  - name: there is no target at all
    interval: 1m
    input_series:
      - { series: 'up{job="other", instance="c"}', values: 1x5 }
    alert_rule_test:
      - alertname: SidingDown
        eval_time: 2m
        exp_alerts: [{ exp_labels: { severity: critical }, exp_annotations: *down }]

  - name: the database blinks, and later goes
    interval: 1m
    input_series:
      - { series: 'siding_database_up{job="siding", instance="a"}', values: 1 0 1 0 0 }
    alert_rule_test:
      - { alertname: SidingDatabaseDown, eval_time: 1m, exp_alerts: [] }
      - alertname: SidingDatabaseDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: critical, job: siding, instance: a }
            exp_annotations: { summary: "Siding node a cannot use its database, and delivers nothing" }

  - name: an alert fires once for two nodes, outlasts a missed scrape, and clears
    interval: 1m
    input_series:
      - series: 'siding_open_alerts{job="siding", instance="a", queue="sqout", kind="partition_blocked"}'
        values: 1 1 stale 1 stale
      - series: 'siding_open_alerts{job="siding", instance="b", queue="sqout", kind="partition_blocked"}'
        values: 1 1 stale 1 stale
      - { series: 'siding_open_alerts{job="siding", instance="a", kind="endpoint_down"}', values: 1 1 1 1 stale }
      - series: 'siding_open_alerts{job="siding", instance="a", queue="cqin", kind="messages_held"}'
        values: 3 3 stale 3 stale
    alert_rule_test:
      - alertname: SidingDeliveryAtRisk
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job: siding, queue: sqout, kind: partition_blocked }
            exp_annotations: { summary: "Siding reports partition_blocked for sqout; run siding alerts list" }
          - exp_labels: { severity: critical, job: siding, kind: endpoint_down }
            exp_annotations: { summary: "Siding reports endpoint_down; run siding alerts list" }
      - alertname: SidingMessagesNeedRepair
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: warning, job: siding, queue: cqin, kind: messages_held }
            exp_annotations: { summary: "Siding reports messages_held for cqin; run siding alerts list" }
      - { alertname: SidingDeliveryAtRisk, eval_time: 6m, exp_alerts: [] }
      - { alertname: SidingMessagesNeedRepair, eval_time: 6m, exp_alerts: [] }

  - name: a running queue is behind, and one that waits for its schedule or keeps up is not
    interval: 1m
    input_series:
      - { series: 'siding_oldest_unread_age_seconds{job="siding", queue="slow", partition="0"}', values: 900+60x20 }
      - { series: 'siding_partition_state{job="siding", queue="slow", partition="0", state="running"}', values: 1x20 }
      - { series: 'siding_oldest_unread_age_seconds{job="siding", queue="daily", partition="0"}', values: 9000+60x20 }
      - { series: 'siding_partition_state{job="siding", queue="daily", partition="0", state="running"}', values: 0x20 }
      - { series: 'siding_partition_state{job="siding", queue="daily", partition="0", state="idle"}', values: 1x20 }
      - { series: 'siding_oldest_unread_age_seconds{job="siding", queue="quick", partition="0"}', values: 2x20 }
      - { series: 'siding_partition_state{job="siding", queue="quick", partition="0", state="running"}', values: 1x20 }
    alert_rule_test:
      - { alertname: SidingFallingBehind, eval_time: 15m, exp_alerts: [] }
      - alertname: SidingFallingBehind
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning, job: siding, queue: slow }
            exp_annotations: { summary: "slow is running, but is 31m 0s behind" }

  - name: a pause is forgotten, across a restart, and another is not
    interval: 1m
    input_series:
      - series: 'siding_partition_state{job="siding", queue="cqin", partition="1", state="paused"}'
        values: 1x99 stale stale 1x150
      - { series: 'siding_partition_state{job="siding", queue="sqin", partition="0", state="paused"}', values: 1x99 0x150 }
      - { series: 'siding_endpoint_state{job="siding", endpoint="erp", state="paused"}', values: 1x250 }
      - { series: 'siding_source_state{job="siding", source="drop", state="paused"}', values: 1x250 }
    alert_rule_test:
      - { alertname: SidingLeftPaused, eval_time: 3h59m, exp_alerts: [] }
      - alertname: SidingLeftPaused
        eval_time: 4h
        exp_alerts:
          - exp_labels: { severity: warning, job: siding, queue: cqin }
            exp_annotations: { summary: cqin has been paused for four hours }
          - exp_labels: { severity: warning, job: siding, endpoint: erp }
            exp_annotations: { summary: erp has been paused for four hours }
          - exp_labels: { severity: warning, job: siding, source: drop }
            exp_annotations: { summary: drop has been paused for four hours }
