# Alerts on the metrics of `queuelag watch` and of a live run. None depends on how deep a queue is.
groups:
  - name: queuelag
    rules:
      - alert: QueueTimeLagHigh
        # 60 s stands for your objective. Unlike a histogram, the age also rises while nothing is consumed.
        expr: queuelag_oldest_message_age_seconds > 60
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The oldest message in {{ $labels.queue }} has waited for {{ $value | humanizeDuration }}"

      - alert: QueueBacklogGrowing
        # Low points ignore batches and the sawtooth of commits. A rise of 10 messages or less is noise.
        expr: |
          min_over_time(queuelag_backlog_messages[5m]) - min_over_time(queuelag_backlog_messages[5m] offset 5m) > 10
          and deriv(queuelag_backlog_messages[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "The backlog of {{ $labels.queue }} keeps growing, lately by {{ $value | humanize }} in 5 minutes"

      - alert: QueueErrorsHigh
        expr: |
          sum without (status) (rate(queuelag_processed_total{status="error"}[5m]))
          / sum without (status) (rate(queuelag_processed_total[5m])) > 0.05
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the attempts on {{ $labels.queue }} fail"

      - alert: QueueHasNoConsumers
        expr: queuelag_backlog_messages > 0 and queuelag_consumers == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanize }} messages wait in {{ $labels.queue }}, which has no consumers"

      - alert: QueueConsumersHung
        expr: |
          min_over_time(queuelag_backlog_messages[3m]) > 0
          and queuelag_consumers > 0
          and rate(queuelag_finished_total[3m]) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The consumers of {{ $labels.queue }} are attached and finish nothing"

      - alert: BrokerAlarm
        expr: max without (queue, group) (queuelag_alarms) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.broker }} has a {{ $labels.resource }} alarm, which blocks publishers"
