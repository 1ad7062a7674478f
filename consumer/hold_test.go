package consumer_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

func withoutID(key string) *kgo.Record { return &kgo.Record{Key: []byte(key), Value: []byte("v")} }

func TestAnUnusableRecordHoldsItsKeyUntilItIsRetriedOrDiscarded(t *testing.T) {
	t.Parallel()
	for _, batchSize := range []int{1, 100} {
		t.Run(fmt.Sprint("batches of ", batchSize), func(t *testing.T) {
			f := newFixture(t, 1)
			f.config.BatchSize = batchSize
			f.send(record("created", "o-1", "v"), record("placed", "o-1", "garbage"), record("cancelled", "o-1", "v"),
				withoutID("o-2"), record("paid", "o-2", "v"), record("other", "o-3", "v"))
			stop := f.start()
			f.settle()
			stop()
			f.start()
			f.send(record("refunded", "o-1", "v"))
			f.settle()
			waiting := []string{"placed:undecodable", "cancelled:held", ":no_identity", "paid:held", "refunded:held"}
			require.Equal(t, []string{"created", "other"}, f.done())
			require.Equal(t, waiting, f.quarantine())

			for _, which := range []string{`reason = 'held'`, `true`} {
				f.operate(f.store.Retry, which)
				f.settle()
				require.Equal(t, []string{"created", "other"}, f.done(), "after a retry where %s", which)
				require.Equal(t, waiting, f.quarantine())
				require.Equal(t, len(waiting), one[int](f, `select held from oncepost.consumer_position`))
			}

			f.operate(f.store.Discard, `reason = 'no_identity'`)
			f.settle()
			require.Equal(t, []string{"created", "other", "paid"}, f.done())

			f.mended.Store(true)
			f.operate(f.store.Retry, `message_id = 'placed'`)
			f.settle()
			require.Equal(t, []string{"created", "other", "paid", "placed", "cancelled", "refunded"}, f.done())
			require.Zero(t, one[int](f, `select held from oncepost.consumer_position`))
		})
	}
}

func TestAReleasedLineStopsAtAnUnusableRecord(t *testing.T) {
	f := newFixture(t, 1)
	f.send(record("1", "k", "poison"), record("2", "k", "v"), record("3", "k", "garbage"), record("4", "k", "v"))
	f.start()
	f.settle()
	f.operate(f.store.Discard, `message_id = '1'`)
	f.settle()
	require.Equal(t, []string{"2"}, f.done())
	require.Equal(t, []string{"3:undecodable", "4:held"}, f.quarantine())
}

func TestHoldFailedOnlyLetsAKeyPassUnusableRecords(t *testing.T) {
	f := newFixture(t, 1)
	f.config.HoldFailedOnly = true
	f.send(record("1", "k", "garbage"), withoutID("k"), record("2", "k", "v"), record("3", "k", "poison"), record("4", "k", "v"))
	f.start()
	f.settle()
	require.Equal(t, []string{"2"}, f.done())
	require.Equal(t, []string{"1:undecodable", ":no_identity", "3:failed", "4:held"}, f.quarantine())
}

// HoldFailedOnly stores the rows that releases before it did.
func TestARecordThatHeldNothingIsReplayedInItsKeysOrder(t *testing.T) {
	f := newFixture(t, 1)
	f.config.HoldFailedOnly = true
	f.send(record("a1", "a", "garbage"), record("b1", "b", "poison"), record("b2", "b", "garbage"))
	stop := f.start()
	f.settle()
	stop()

	f.config.HoldFailedOnly = false
	f.mended.Store(true)
	f.start()
	f.operate(f.store.Retry, `reason = 'undecodable'`)
	f.settle()
	require.Equal(t, []string{"a1"}, f.done())
	f.operate(f.store.Retry, `reason = 'failed'`)
	f.settle()
	require.Equal(t, []string{"a1", "b1", "b2"}, f.done())
	require.Empty(t, f.quarantine())
}
