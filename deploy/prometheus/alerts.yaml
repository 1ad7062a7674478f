# The thresholds are starting points. Services are told apart by a "namespace" label, if they have one.
# Drop OncepostWorkersSilent if you consume no topic, and OncepostRelaysSilent if you run no relay;
# with several services, repeat those two with a matcher for each.
# Severity "info" is for a fault that is healing by itself: show it, and wake nobody. The others need a person.
groups:
  - name: oncepost
    rules:
      - alert: OncepostPartitionPaused
        expr: |-
          max by (namespace, consumer, topic, partition, reason) (oncepost_consumer_paused{reason!~"failures|too_many_held"}) > 0
          or max by (namespace, consumer, topic, partition, reason) (oncepost_consumer_paused) > 0
            and on (namespace, consumer, topic, partition) oncepost_consumer_retrying == 0
            unless on (namespace, consumer, topic, partition, reason)
              (oncepost_consumer_paused{reason=~"too_many_held|"} and on (namespace, consumer, topic, partition) oncepost_consumer_postponed > 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topic }}/{{ $labels.partition }} is paused: {{ $labels.reason }}"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#partition-paused

      - alert: OncepostPartitionProbing
        expr: |-
          max by (namespace, consumer, topic, partition) (oncepost_consumer_paused{reason=~"failures|too_many_held|"}) > 0
            and on (namespace, consumer, topic, partition) oncepost_consumer_retrying > 0
        for: 1m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.topic }}/{{ $labels.partition }} is paused by failures, and goes on when a retry succeeds"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#run-of-failures

      - alert: OncepostPartitionNotHealing
        expr: |-
          max by (namespace, consumer, topic, partition) (oncepost_consumer_paused{reason=~"failures|too_many_held|"}) > 0
            and on (namespace, consumer, topic, partition) oncepost_consumer_retrying > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topic }}/{{ $labels.partition }} has been paused by failures for 15 minutes"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#run-of-failures

      # The second half is for a partition that is stuck with no error to show, as in a call that never returns.
      - alert: OncepostConsumerStalled
        expr: |-
          max by (namespace, consumer, topic, partition) (oncepost_consumer_stalled_seconds) > 5
          or max by (namespace, consumer, topic, partition) (min_over_time(oncepost_consumer_lag[5m])) > 0
            and max by (namespace, consumer, topic, partition) (changes(oncepost_consumer_position[5m])) == 0
            and max by (namespace, consumer, topic, partition) (oncepost_consumer_paused) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.consumer }} makes no progress on {{ $labels.topic }}/{{ $labels.partition }}"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#partition-stalled

      - alert: OncepostConsumerLagging
        expr: sum by (namespace, consumer, topic) (oncepost_consumer_lag) > 100000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer }} is far behind on {{ $labels.topic }}"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#consumer-lag

      - alert: OncepostWorkersSilent
        expr: absent(oncepost_consumer_lag)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No worker reports a partition: all are down, or cannot reach Kafka or PostgreSQL"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#no-worker

      - alert: OncepostMessagesRetrying
        expr: sum by (namespace, consumer, topic) (oncepost_consumer_retrying) > 0
        for: 1m
        labels: {severity: info}
        annotations:
          summary: "Messages of {{ $labels.topic }} failed, and are being retried"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#message-retrying

      - alert: OncepostMessagesNotHealing
        expr: sum by (namespace, consumer, topic) (oncepost_consumer_retrying) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Messages of {{ $labels.topic }} have been failing for 15 minutes"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#message-retrying

      - alert: OncepostMessagePostponed
        expr: max by (namespace, consumer, topic) (oncepost_consumer_postponed_age_seconds) > 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A message of {{ $labels.topic }} has been postponed for over 15 minutes"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#message-postponed

      - alert: OncepostMessageFailed
        expr: |-
          sum by (namespace, consumer, topic) (oncepost_consumer_quarantine{reason="failed"})
          - sum by (namespace, consumer, topic) (oncepost_consumer_retrying) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A message of {{ $labels.topic }} failed, and has no retry to come"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#message-failed

      - alert: OncepostMessageConflict
        expr: sum by (namespace, consumer, topic) (oncepost_consumer_quarantine{reason="conflict"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A message of {{ $labels.topic }} reuses an identity with other content"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#message-conflict

      - alert: OncepostRecordUnusable
        expr: sum by (namespace, consumer, topic) (oncepost_consumer_quarantine{reason=~"undecodable|no_identity"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A record of {{ $labels.topic }} cannot be decoded or identified"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#record-unusable

      - alert: OncepostRecordsHeld
        expr: sum by (namespace, consumer, topic) (oncepost_consumer_quarantine{reason="held"}) > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Records of {{ $labels.topic }} wait behind a quarantined record of their key"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#messages-held

      - alert: OncepostDatabaseRestored
        expr: sum by (namespace, consumer) (increase(oncepost_consumer_restores_total[30m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "The database of {{ $labels.consumer }} went back in time"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#database-restored

      - alert: OncepostLogTruncated
        expr: sum by (namespace, consumer) (increase(oncepost_consumer_truncations_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Kafka cut back a log that {{ $labels.consumer }} was reading; it went on by itself"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#log-truncated

      - alert: OncepostCallsAbandoned
        expr: sum by (namespace, code) (oncepost_abandoned_running) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.code }} ignores its context, and has not returned"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#calls-abandoned

      - alert: OncepostCommitsUnknown
        expr: sum by (namespace, consumer) (increase(oncepost_consumer_commits_total{outcome="unknown"}[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.consumer }} keeps losing the replies to its commits"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#unknown-commits

      - alert: OncepostRequestsFailing
        expr: |-
          sum by (namespace, consumer) (rate(oncepost_inbox_operations_total{outcome=~"unknown|rolled_back"}[5m]))
          / sum by (namespace, consumer) (rate(oncepost_inbox_operations_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 5% of the requests to {{ $labels.consumer }} roll back or end unknown"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#database-down

      - alert: OncepostNoActiveRelay
        expr: max by (namespace) (oncepost_relay_active) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Relays are running and none is active"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#no-relay

      - alert: OncepostRelaysSilent
        expr: absent(oncepost_outbox_pending)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No relay reports on the outbox: all are down, or cannot reach PostgreSQL"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#no-relay

      - alert: OncepostOutboxBacklog
        expr: max by (namespace) (oncepost_outbox_age_seconds) > 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Events have waited in the outbox for over a minute"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#outbox-backlog

      - alert: OncepostTimersLate
        expr: max by (namespace) (oncepost_timers_overdue_age_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A timer has been due for over a minute, and has not fired"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#timers-late

      - alert: OncepostEventsHeld
        expr: max by (namespace) (oncepost_outbox_held) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Kafka refuses an event, and those behind it are held"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#events-held

      - alert: OncepostEventsLost
        expr: max by (namespace, topic) (oncepost_outbox_lost) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Kafka may have lost delivered events of {{ $labels.topic }}"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#events-lost

      - alert: OncepostOutputPartitionHealing
        expr: max by (namespace, topic, partition) (oncepost_outbox_healing_age_seconds) > 60
        for: 1m
        labels: {severity: info}
        annotations:
          summary: "Events for {{ $labels.topic }}/{{ $labels.partition }} are held, and go out when the partition recovers"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#partition-sick

      - alert: OncepostOutputPartitionNotHealing
        expr: max by (namespace, topic, partition) (oncepost_outbox_healing_age_seconds) > 900
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Events for {{ $labels.topic }}/{{ $labels.partition }} have been held for 15 minutes"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#partition-sick

      - alert: OncepostEffectsUnknown
        expr: max by (namespace) (oncepost_effect_open{state="unknown"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Nobody knows whether an outside call took effect"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#effect-unknown

      - alert: OncepostEffectsStuck
        expr: max by (namespace, state) (oncepost_effect_oldest_age_seconds{state!="unknown"}) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An effect has been unfinished for over 15 minutes, and is {{ $labels.state }}"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#effects-late

      - alert: OncepostEffectsPaused
        expr: max by (namespace) (oncepost_effect_paused) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Effects are paused, so no outside call is made"
          runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#effects-paused
