package rig

import (
	"context"
	"errors"
	"hash/fnv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/test/internal/history"
)

// Verify waits until the ledger has drained, and requires that the commands
// given to Send, and nothing else, have each taken effect once and in order.
func (l *Ledger) Verify() history.Report {
	l.t.Helper()
	l.AwaitDrained()
	report := history.Check(l.History())
	require.Empty(l.t, report.Violations, "%s", report)
	return report
}

// History returns what Open and Send were given, and what has come of it so far.
func (l *Ledger) History() history.History {
	l.t.Helper()
	rows, _ := l.Pool.Query(l.t.Context(), `select message_id, refused from oncepost.receipt`)
	receipts, err := pgx.CollectRows(rows, pgx.RowToStructByPos[history.Receipt])
	require.NoError(l.t, err)
	return history.History{
		Opened: l.opened, Sent: l.sent,
		Accounts: l.Accounts(), Receipts: receipts, Quarantine: l.Quarantine(), Events: l.eventSummaries(), Losses: l.losses(),
	}
}

// eventSummaries keeps no record, since there may be millions.
func (l *Ledger) eventSummaries() (events []history.Event) {
	l.t.Helper()
	l.ReadToTheEnd(l.EventsTopic, func(record *kgo.Record) {
		event, err := ParseEvent(record)
		require.NoError(l.t, err)
		summary := event.summary()
		summary.Mending = l.isMending(record.Partition, record.Offset)
		events = append(events, summary)
	})
	return events
}

// ReadToTheEnd visits a topic's committed records up to its very end, so it waits for an open Kafka transaction.
func (l *Ledger) ReadToTheEnd(topic string, visit func(*kgo.Record)) {
	l.t.Helper()
	ctx, cancel := context.WithTimeout(l.t.Context(), 5*time.Minute)
	defer cancel()
	unread := map[int32]int64{}
	ends, err := l.Admin().ListEndOffsets(ctx, topic)
	require.NoError(l.t, errors.Join(err, ends.Error()))
	for partition, end := range ends[topic] {
		if end.Offset > 0 {
			unread[partition] = end.Offset
		}
	}
	reader := l.Cluster.Client(l.t, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(200*time.Millisecond))
	for len(unread) > 0 {
		fetches := reader.PollFetches(ctx)
		require.NoError(l.t, fetches.Err(), "read the events up to offsets %v", unread)
		for record := range fetches.RecordsAll() {
			if record.Offset+1 >= unread[record.Partition] {
				delete(unread, record.Partition)
			}
			if !record.Attrs.IsControl() {
				visit(record)
			}
		}
	}
	reader.PurgeTopicsFromConsuming(topic)
}

func (e Event) summary() history.Event {
	digest := fnv.New64a()
	digest.Write(e.Record.Value)
	for _, header := range e.Record.Headers {
		digest.Write([]byte(header.Key))
		digest.Write(header.Value)
	}
	return history.Event{
		ID: e.ID, Type: e.Type, Key: string(e.Record.Key), Partition: e.Record.Partition, MessageID: e.MessageID, AccountID: e.AccountID,
		Delta: e.Delta, Balance: e.Balance, Version: e.Version, Reason: e.Reason, Digest: digest.Sum64(),
	}
}
