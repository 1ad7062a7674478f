# promtool test rules alerts_test.yaml
# Each alert has a case that fires it, and a near miss that does not.
rule_files: [alerts.yaml]
tests:
  - name: OncepostPartitionPaused fires
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_paused{consumer="ledger",topic="in",partition="0",reason="gap"}', values: 1x30}
      - {series: 'oncepost_consumer_paused{consumer="ledger",topic="in",partition="1",reason="failures"}', values: 1x30}
      - {series: 'oncepost_consumer_retrying{consumer="ledger",topic="in",partition="1"}', values: 0x30}
    alert_rule_test:
      - alertname: OncepostPartitionPaused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, consumer: ledger, topic: in, partition: "0", reason: gap}
            exp_annotations:
              summary: "in/0 is paused: gap"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#partition-paused
          - exp_labels: {severity: critical, consumer: ledger, topic: in, partition: "1", reason: failures}
            exp_annotations:
              summary: "in/1 is paused: failures"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#partition-paused
  - name: OncepostPartitionPaused stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_paused{consumer="ledger",topic="in",partition="0",reason="failures"}', values: 1x30}
      - {series: 'oncepost_consumer_retrying{consumer="ledger",topic="in",partition="0"}', values: 9x30}
      - {series: 'oncepost_consumer_paused{consumer="ledger",topic="in",partition="1",reason="too_many_held"}', values: 1x30}
      - {series: 'oncepost_consumer_retrying{consumer="ledger",topic="in",partition="1"}', values: 0x30}
      - {series: 'oncepost_consumer_postponed{consumer="ledger",topic="in",partition="1"}', values: 10000x30}
    alert_rule_test:
      - alertname: OncepostPartitionPaused
        eval_time: 20m
        exp_alerts: []

  - name: OncepostPartitionProbing fires
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_paused{consumer="ledger",topic="in",partition="0",reason="failures"}', values: 1x30}
      - {series: 'oncepost_consumer_retrying{consumer="ledger",topic="in",partition="0"}', values: 9x30}
    alert_rule_test:
      - alertname: OncepostPartitionProbing
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: info, consumer: ledger, topic: in, partition: "0"}
            exp_annotations:
              summary: "in/0 is paused by failures, and goes on when a retry succeeds"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#run-of-failures
  - name: OncepostPartitionProbing stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_paused{consumer="ledger",topic="in",partition="0"}', values: 0x30}
      - {series: 'oncepost_consumer_retrying{consumer="ledger",topic="in",partition="0"}', values: 9x30}
    alert_rule_test:
      - alertname: OncepostPartitionProbing
        eval_time: 20m
        exp_alerts: []

  - name: OncepostPartitionNotHealing fires
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_paused{consumer="ledger",topic="in",partition="0",reason="failures"}', values: 1x30}
      - {series: 'oncepost_consumer_retrying{consumer="ledger",topic="in",partition="0"}', values: 9x30}
    alert_rule_test:
      - alertname: OncepostPartitionNotHealing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, consumer: ledger, topic: in, partition: "0"}
            exp_annotations:
              summary: "in/0 has been paused by failures for 15 minutes"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#run-of-failures
  - name: OncepostPartitionNotHealing stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_paused{consumer="ledger",topic="in",partition="0",reason="failures"}', values: 1x30}
      - {series: 'oncepost_consumer_retrying{consumer="ledger",topic="in",partition="0"}', values: 9x30}
    alert_rule_test:
      - alertname: OncepostPartitionNotHealing
        eval_time: 14m
        exp_alerts: []

  - name: OncepostConsumerStalled fires
    interval: 1m
    input_series:
      # Partition 0 moves, 1 has retried a message for a minute and a half, and 2 is stuck with no error.
      - {series: 'oncepost_consumer_messages_total{consumer="ledger",topic="in",outcome="applied"}', values: 0+9x30}
      - {series: 'oncepost_consumer_lag{consumer="ledger",topic="in",partition="0"}', values: 5x30}
      - {series: 'oncepost_consumer_position{consumer="ledger",topic="in",partition="0"}', values: 0+9x30}
      - {series: 'oncepost_consumer_stalled_seconds{consumer="ledger",topic="in",partition="0"}', values: 0x30}
      - {series: 'oncepost_consumer_paused{consumer="ledger",topic="in",partition="0"}', values: 0x30}
      - {series: 'oncepost_consumer_lag{consumer="ledger",topic="in",partition="1"}', values: 5x30}
      - {series: 'oncepost_consumer_position{consumer="ledger",topic="in",partition="1"}', values: 0+9x18 162x10}
      - {series: 'oncepost_consumer_stalled_seconds{consumer="ledger",topic="in",partition="1"}', values: 0x18 30+60x10}
      - {series: 'oncepost_consumer_paused{consumer="ledger",topic="in",partition="1"}', values: 0x30}
      - {series: 'oncepost_consumer_lag{consumer="ledger",topic="in",partition="2"}', values: 5x30}
      - {series: 'oncepost_consumer_position{consumer="ledger",topic="in",partition="2"}', values: 7x30}
      - {series: 'oncepost_consumer_stalled_seconds{consumer="ledger",topic="in",partition="2"}', values: 0x30}
      - {series: 'oncepost_consumer_paused{consumer="ledger",topic="in",partition="2"}', values: 0x30}
    alert_rule_test:
      - alertname: OncepostConsumerStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, consumer: ledger, topic: in, partition: "1"}
            exp_annotations:
              summary: "ledger makes no progress on in/1"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#partition-stalled
          - exp_labels: {severity: critical, consumer: ledger, topic: in, partition: "2"}
            exp_annotations:
              summary: "ledger makes no progress on in/2"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#partition-stalled
  - name: OncepostConsumerStalled stays quiet
    interval: 1m
    input_series:
      # Partition 0 falls behind but moves, with quick retries; 1 is idle until a record comes; 2 has another alert.
      - {series: 'oncepost_consumer_lag{consumer="ledger",topic="in",partition="0"}', values: 5+100x30}
      - {series: 'oncepost_consumer_position{consumer="ledger",topic="in",partition="0"}', values: 0+9x30}
      - {series: 'oncepost_consumer_stalled_seconds{consumer="ledger",topic="in",partition="0"}', values: 1x30}
      - {series: 'oncepost_consumer_paused{consumer="ledger",topic="in",partition="0"}', values: 0x30}
      - {series: 'oncepost_consumer_lag{consumer="ledger",topic="in",partition="1"}', values: 0x18 1x10}
      - {series: 'oncepost_consumer_position{consumer="ledger",topic="in",partition="1"}', values: 7x30}
      - {series: 'oncepost_consumer_stalled_seconds{consumer="ledger",topic="in",partition="1"}', values: 0x30}
      - {series: 'oncepost_consumer_paused{consumer="ledger",topic="in",partition="1"}', values: 0x30}
      - {series: 'oncepost_consumer_lag{consumer="ledger",topic="in",partition="2"}', values: 5x30}
      - {series: 'oncepost_consumer_position{consumer="ledger",topic="in",partition="2"}', values: 7x30}
      - {series: 'oncepost_consumer_stalled_seconds{consumer="ledger",topic="in",partition="2"}', values: 0x30}
      - {series: 'oncepost_consumer_paused{consumer="ledger",topic="in",partition="2"}', values: 1x30}
    alert_rule_test:
      - alertname: OncepostConsumerStalled
        eval_time: 20m
        exp_alerts: []

  - name: OncepostConsumerLagging fires
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_lag{consumer="ledger",topic="in",partition="0"}', values: 60000x30}
      - {series: 'oncepost_consumer_lag{consumer="ledger",topic="in",partition="1"}', values: 60000x30}
    alert_rule_test:
      - alertname: OncepostConsumerLagging
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, consumer: ledger, topic: in}
            exp_annotations:
              summary: "ledger is far behind on in"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#consumer-lag
  - name: OncepostConsumerLagging stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_lag{consumer="ledger",topic="in",partition="0"}', values: 60000x30}
    alert_rule_test:
      - alertname: OncepostConsumerLagging
        eval_time: 20m
        exp_alerts: []

  - name: OncepostWorkersSilent fires
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_lag{consumer="ledger",topic="in",partition="0"}', values: 0x3 stale}
    alert_rule_test:
      - alertname: OncepostWorkersSilent
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No worker reports a partition: all are down, or cannot reach Kafka or PostgreSQL"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#no-worker
  - name: OncepostWorkersSilent stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_lag{consumer="ledger",topic="in",partition="0"}', values: 0x30}
    alert_rule_test:
      - alertname: OncepostWorkersSilent
        eval_time: 20m
        exp_alerts: []

  - name: OncepostMessagesRetrying fires
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_retrying{consumer="ledger",topic="in",partition="0"}', values: 1x30}
    alert_rule_test:
      - alertname: OncepostMessagesRetrying
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: info, consumer: ledger, topic: in}
            exp_annotations:
              summary: "Messages of in failed, and are being retried"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#message-retrying
  - name: OncepostMessagesRetrying stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_retrying{consumer="ledger",topic="in",partition="0"}', values: 0x30}
      - {series: 'oncepost_consumer_quarantine{consumer="ledger",topic="in",partition="0",reason="failed"}', values: 3x30}
    alert_rule_test:
      - alertname: OncepostMessagesRetrying
        eval_time: 20m
        exp_alerts: []

  - name: OncepostMessagesNotHealing fires
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_retrying{consumer="ledger",topic="in",partition="0"}', values: 1x30}
    alert_rule_test:
      - alertname: OncepostMessagesNotHealing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, consumer: ledger, topic: in}
            exp_annotations:
              summary: "Messages of in have been failing for 15 minutes"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#message-retrying
  - name: OncepostMessagesNotHealing stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_retrying{consumer="ledger",topic="in",partition="0"}', values: 1x10 0x20}
    alert_rule_test:
      - alertname: OncepostMessagesNotHealing
        eval_time: 20m
        exp_alerts: []

  - name: OncepostMessagePostponed fires
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_postponed_age_seconds{consumer="ledger",topic="in",partition="0"}', values: 0+60x30}
    alert_rule_test:
      - alertname: OncepostMessagePostponed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, consumer: ledger, topic: in}
            exp_annotations:
              summary: "A message of in has been postponed for over 15 minutes"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#message-postponed
  - name: OncepostMessagePostponed stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_postponed_age_seconds{consumer="ledger",topic="in",partition="0"}', values: 880x30}
    alert_rule_test:
      - alertname: OncepostMessagePostponed
        eval_time: 20m
        exp_alerts: []

  - name: OncepostMessageFailed fires
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_quarantine{consumer="ledger",topic="in",partition="0",reason="failed"}', values: 3x30}
      - {series: 'oncepost_consumer_retrying{consumer="ledger",topic="in",partition="0"}', values: 2x30}
    alert_rule_test:
      - alertname: OncepostMessageFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, consumer: ledger, topic: in}
            exp_annotations:
              summary: "A message of in failed, and has no retry to come"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#message-failed
  - name: OncepostMessageFailed stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_quarantine{consumer="ledger",topic="in",partition="0",reason="failed"}', values: 3x30}
      - {series: 'oncepost_consumer_retrying{consumer="ledger",topic="in",partition="0"}', values: 3x30}
      - {series: 'oncepost_consumer_quarantine{consumer="ledger",topic="in",partition="0",reason="held"}', values: 1x30}
    alert_rule_test:
      - alertname: OncepostMessageFailed
        eval_time: 20m
        exp_alerts: []

  - name: OncepostMessageConflict fires
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_quarantine{consumer="ledger",topic="in",partition="0",reason="conflict"}', values: 1x30}
    alert_rule_test:
      - alertname: OncepostMessageConflict
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, consumer: ledger, topic: in}
            exp_annotations:
              summary: "A message of in reuses an identity with other content"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#message-conflict
  - name: OncepostMessageConflict stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_quarantine{consumer="ledger",topic="in",partition="0",reason="conflict"}', values: 1x10 0x20}
      - {series: 'oncepost_consumer_quarantine{consumer="ledger",topic="in",partition="0",reason="failed"}', values: 1x30}
    alert_rule_test:
      - alertname: OncepostMessageConflict
        eval_time: 20m
        exp_alerts: []

  - name: OncepostRecordUnusable fires
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_quarantine{consumer="ledger",topic="in",partition="0",reason="no_identity"}', values: 1x30}
    alert_rule_test:
      - alertname: OncepostRecordUnusable
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, consumer: ledger, topic: in}
            exp_annotations:
              summary: "A record of in cannot be decoded or identified"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#record-unusable
  - name: OncepostRecordUnusable stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_quarantine{consumer="ledger",topic="in",partition="0",reason="no_identity"}', values: 1x10 0x20}
      - {series: 'oncepost_consumer_quarantine{consumer="ledger",topic="in",partition="0",reason="conflict"}', values: 1x30}
    alert_rule_test:
      - alertname: OncepostRecordUnusable
        eval_time: 20m
        exp_alerts: []

  - name: OncepostRecordsHeld fires
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_quarantine{consumer="ledger",topic="in",partition="0",reason="held"}', values: 3x30}
    alert_rule_test:
      - alertname: OncepostRecordsHeld
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, consumer: ledger, topic: in}
            exp_annotations:
              summary: "Records of in wait behind a quarantined record of their key"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#messages-held
  - name: OncepostRecordsHeld stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_quarantine{consumer="ledger",topic="in",partition="0",reason="held"}', values: 0x30}
      - {series: 'oncepost_consumer_quarantine{consumer="ledger",topic="in",partition="0",reason="undecodable"}', values: 3x30}
    alert_rule_test:
      - alertname: OncepostRecordsHeld
        eval_time: 20m
        exp_alerts: []

  - name: OncepostDatabaseRestored fires
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_restores_total{consumer="ledger"}', values: 0x10 1x20}
    alert_rule_test:
      - alertname: OncepostDatabaseRestored
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, consumer: ledger}
            exp_annotations:
              summary: "The database of ledger went back in time"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#database-restored
  - name: OncepostDatabaseRestored stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_restores_total{consumer="ledger"}', values: 1x30}
    alert_rule_test:
      - alertname: OncepostDatabaseRestored
        eval_time: 20m
        exp_alerts: []

  - name: OncepostLogTruncated fires
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_truncations_total{consumer="ledger"}', values: 0x10 1x20}
    alert_rule_test:
      - alertname: OncepostLogTruncated
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, consumer: ledger}
            exp_annotations:
              summary: "Kafka cut back a log that ledger was reading; it went on by itself"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#log-truncated
  - name: OncepostLogTruncated stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_truncations_total{consumer="ledger"}', values: 1x30}
    alert_rule_test:
      - alertname: OncepostLogTruncated
        eval_time: 20m
        exp_alerts: []

  - name: OncepostCallsAbandoned fires
    interval: 1m
    input_series:
      - {series: 'oncepost_abandoned_running{consumer="ledger",code="handler"}', values: 1x30}
    alert_rule_test:
      - alertname: OncepostCallsAbandoned
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, code: handler}
            exp_annotations:
              summary: "A handler ignores its context, and has not returned"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#calls-abandoned
  - name: OncepostCallsAbandoned stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_abandoned_running{consumer="ledger",code="handler"}', values: 1x10 0x20}
    alert_rule_test:
      - alertname: OncepostCallsAbandoned
        eval_time: 20m
        exp_alerts: []

  - name: OncepostCommitsUnknown fires
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_commits_total{consumer="ledger",topic="in",outcome="unknown"}', values: 0+1x30}
    alert_rule_test:
      - alertname: OncepostCommitsUnknown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, consumer: ledger}
            exp_annotations:
              summary: "ledger keeps losing the replies to its commits"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#unknown-commits
  - name: OncepostCommitsUnknown stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_consumer_commits_total{consumer="ledger",topic="in",outcome="unknown"}', values: 0x10 1x20}
      - {series: 'oncepost_consumer_commits_total{consumer="ledger",topic="in",outcome="committed"}', values: 0+9x30}
    alert_rule_test:
      - alertname: OncepostCommitsUnknown
        eval_time: 20m
        exp_alerts: []

  - name: OncepostRequestsFailing fires
    interval: 1m
    input_series:
      - {series: 'oncepost_inbox_operations_total{consumer="ledger",outcome="unknown"}', values: 0+10x30}
      - {series: 'oncepost_inbox_operations_total{consumer="ledger",outcome="applied"}', values: 0+90x30}
    alert_rule_test:
      - alertname: OncepostRequestsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, consumer: ledger}
            exp_annotations:
              summary: "Over 5% of the requests to ledger roll back or end unknown"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#database-down
  - name: OncepostRequestsFailing stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_inbox_operations_total{consumer="ledger",outcome="unknown"}', values: 0+1x30}
      - {series: 'oncepost_inbox_operations_total{consumer="ledger",outcome="refused"}', values: 0+99x30}
    alert_rule_test:
      - alertname: OncepostRequestsFailing
        eval_time: 20m
        exp_alerts: []

  - name: OncepostNoActiveRelay fires
    interval: 1m
    input_series:
      - {series: 'oncepost_relay_active{instance="a"}', values: 0x30}
      - {series: 'oncepost_relay_active{instance="b"}', values: 0x30}
    alert_rule_test:
      - alertname: OncepostNoActiveRelay
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Relays are running and none is active"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#no-relay
  - name: OncepostNoActiveRelay stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_relay_active{instance="a"}', values: 1x10 0x20}
      - {series: 'oncepost_relay_active{instance="b"}', values: 0x11 1x20}
    alert_rule_test:
      - alertname: OncepostNoActiveRelay
        eval_time: 20m
        exp_alerts: []

  - name: OncepostRelaysSilent fires
    interval: 1m
    input_series:
      - {series: 'oncepost_outbox_pending', values: 0x3 stale}
    alert_rule_test:
      - alertname: OncepostRelaysSilent
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No relay reports on the outbox: all are down, or cannot reach PostgreSQL"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#no-relay
  - name: OncepostRelaysSilent stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_outbox_pending', values: 0x30}
    alert_rule_test:
      - alertname: OncepostRelaysSilent
        eval_time: 20m
        exp_alerts: []

  - name: OncepostOutboxBacklog fires
    interval: 1m
    input_series:
      - {series: 'oncepost_outbox_age_seconds', values: 0+60x30}
    alert_rule_test:
      - alertname: OncepostOutboxBacklog
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Events have waited in the outbox for over a minute"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#outbox-backlog
  - name: OncepostOutboxBacklog stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_outbox_age_seconds', values: 2x30}
    alert_rule_test:
      - alertname: OncepostOutboxBacklog
        eval_time: 20m
        exp_alerts: []

  - name: OncepostTimersLate fires
    interval: 1m
    input_series:
      - {series: 'oncepost_timers_overdue_age_seconds', values: 0+60x30}
    alert_rule_test:
      - alertname: OncepostTimersLate
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "A timer has been due for over a minute, and has not fired"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#timers-late
  - name: OncepostTimersLate stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_timers_overdue_age_seconds', values: 0x18 90 90 0x10}
    alert_rule_test:
      - alertname: OncepostTimersLate
        eval_time: 20m
        exp_alerts: []

  - name: OncepostEventsHeld fires
    interval: 1m
    input_series:
      - {series: 'oncepost_outbox_held', values: 2x30}
    alert_rule_test:
      - alertname: OncepostEventsHeld
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Kafka refuses an event, and those behind it are held"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#events-held
  - name: OncepostEventsHeld stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_outbox_held', values: 0x17 2 2 2}
    alert_rule_test:
      - alertname: OncepostEventsHeld
        eval_time: 20m
        exp_alerts: []

  - name: OncepostEventsLost fires
    interval: 1m
    input_series:
      - {series: 'oncepost_outbox_lost{topic="out"}', values: 2x30}
    alert_rule_test:
      - alertname: OncepostEventsLost
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, topic: out}
            exp_annotations:
              summary: "Kafka may have lost delivered events of out"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#events-lost
  - name: OncepostEventsLost stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_outbox_lost', values: 0x30}
    alert_rule_test:
      - alertname: OncepostEventsLost
        eval_time: 20m
        exp_alerts: []

  - name: OncepostOutputPartitionHealing fires
    interval: 1m
    input_series:
      - {series: 'oncepost_outbox_healing_age_seconds{topic="out",partition="3"}', values: 0+60x30}
    alert_rule_test:
      - alertname: OncepostOutputPartitionHealing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, topic: out, partition: "3"}
            exp_annotations:
              summary: "Events for out/3 are held, and go out when the partition recovers"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#partition-sick
  - name: OncepostOutputPartitionHealing stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_outbox_healing_age_seconds{topic="out",partition="3"}', values: 50x30}
    alert_rule_test:
      - alertname: OncepostOutputPartitionHealing
        eval_time: 20m
        exp_alerts: []

  - name: OncepostOutputPartitionNotHealing fires
    interval: 1m
    input_series:
      - {series: 'oncepost_outbox_healing_age_seconds{topic="out",partition="3"}', values: 0+60x30}
    alert_rule_test:
      - alertname: OncepostOutputPartitionNotHealing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, topic: out, partition: "3"}
            exp_annotations:
              summary: "Events for out/3 have been held for 15 minutes"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#partition-sick
  - name: OncepostOutputPartitionNotHealing stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_outbox_healing_age_seconds{topic="out",partition="3"}', values: 890x30}
    alert_rule_test:
      - alertname: OncepostOutputPartitionNotHealing
        eval_time: 20m
        exp_alerts: []

  - name: OncepostEffectsUnknown fires
    interval: 1m
    input_series:
      - {series: 'oncepost_effect_open{state="unknown"}', values: 1x30}
    alert_rule_test:
      - alertname: OncepostEffectsUnknown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Nobody knows whether an outside call took effect"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#effect-unknown
  - name: OncepostEffectsUnknown stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_effect_open{state="unknown"}', values: 0x30}
      - {series: 'oncepost_effect_open{state="pending"}', values: 7x30}
    alert_rule_test:
      - alertname: OncepostEffectsUnknown
        eval_time: 20m
        exp_alerts: []

  - name: OncepostEffectsStuck fires
    interval: 1m
    input_series:
      - {series: 'oncepost_effect_oldest_age_seconds{state="pending"}', values: 900+60x30}
    alert_rule_test:
      - alertname: OncepostEffectsStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, state: pending}
            exp_annotations:
              summary: "An effect has been unfinished for over 15 minutes, and is pending"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#effects-late
  - name: OncepostEffectsStuck stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_effect_oldest_age_seconds{state="pending"}', values: 30x30}
      - {series: 'oncepost_effect_oldest_age_seconds{state="unknown"}', values: 9000x30}
    alert_rule_test:
      - alertname: OncepostEffectsStuck
        eval_time: 20m
        exp_alerts: []

  - name: OncepostEffectsPaused fires
    interval: 1m
    input_series:
      - {series: 'oncepost_effect_paused', values: 1x30}
    alert_rule_test:
      - alertname: OncepostEffectsPaused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Effects are paused, so no outside call is made"
              runbook_url: https://github.com/oncepost/oncepost/blob/main/docs/runbook.md#effects-paused
  - name: OncepostEffectsPaused stays quiet
    interval: 1m
    input_series:
      - {series: 'oncepost_effect_paused', values: 1x10 0x20}
    alert_rule_test:
      - alertname: OncepostEffectsPaused
        eval_time: 20m
        exp_alerts: []
