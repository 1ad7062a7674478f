package admin_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/admin"
)

func total(s admin.Series) (sum int64) {
	for _, count := range s.Counts {
		sum += count
	}
	return sum
}

func TestThroughputCountsWhatPassedInTheLastMinutes(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.exec(`insert into oncepost.inbox_batch (id, received_at, consumer, topic, refused, results) values
		(1, now() - interval '1 min', 'shop', 'orders', '{f,t,f}', '{}'), (2, now() - interval '2 min', 'mail', 'orders', '{f}', '{}'),
		(3, now() - interval '1 min', 'shop', null, '{f}', '{}'), (4, now() - interval '1 hour', 'shop', 'orders', '{f}', '{}')`)
	// These sizes are stored with a short header, with a long one, and out of line.
	f.exec(`insert into oncepost.outbox_delivery (delivered_at, event_ids, topics, partitions, offsets, inbox_batches, inbox_slots)
		select now() - interval '1 min', '{}', '{}', '{}', array_fill(7::bigint, array[n]), '{}', '{}' from unnest('{1,40,5000}'::integer[]) n`)
	f.exec(`insert into oncepost.effect_retention values ('mail', '1 hour')`)
	f.exec(`insert into oncepost.effect (key, kind, state, declined, created_at, finished_at, keep_until)
		select key, kind, state, false, now() - interval '1 day', now() - ago::interval, now() - ago::interval + kept::interval
		from (values ('a', 'pay', 'succeeded', '1 min', '30 days'), ('b', 'mail', 'declined', '1 min', '1 hour'),
			('old', 'pay', 'succeeded', '29 days 23 hours 1 min', '30 days')) e (key, kind, state, ago, kept)`)

	got, err := f.Throughput(t.Context())
	require.NoError(t, err)
	require.Equal(t, []int64{4, 1, 5041, 2}, []int64{total(got.Messages), total(got.Requests), total(got.Events), total(got.Effects)})
	require.Len(t, got.Messages.Counts, admin.ThroughputSteps)
}

func TestThroughputOfABusyInstallationIsShorterAndStillTrue(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.exec(`insert into oncepost.inbox_batch (id, received_at, consumer, refused, results)
		select n, now() + interval '2 min' - n * interval '4 ms', 'shop', '{f}', '{}' from generate_series(1, 90000) n`)

	got, err := f.Throughput(t.Context())
	require.NoError(t, err)
	require.Less(t, len(got.Requests.Counts), admin.ThroughputSteps)
	for _, count := range got.Requests.Counts {
		require.EqualValues(t, 1250, count)
	}
}
