// Package outbox enqueues events in the caller's PostgreSQL transaction. They
// exist if and only if that transaction commits, and a relay then publishes them.
//
// It works with any [pgx.Tx] or [sql.Tx], and links no Kafka client. In the
// transaction of a consumer, a request or an effect, events are written together
// just before the commit, and get IDs that are the same on every attempt.
//
// Events with one topic and key are published in the order in which they were
// enqueued, if their transactions ran one after another: lock the row that the
// key names before you enqueue. Triggers and programs in other languages call
// the schema's SQL function enqueue, which makes the same checks.
//
// A [Timer] is an event that is enqueued later, unless it is cancelled first.
package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/sqltx"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
	timerstore "github.com/oncepost/oncepost/internal/store/timer"
	"github.com/oncepost/oncepost/internal/txn"
)

// ErrInvalid marks an event that could never be sent, or a timer that cannot be stored.
var ErrInvalid = errors.New("outbox: invalid event")

// Config is an outbox's settings. The zero value works.
type Config struct {
	// Schema holds oncepost's tables. The default is "oncepost".
	Schema string
	// Source is the CloudEvents source of the events, a URI reference such as
	// "/billing". The default is a URN made once for the schema.
	Source string
	// MaxEventBytes bounds an event's key, value, headers and attributes
	// together. The default, 1,000,000, fits Kafka's default limit.
	MaxEventBytes int
}

// Outbox enqueues events. It is safe for concurrent use.
type Outbox struct {
	table    *txn.Table
	timers   *timerstore.Store
	tenant   *string // set by ForTenant
	source   string
	maxBytes int
}

// New checks the settings. It does not use the database.
func New(config Config) (*Outbox, error) {
	schema, err := pg.ParseSchema(config.Schema)
	if err == nil && config.Source != "" {
		err = checkSource(config.Source)
	}
	if err == nil && config.MaxEventBytes < 0 {
		err = fmt.Errorf("MaxEventBytes %d is negative", config.MaxEventBytes)
	}
	if err != nil {
		return nil, fmt.Errorf("outbox: %w", err)
	}
	o := &Outbox{table: outboxstore.Table(schema), timers: timerstore.New(schema), source: config.Source, maxBytes: config.MaxEventBytes}
	if o.maxBytes == 0 {
		o.maxBytes = defaultMaxBytes
	}
	return o, nil
}

// Enqueue adds events to tx, in order. If one is invalid it adds none and
// returns [ErrInvalid]. It keeps no reference to the events' bytes.
//
// A batch handler says which message the events belong to by passing that
// message's context.
func (o *Outbox) Enqueue(ctx context.Context, tx pgx.Tx, events ...Event) error {
	if err := o.Check(events...); err != nil {
		return err
	}
	// Not knowing the message is an error only for an event whose ID must be derived from it.
	operation, noMessage := txn.OperationOf(ctx, tx)
	for _, event := range events {
		if noMessage != nil && event.ID == "" {
			return fmt.Errorf("outbox: %w", noMessage)
		}
		if err := txn.Insert(ctx, tx, o.table, o.row(ctx, event, operation)); err != nil {
			return fmt.Errorf("outbox: enqueue: %w", err)
		}
	}
	return nil
}

// EnqueueSQL is [Outbox.Enqueue] for database/sql, with any PostgreSQL driver.
func (o *Outbox) EnqueueSQL(ctx context.Context, tx *sql.Tx, events ...Event) error {
	if inHandler, err := sqltx.WithPgx(tx, func(tx pgx.Tx) error { return o.Enqueue(ctx, tx, events...) }); inHandler {
		return err
	}
	if err := o.Check(events...); err != nil {
		return err
	}
	for _, event := range events {
		if _, err := tx.ExecContext(ctx, o.table.InsertSQL(), o.row(ctx, event, nil).SQLValues()...); err != nil {
			return fmt.Errorf("outbox: enqueue: %w", err)
		}
	}
	return nil
}

// Flush writes the events that tx has buffered now, so that the server's refusal
// of one is returned here. It is never needed for correctness: events are
// written before any savepoint, and before any statement that reads or writes the outbox.
func (o *Outbox) Flush(ctx context.Context, tx pgx.Tx) error {
	if err := txn.Flush(ctx, tx); err != nil {
		return fmt.Errorf("outbox: flush: %w", err)
	}
	return nil
}
