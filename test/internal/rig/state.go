package rig

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/history"
)

// Account is a row of ledger.account.
type Account = history.Account

// Accounts returns the default tenant's accounts by ID.
func (l *Ledger) Accounts() map[string]Account {
	l.t.Helper()
	accounts := map[string]Account{}
	var id string
	var account Account
	rows, _ := l.Pool.Query(l.t.Context(), `select account_id, balance, version from ledger.account where tenant = 'default'`)
	_, err := pgx.ForEachRow(rows, []any{&id, &account.Balance, &account.Version}, func() error {
		accounts[id] = account
		return nil
	})
	require.NoError(l.t, err)
	return accounts
}

// Count returns the number of rows in a table, which may be followed by a WHERE clause.
func (l *Ledger) Count(from string) int {
	l.t.Helper()
	return testenv.Value[int](l.t, l.Pool, "select count(*) from "+from)
}

// Pending is the number of events in the outbox.
func (l *Ledger) Pending() int {
	l.t.Helper()
	return l.Count("oncepost.outbox")
}

// Receipts returns the message ID of each receipt.
func (l *Ledger) Receipts() []string {
	l.t.Helper()
	return testenv.Column[string](l.t, l.Pool, `select message_id from oncepost.consumer_inbox`)
}

// Quarantined is a row of the quarantine.
type Quarantined = history.Quarantined

// Quarantine returns the quarantined and held records, oldest first.
func (l *Ledger) Quarantine() []Quarantined {
	l.t.Helper()
	rows, _ := l.Pool.Query(l.t.Context(), `select id, partition, "offset", key, value, reason, cause from oncepost.quarantine order by id`)
	quarantined, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Quarantined])
	require.NoError(l.t, err)
	return quarantined
}

// Event is a ledger event as it was read from Kafka.
type Event struct {
	ID        string      `json:"-"`
	Type      string      `json:"-"`
	Record    *kgo.Record `json:"-"`
	MessageID string      `json:"message_id"`
	Tenant    string      `json:"tenant"`
	AccountID string      `json:"account_id"`
	Delta     int64       `json:"delta"`
	Balance   int64       `json:"balance"`
	Version   int64       `json:"version"`
	Reason    string      `json:"reason"`
}

// ParseEvent reads a record of the events topic.
func ParseEvent(record *kgo.Record) (Event, error) {
	event := Event{Record: record}
	for _, header := range record.Headers {
		switch header.Key {
		case "ce_id":
			event.ID = string(header.Value)
		case "ce_type":
			event.Type = string(header.Value)
		}
	}
	err := json.Unmarshal(record.Value, &event)
	return event, err
}

// Events returns what a read_committed reader finds in the events topic now,
// repeats included, each partition's in order.
func (l *Ledger) Events() []Event {
	l.t.Helper()
	records := l.Cluster.ConsumeAll(l.t, l.EventsTopic)
	events := make([]Event, len(records))
	for i, record := range records {
		var err error
		events[i], err = ParseEvent(record)
		require.NoError(l.t, err)
	}
	return events
}

// Committed sums the group's committed offsets over the partitions.
func (l *Ledger) Committed() (sum int64) {
	l.t.Helper()
	var offsets kadm.OffsetResponses
	var err error
	// A broker that has just started has yet to load its groups, and a connection from before that ends in EOF.
	// The client may also ask a frozen broker first.
	testenv.Eventually(l.t, "the group's coordinator", func() bool {
		offsets, err = l.Admin().FetchOffsets(l.t.Context(), l.Group)
		return !kerr.IsRetriable(err) && !errors.Is(err, io.EOF) && !errors.Is(err, os.ErrDeadlineExceeded)
	})
	if errors.Is(err, kerr.GroupIDNotFound) {
		return 0
	}
	require.NoError(l.t, errors.Join(err, offsets.Error()))
	for _, offset := range offsets[l.CommandTopic] {
		sum += max(offset.At, 0)
	}
	return sum
}

// Position sums the positions stored in the database over the partitions.
func (l *Ledger) Position() int64 {
	l.t.Helper()
	return testenv.Value[int64](l.t, l.Pool, `select coalesce(sum(next_offset), 0) from oncepost.consumer_position`)
}

// End sums a topic's end offsets over the partitions.
func (l *Ledger) End(topic string) (sum int64) {
	l.t.Helper()
	ends, err := l.Admin().ListEndOffsets(l.t.Context(), topic)
	require.NoError(l.t, errors.Join(err, ends.Error()))
	for _, end := range ends[topic] {
		sum += end.Offset
	}
	return sum
}

// AwaitConsumed waits until the group has committed every command sent so far.
func (l *Ledger) AwaitConsumed() {
	l.t.Helper()
	end := l.End(l.CommandTopic)
	testenv.Eventually(l.t, "the group to commit every command", func() bool { return l.Committed() >= end })
}

// AwaitDrained is [Ledger.AwaitConsumed], and then waits for an empty outbox.
func (l *Ledger) AwaitDrained() {
	l.t.Helper()
	l.AwaitConsumed()
	testenv.Eventually(l.t, "an empty outbox", func() bool { return l.Pending() == 0 })
}

// AwaitMembers waits until the group is stable with so many members, each of which has a partition.
func (l *Ledger) AwaitMembers(count int) {
	l.t.Helper()
	testenv.Eventually(l.t, fmt.Sprintf("%d members that share the partitions", count), func() bool {
		group := l.DescribeGroup()
		return group.State == "Stable" && len(group.Members) == count &&
			!slices.ContainsFunc(group.Members, func(member kadm.DescribedGroupMember) bool {
				assigned, _ := member.Assigned.AsConsumer()
				return assigned == nil || len(assigned.Topics) == 0
			})
	})
}

// DescribeGroup returns the broker's view of the workers' group, which is empty before any has joined.
func (l *Ledger) DescribeGroup() kadm.DescribedGroup {
	l.t.Helper()
	groups, err := l.Admin().DescribeGroups(l.t.Context(), l.Group)
	require.NoError(l.t, err)
	return groups[l.Group]
}
