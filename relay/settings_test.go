package relay_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/relay"
)

// publishWith has a relay of its own publish one event.
func (f *fixture) publishWith(config relay.Config, topic, id string) {
	f.t.Helper()
	stop := f.start(config)
	f.enqueue(event(topic, "k", id))
	f.settle(0)
	stop()
}

func TestRelayWithNoRetentionKeepsTheStoredOne(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Topic(t, 1)
	keptAfterPruning := func() int {
		_, err := f.queue.PruneDeliveries(t.Context(), nil)
		require.NoError(t, err)
		return f.delivered()
	}
	f.publishWith(relay.Config{DeliveryRetention: 365 * 24 * time.Hour}, topic, "1")
	f.exec(`update oncepost.outbox_delivery set delivered_at = now() - interval '100 days'`)
	f.publishWith(relay.Config{}, topic, "2")
	require.Equal(t, 2, keptAfterPruning())

	f.publishWith(relay.Config{DeliveryRetention: 24 * time.Hour}, topic, "3")
	require.Equal(t, 2, keptAfterPruning(), "a stated retention replaces the stored one")
}

func TestRelayWithNoModeKeepsTheOutboxTransactional(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Topic(t, 1)
	for _, config := range []relay.Config{{}, {Transactional: true}, {}, {NonTransactional: true}, {}} {
		f.transactional = config.Transactional
		f.publishWith(config, topic, "")
	}
	var transactional []bool
	for _, record := range published(t, topic) {
		transactional = append(transactional, record.Attrs.IsTransactional())
	}
	require.Equal(t, []bool{false, true, true, false, false}, transactional)
}
