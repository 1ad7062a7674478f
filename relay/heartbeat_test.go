package relay_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/relay"
)

// Loading a dump's rows into the same tables changes none of the database's marks.
func TestRowsAndSequencesThatGoBackUnderARunningRelayStrandNothing(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t), testenv.Topic(t, 1)
	f.start(relay.Config{})
	f.fill(topic, 2000, 10) // enough to raise the read floor
	f.settle(0)
	testenv.Eventually(t, "a heartbeat reaches Kafka", func() bool { return f.count(`select count(*) from oncepost.heartbeat where in_kafka`) == 1 })

	f.exec(`update oncepost.heartbeat set beat = 0; alter table oncepost.outbox alter seq restart`)
	f.enqueue(event(topic, "k", "after"))
	f.settle(0)
	require.Contains(t, ids(published(t, topic)), "after")
	require.Equal(t, 1, f.count(`select count(*) from oncepost.installation where restore_detected_at is not null and copy_cause is null`))
}
