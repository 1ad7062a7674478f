package testenv_test

import (
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/harness/testenv"
)

func TestEachDatabaseIsFreshDurableAndDropped(t *testing.T) {
	observer := testenv.Pool(t, testenv.DatabaseURL(t))
	var name string
	t.Run("owner", func(t *testing.T) {
		pool := testenv.Pool(t, testenv.DatabaseURL(t))
		for _, each := range []*pgxpool.Pool{observer, pool} {
			_, err := each.Exec(t.Context(), "CREATE TABLE mine ()")
			require.NoError(t, err)
		}
		var fsync, encoding string
		require.NoError(t, pool.QueryRow(t.Context(),
			"SELECT current_database(), current_setting('fsync'), current_setting('server_encoding')").Scan(&name, &fsync, &encoding))
		require.Equal(t, "on", fsync)
		require.Equal(t, "UTF8", encoding)
	})
	var remains bool
	require.NoError(t, observer.QueryRow(t.Context(), "SELECT EXISTS (SELECT FROM pg_database WHERE datname = $1)", name).Scan(&remains))
	require.False(t, remains)
}

func TestReadersSeeOnlyCommittedRecords(t *testing.T) {
	topic := testenv.Topic(t, 3, "retention.ms=3600000")
	require.Empty(t, testenv.ConsumeAll(t, topic))
	record := func(value string) *kgo.Record {
		return &kgo.Record{Topic: topic, Key: []byte("k"), Value: []byte(value)}
	}
	twice := record("plain")
	testenv.Produce(t, twice)
	testenv.Produce(t, twice)
	producer := testenv.Client(t, kgo.TransactionalID(testenv.Name(t, "producer")))
	transact := func(value string, end kgo.TransactionEndTry) {
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(t.Context(), record(value)).FirstErr())
		require.NoError(t, producer.EndTransaction(t.Context(), end))
	}
	transact("aborted", kgo.TryAbort)
	transact("committed", kgo.TryCommit)
	transact("aborted last", kgo.TryAbort)

	want := []string{"plain", "plain", "committed"}
	require.Equal(t, want, values(testenv.Consume(t, topic, 3)))
	require.Equal(t, want, values(testenv.ConsumeAll(t, topic)))
}

func values(records []*kgo.Record) []string {
	var texts []string
	for _, record := range records {
		texts = append(texts, string(record.Value))
	}
	return texts
}
