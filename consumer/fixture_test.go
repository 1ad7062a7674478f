package consumer_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/internal/pg"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/migrations"
	"github.com/oncepost/oncepost/outbox"
)

type message = consumer.Message[string]

// fixture is a consumer whose business is to note each message in the table "done".
type fixture struct {
	t      *testing.T
	pool   *pgxpool.Pool
	topic  string
	config consumer.Config
	events *outbox.Outbox
	store  *positionstore.Store
	// mended makes the values "poison" and "garbage" work.
	mended atomic.Bool
}

func newFixture(t *testing.T, partitions int32) *fixture {
	t.Parallel()
	return fixtureOn(t, partitions)
}

func fixtureOn(t *testing.T, partitions int32) *fixture {
	f := &fixture{t: t, pool: testenv.Pool(t, testenv.DatabaseURL(t)), topic: testenv.Topic(t, partitions)}
	require.NoError(t, migrations.Apply(t.Context(), f.pool, ""))
	f.exec(`create table done (seq bigserial, id text, key bytea, value bytea, xid xid8 default pg_current_xact_id())`)
	schema, err := pg.ParseSchema("")
	require.NoError(t, err)
	f.store = positionstore.NewStore(schema)
	f.events, err = outbox.New(outbox.Config{})
	require.NoError(t, err)
	f.config = consumer.Config{
		Brokers: testenv.Brokers(t), Group: testenv.Name(t, "group"), Topics: []string{f.topic}, Name: "test",
		Identity: consumer.Header("id"), Handler: consumer.Handle(f.decode, f.note),
		MaxAttempts: 2, RetryDelay: time.Millisecond, Logger: testenv.Logger(t),
	}
	return f
}

func (f *fixture) decode(r *kgo.Record) (string, error) {
	if string(r.Value) == "garbage" && !f.mended.Load() {
		return "", errors.New("that is garbage")
	}
	return string(r.Value), nil
}

// note writes before it fails, so that a missing rollback would show.
func (f *fixture) note(ctx context.Context, tx pgx.Tx, m *message) error {
	_, err := tx.Exec(ctx, `insert into done (id, key, value) values ($1, $2, $3)`, m.ID, m.Record.Key, m.Record.Value)
	if err == nil && m.Value == "poison" && !f.mended.Load() {
		return errors.New("that is poison")
	}
	return err
}

func (f *fixture) noteAll(ctx context.Context, tx pgx.Tx, messages []*message) error {
	for _, m := range messages {
		if err := f.note(ctx, tx, m); err != nil {
			return err
		}
	}
	return nil
}

// before runs code ahead of noting each message.
func (f *fixture) before(code func(context.Context, pgx.Tx, *message) error) {
	f.config.Handler = consumer.Handle(f.decode, func(ctx context.Context, tx pgx.Tx, m *message) error {
		if err := code(ctx, tx, m); err != nil {
			return err
		}
		return f.note(ctx, tx, m)
	})
}

func (f *fixture) start() (stop func()) {
	c, err := consumer.New(f.pool, f.config)
	require.NoError(f.t, err)
	return testenv.Background(f.t, c.Run)
}

func record(id, key, value string) *kgo.Record {
	return &kgo.Record{Key: []byte(key), Value: []byte(value), Headers: []kgo.RecordHeader{{Key: "id", Value: []byte(id)}}}
}

func (f *fixture) send(records ...*kgo.Record) {
	for _, r := range records {
		r.Topic = f.topic
	}
	testenv.Produce(f.t, records...)
}

// sendTo puts the records on one partition, whatever their keys.
func (f *fixture) sendTo(partition int32, records ...*kgo.Record) {
	for _, r := range records {
		r.Topic, r.Partition = f.topic, partition
	}
	client := testenv.Client(f.t, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(f.t, client.ProduceSync(f.t.Context(), records...).FirstErr())
}

func (f *fixture) admin() *kadm.Client { return kadm.NewClient(testenv.Client(f.t)) }

// settle waits until all that was sent has an outcome, and no replay is due.
func (f *fixture) settle() {
	ends, err := f.admin().ListEndOffsets(f.t.Context(), f.topic)
	require.NoError(f.t, err)
	var total int
	ends.Each(func(end kadm.ListedOffset) { total += int(end.Offset) })
	testenv.Eventually(f.t, "every record has an outcome", func() bool {
		return one[bool](f, `select coalesce(sum(next_offset) = $1 and not bool_or(replay_due), false) from oncepost.consumer_position`, total)
	})
}

func (f *fixture) awaitPause(reason positionstore.Pause) {
	testenv.Eventually(f.t, "the pause "+string(reason), func() bool {
		return one[bool](f, `select exists (select from oncepost.consumer_position where pause_reason = $1 and not replay_due)`, reason)
	})
}

func (f *fixture) done() []string { return column[string](f, `select id from done order by seq`) }

// quarantine lists its rows as "message:reason".
func (f *fixture) quarantine() []string {
	return column[string](f, `select coalesce(message_id, '') || ':' || reason from oncepost.quarantine order by id`)
}

// operate is Retry or Discard of the quarantine rows that match.
func (f *fixture) operate(change func(context.Context, pgx.Tx, []int64) (int64, error), where string) {
	ids := column[int64](f, `select id from oncepost.quarantine where `+where)
	require.NoError(f.t, pgx.BeginFunc(f.t.Context(), f.pool, func(tx pgx.Tx) error {
		_, err := change(f.t.Context(), tx, ids)
		return err
	}))
}

func (f *fixture) exec(sql string) { testenv.Exec(f.t, f.pool, sql) }

func column[T any](f *fixture, sql string, args ...any) []T {
	return testenv.Column[T](f.t, f.pool, sql, args...)
}

func one[T any](f *fixture, sql string, args ...any) T {
	values := column[T](f, sql, args...)
	require.Len(f.t, values, 1)
	return values[0]
}
