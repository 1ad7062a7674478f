package relay_test

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/oncepost/oncepost/internal/harness/pgbouncer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	"github.com/oncepost/oncepost/outbox"
	"github.com/oncepost/oncepost/relay"
)

const waitingInServer = `select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'`

func (f *fixture) readerOn(pool *pgxpool.Pool) *outboxstore.Reader {
	lease := outboxstore.New(pool, f.schema).NewLease(time.Hour)
	testenv.Eventually(f.t, "the lease", func() bool {
		f.exec(`select oncepost.check_location()`)
		acquired, _ := lease.Acquire(f.t.Context(), "test", outboxstore.Settings{})
		return acquired
	})
	reader := lease.NewReader()
	f.t.Cleanup(reader.Close)
	return reader
}

// The wait is longer than an exchange may take, so the reader can wait again only if the commit ended it.
func TestACommitEndsAnIdleReadersWait(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	pool := testenv.Pool(t, f.url+"&pool_max_conns=1&default_transaction_isolation=serializable")
	reader, late := f.readerOn(pool), f.open(event("out", "a", "late"))
	f.enqueue(event("out", "b", "being sent"))
	sending, _, err := reader.Read(t.Context(), outboxstore.Wait{})
	require.NoError(t, err)
	require.Len(t, sending, 1)

	require.True(t, reader.CanWait(t.Context()))
	var woken []*outboxstore.Event
	ended := make(chan error)
	go func() {
		var err error
		woken, _, err = reader.Read(t.Context(), outboxstore.Wait{Longest: time.Hour})
		ended <- err
	}()
	testenv.Eventually(t, "the wait to begin", func() bool { return f.count(waitingInServer) == 1 })
	require.NoError(t, pool.Ping(t.Context()), "the wait must leave the pool free")
	require.NoError(t, late.Commit(t.Context()))
	require.NoError(t, <-ended)
	require.Len(t, woken, 1)
	require.Equal(t, "late", woken[0].ID)
	require.True(t, reader.CanWait(t.Context()))
}

func TestAReaderDoesNotWaitThroughAPooler(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	require.False(t, f.readerOn(testenv.Pool(t, pgbouncer.Start(t, f.url))).CanWait(t.Context()))
}

func TestRelayGoesOnWhenItsWaitIsCutOff(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	topic := testenv.Topic(t, 1)
	f.start(relay.Config{})
	testenv.Eventually(t, "the relay to wait", func() bool {
		return f.count(`select count(pg_terminate_backend(pid)) from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'`) == 1
	})
	f.enqueue(outbox.Event{Type: "Tested", Topic: topic, Value: []byte("after")})
	require.Equal(t, "after", string(testenv.Consume(t, topic, 1)[0].Value))
}
