// Package orm_test runs handlers that are written with GORM, sqlx and sqlc. It is a
// module of its own, so that users of oncepost do not inherit those.
package orm_test

import (
	"context"
	"database/sql"
	_ "embed"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/consumer/consumersql"
	"github.com/oncepost/oncepost/internal/harness/exampleenv"
	"github.com/oncepost/oncepost/internal/harness/testenv"
	"github.com/oncepost/oncepost/migrations"
	"github.com/oncepost/oncepost/outbox"
)

//go:embed sqlcstore/schema.sql
var schema string

// Change is a message: an amount to add to an account.
type Change struct {
	Account   string
	Amount    int64
	Reference uuid.UUID
}

// Every entry is stored with these, to show that they bind and scan.
var (
	tags      = []string{"card", "a, b"}
	details   = json.RawMessage(`{"till": 7}`)
	createdAt = time.Date(2024, 2, 29, 10, 0, 0, 123456000, time.UTC)
)

var events = exampleenv.Must(outbox.New(outbox.Config{}))

type fixture struct {
	t    *testing.T
	pool *pgxpool.Pool
	// db is the service's own, which no handler may write through.
	db *sql.DB
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	return newSerialFixture(t)
}

func newSerialFixture(t *testing.T) *fixture {
	f := &fixture{t: t, pool: testenv.Pool(t, testenv.DatabaseURL(t))}
	require.NoError(t, migrations.Apply(t.Context(), f.pool, ""))
	testenv.Exec(t, f.pool, schema+`alter table entries add xid xid8 default pg_current_xact_id()`)
	f.db = stdlib.OpenDBFromPool(f.pool)
	t.Cleanup(func() { require.NoError(t, f.db.Close()) })
	return f
}

// change makes a record. The same arguments give a duplicate.
func change(account string, amount int64) *kgo.Record {
	id := fmt.Sprintf("%s%+d", account, amount)
	value := exampleenv.Must(json.Marshal(Change{account, amount, uuid.NewSHA1(uuid.Nil, []byte(id))}))
	return exampleenv.Record(account, string(value), "id="+id)
}

// consume runs the handler until every record has an outcome. A message has one attempt.
func (f *fixture) consume(handle func(context.Context, *sql.Tx, Change) error, records ...*kgo.Record) {
	topic := testenv.Topic(f.t, 1)
	for _, r := range records {
		r.Topic = topic
	}
	testenv.Produce(f.t, records...)
	c, err := consumer.New(f.pool, consumer.Config{
		Brokers: testenv.Brokers(f.t), Group: testenv.Name(f.t, "group"), Topics: []string{topic}, Identity: consumer.Header("id"),
		Handler: consumersql.Handle(consumer.JSON, func(ctx context.Context, tx *sql.Tx, m *consumer.Message[Change]) error {
			return handle(ctx, tx, m.Value)
		}),
		MaxAttempts: 1, BatchTime: 5 * time.Second, Logger: testenv.Logger(f.t),
	})
	require.NoError(f.t, err)
	defer testenv.Background(f.t, c.Run)()
	testenv.Eventually(f.t, "every record has an outcome", func() bool {
		return testenv.Value[bool](f.t, f.pool, `select exists (select from oncepost.consumer_position where next_offset = $1)`, len(records))
	})
}

func (f *fixture) column(query string) []string { return testenv.Column[string](f.t, f.pool, query) }

func (f *fixture) balances() []string {
	return f.column(`select id || '=' || balance from accounts order by id`)
}

func (f *fixture) entries() []string {
	return f.column(`select account_id || ' ' || amount from entries order by id`)
}

func (f *fixture) events() []string {
	return f.column(`select convert_from(value, 'UTF8') from oncepost.outbox order by seq`)
}

func (f *fixture) failures() []string {
	return f.column(`select message_id || ': ' || cause from oncepost.quarantine order by id`)
}

func (f *fixture) requireShared() {
	require.True(f.t, testenv.Value[bool](f.t, f.pool, `select count(distinct xid) < count(*) from entries`), "the messages shared no transaction")
}

func announce(ctx context.Context, tx *sql.Tx, format string, arguments ...any) error {
	return events.EnqueueSQL(ctx, tx, outbox.Event{Type: "Changed", Topic: "accounts", Value: fmt.Appendf(nil, format, arguments...)})
}
