package rig

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/test/internal/history"
)

// mending is the offsets of a partition of the events topic from a loss to the end of its republish.
type mending struct {
	partition int32
	from, to  int64
}

// RecreateEventsTopic deletes the topic under the running relays, and makes it anew.
// [Ledger.History] keeps what it held a moment before.
func (l *Ledger) RecreateEventsTopic(partitions int32) {
	l.t.Helper()
	l.deletedTopics, l.mendings = append(l.deletedTopics, l.eventSummaries()), nil
	// A client of its own, since one that has met a topic goes on with that topic's ID.
	admin := kadm.NewClient(l.Cluster.Client(l.t))
	_, err := admin.DeleteTopic(l.t.Context(), l.EventsTopic)
	require.NoError(l.t, err)
	for _, broker := range l.Cluster {
		one := testenv.Cluster{broker}.Client(l.t)
		testenv.Eventually(l.t, "the topic to go", func() bool {
			topics, err := kadm.NewClient(one).ListTopics(l.t.Context())
			return err == nil && !topics.Has(l.EventsTopic)
		})
	}
	l.Cluster.CreateTopic(l.t, l.EventsTopic, partitions)
}

// NoteMended tells [Ledger.History] that partitions of the events topic lost their
// records from an offset on, and that their republish has just ended.
func (l *Ledger) NoteMended(from int64, partitions ...int32) {
	l.t.Helper()
	testenv.Eventually(l.t, "the ends of the events topic", func() bool {
		ctx, cancel := context.WithTimeout(l.t.Context(), 5*time.Second)
		defer cancel()
		ends, err := l.Admin().ListEndOffsets(ctx, l.EventsTopic)
		if errors.Join(err, ends.Error()) != nil {
			return false
		}
		for _, partition := range partitions {
			l.mendings = append(l.mendings, mending{partition, from, ends[l.EventsTopic][partition].Offset})
		}
		return true
	})
}

func (l *Ledger) isMending(partition int32, offset int64) bool {
	return slices.ContainsFunc(l.mendings, func(m mending) bool { return m.partition == partition && m.from <= offset && offset < m.to })
}

func (l *Ledger) losses() *history.Losses {
	if len(l.mendings) == 0 {
		return nil
	}
	return &history.Losses{DeletedTopics: l.deletedTopics, Order: testenv.Column[string](l.t, l.Pool, `
		select event_id from oncepost.outbox_delivery, unnest(event_ids, topics) with ordinality e(event_id, topic, n)
		where topic = $1 order by delivered_at, id, n`, l.EventsTopic)}
}

// AwaitSettledEnd waits until no transaction is open on a partition of the events topic, and returns its end.
func (l *Ledger) AwaitSettledEnd(partition int32) (offset int64) {
	l.t.Helper()
	testenv.Eventually(l.t, "the end of all transactions", func() bool {
		ctx, cancel := context.WithTimeout(l.t.Context(), 5*time.Second)
		defer cancel()
		stables, _ := l.Admin().ListCommittedOffsets(ctx, l.EventsTopic)
		ends, _ := l.Admin().ListEndOffsets(ctx, l.EventsTopic)
		stable, listed := stables.Lookup(l.EventsTopic, partition)
		end, _ := ends.Lookup(l.EventsTopic, partition)
		offset = end.Offset
		return listed && stable.Err == nil && end.Err == nil && stable.Offset == end.Offset
	})
	return offset
}
