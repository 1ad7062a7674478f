package consumersql_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/consumer/consumersql"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/migrations"
	"github.com/oncepost/oncepost/outbox"
)

type (
	message = consumer.Message[string]
	step    = func(context.Context, *sql.Tx, *message) error
)

// fixture is a consumer of one partition, whose business is to note each message in the table "done".
type fixture struct {
	t      *testing.T
	pool   *pgxpool.Pool
	config consumer.Config
	events *outbox.Outbox
	sent   int
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, pool: testenv.Pool(t, testenv.DatabaseURL(t)), events: exampleenv.Must(outbox.New(outbox.Config{}))}
	require.NoError(t, migrations.Apply(t.Context(), f.pool, ""))
	testenv.Exec(t, f.pool, `create table done (seq bigserial, id text, xid xid8 default pg_current_xact_id())`)
	f.config = consumer.Config{
		Brokers: testenv.Brokers(t), Group: testenv.Name(t, "group"), Topics: []string{testenv.Topic(t, 1)}, Name: "test",
		Identity: consumer.Header("id"), MaxAttempts: 1, MaxFailures: 100, RetryDelay: time.Millisecond, Logger: testenv.Logger(t),
	}
	return f
}

func text(r *kgo.Record) (string, error) { return string(r.Value), nil }

// handle notes each message and enqueues an event, so that a wrong commit would show, and then runs then.
func (f *fixture) handle(then step) {
	f.config.Handler = consumersql.Handle(text, func(ctx context.Context, tx *sql.Tx, m *message) error {
		if _, err := tx.ExecContext(ctx, `insert into done (id) values ($1)`, m.ID); err != nil {
			return err
		}
		if err := f.events.EnqueueSQL(ctx, tx, event(m.ID)); err != nil {
			return err
		}
		return then(ctx, tx, m)
	})
}

// handleEach runs the step that has the message's ID, if there is one.
func (f *fixture) handleEach(steps map[string]step) {
	f.handle(func(ctx context.Context, tx *sql.Tx, m *message) error {
		if steps[m.ID] == nil {
			return nil
		}
		return steps[m.ID](ctx, tx, m)
	})
}

func event(value string) outbox.Event {
	return outbox.Event{Type: "T", Topic: "t", Key: []byte("k"), Value: []byte(value)}
}

// run sends messages with these IDs, each under its own key, and consumes until all have an outcome.
func (f *fixture) run(ids ...string) {
	records := make([]*kgo.Record, len(ids))
	for i, id := range ids {
		records[i] = exampleenv.Record(id, id, "id="+id, "tenant=tenant-"+id)
		records[i].Topic = f.config.Topics[0]
	}
	testenv.Produce(f.t, records...)
	f.sent += len(ids)
	c, err := consumer.New(f.pool, f.config)
	require.NoError(f.t, err)
	defer testenv.Background(f.t, c.Run)()
	testenv.Eventually(f.t, "every record has an outcome", func() bool {
		return testenv.Value[bool](f.t, f.pool, `select exists (select from oncepost.consumer_position where next_offset = $1)`, f.sent)
	})
}

func (f *fixture) column(query string) []string { return testenv.Column[string](f.t, f.pool, query) }

// requireApplied checks that exactly these messages left a receipt, a write and an event.
func (f *fixture) requireApplied(ids ...string) {
	f.t.Helper()
	require.Equal(f.t, ids, f.column(`select id from done order by seq`))
	require.Equal(f.t, ids, f.column(`select convert_from(value, 'UTF8') from oncepost.outbox order by seq`))
	require.ElementsMatch(f.t, ids, f.column(`select message_id from oncepost.consumer_inbox`))
}

func (f *fixture) requireShared() {
	f.t.Helper()
	require.True(f.t, testenv.Value[bool](f.t, f.pool, `select count(distinct xid) < count(*) from done`), "the messages shared no transaction")
}

// failure returns why the message is in quarantine.
func (f *fixture) failure(id string) string {
	return testenv.Value[string](f.t, f.pool, `select cause from oncepost.quarantine where message_id = $1`, id)
}
