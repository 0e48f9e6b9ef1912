# Alert rules for scrape jobs with "siding" in their name. docs/deployment.md says what to do about each.
# Every node reports the same gauges, so a rule takes their maximum and fires once for an installation.
groups:
  - name: siding
    rules:
      - alert: SidingDown
        expr: max by (namespace, job) (up{job=~".*siding.*"}) == 0 or absent(up{job=~".*siding.*"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No Siding node answers, or Prometheus's token is refused

      - alert: SidingNodeDown
        expr: up{job=~".*siding.*"} == 0 and on (namespace, job) up == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Siding node {{ $labels.instance }} does not answer, though others do"

      - alert: SidingDatabaseDown
        expr: siding_database_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Siding node {{ $labels.instance }} cannot use its database, and delivers nothing"

      # Siding waits before it opens an alert, so these two do not. A gauge is absent while a node restarts or the
      # database is away; looking back keeps that from resolving the alert and raising it again.
      - alert: SidingDeliveryAtRisk
        expr: |
          max by (namespace, job, queue, kind) (max_over_time(
            siding_open_alerts{kind!~"messages_held|messages_failing|lane_stopped|message_unavailable"}[2m]
          )) > 0
        labels: { severity: critical }
        annotations:
          summary: "Siding reports {{ $labels.kind }}{{ with $labels.queue }} for {{ . }}{{ end }}; run siding alerts list"

      - alert: SidingMessagesNeedRepair
        expr: |
          max by (namespace, job, queue, kind) (max_over_time(
            siding_open_alerts{kind=~"messages_held|messages_failing|lane_stopped|message_unavailable"}[2m]
          )) > 0
        labels: { severity: warning }
        annotations:
          summary: "Siding reports {{ $labels.kind }} for {{ $labels.queue }}; run siding alerts list"

      # Only while running: a queue that waits for its schedule has old messages by design.
      - alert: SidingFallingBehind
        expr: |
          max by (namespace, job, queue) (
            siding_oldest_unread_age_seconds and ignoring (state) siding_partition_state{state="running"} == 1
          ) > 900
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.queue }} is running, but is {{ $value | humanizeDuration }} behind"

      - alert: SidingLeftPaused
        expr: |
          max by (namespace, job, queue) (max_over_time(siding_partition_state{state="paused"}[5m])) == 1
            unless on (namespace, job) max_over_time(siding_endpoint_state{state="closed"}[5m]) == 1
          or max by (namespace, job, endpoint) (max_over_time(siding_endpoint_state{state="paused"}[5m])) == 1
          or max by (namespace, job, source) (max_over_time(siding_source_state{state="paused"}[5m])) == 1
        for: 4h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.queue }}{{ $labels.endpoint }}{{ $labels.source }} has been paused for four hours"
