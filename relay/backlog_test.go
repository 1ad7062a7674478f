package relay_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/relay"
)

// After a whole batch of small events, the next read loads no large one.
func TestALargeEventInABacklogOfSmallOnesArrivesWholeAndInItsPlace(t *testing.T) {
	inBothModes(t, func(t *testing.T, f *fixture) {
		topic := testenv.Topic(t, 1)
		large := withRandomValue(event(topic, "k", "2"), 5000)
		large.Headers = []outbox.Header{{Name: "note", Value: []byte("kept")}}
		f.fill(topic, 8000, 10)
		f.enqueue(event(topic, "k", "1"), large, event(topic, "k", "3"))
		f.start(relay.Config{})
		f.settle(0)

		records := published(t, topic)
		require.Len(t, records, 8003)
		requireFilledInOrder(t, records[:8000])
		require.Equal(t, numbers(1, 3), idsByKey(records)["k"])
		require.Equal(t, large.Value, records[8001].Value)
		require.Equal(t, "kept", header(records[8001], "note"))
	})
}
