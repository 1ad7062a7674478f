package consumer_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/consumer"
)

// The receipts expire after the background pruner has made its pass, and a minute before its next.
func TestWorkersPruneAsManyReceiptsAsTheyWrite(t *testing.T) {
	f := newFixture(t, 1)
	f.config.Handler = consumer.Handle(f.decode, queueNote)
	store := func(first, last int) {
		_, err := f.pool.Exec(t.Context(), `
			with batches as (
				insert into oncepost.inbox_batch (id, received_at, consumer, refused, results)
				select -b, now() - interval '1 year' + b * interval '1 s', 'test', array_fill(false, '{1000}'), '{}' from generate_series($1::int, $2) b
				returning id)
			insert into oncepost.consumer_inbox (batch, slot, consumer, tenant, message_id, payload_hash)
			select id, s, 'test', 'default', id || '/' || s, '' from batches, generate_series(1, 1000) s`, first, last)
		require.NoError(t, err)
	}
	f.send(record("first", "k", "v"))
	f.start()
	f.settle()

	store(1, 20)
	_, records := overKeys(16_000, 100)
	f.send(records...)
	f.settle()
	f.send(record("last", "k", "v"))
	f.settle()
	const pruneStep = 5000
	require.LessOrEqual(t, one[int](f, `select count(*) from oncepost.consumer_inbox where batch < 0`), 20_000-16_000+pruneStep)
	require.Equal(t, 16_002, one[int](f, `select count(*) from oncepost.consumer_inbox where batch > 0`))
}
