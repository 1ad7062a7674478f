package consumersql

import (
	"context"
	"database/sql"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/consumer"
	"github.com/oncepost/oncepost/internal/sqltx"
)

// Handle is [consumer.Handle] for database/sql.
func Handle[T any](decode func(*kgo.Record) (T, error), handle func(context.Context, *sql.Tx, *consumer.Message[T]) error) consumer.Handler {
	return consumer.Handle(decode, sqltx.Adapt(handle))
}

// HandleBatch is [consumer.HandleBatch] for database/sql.
func HandleBatch[T any](decode func(*kgo.Record) (T, error), handle func(context.Context, *sql.Tx, []*consumer.Message[T]) error) consumer.Handler {
	return consumer.HandleBatch(decode, sqltx.Adapt(handle))
}

// HandleWithLookup is [consumer.HandleWithLookup] for database/sql.
func HandleWithLookup[T, R any](
	decode func(*kgo.Record) (T, error),
	lookup func(context.Context, *consumer.Message[T]) (R, error),
	handle func(context.Context, *sql.Tx, *consumer.Message[T], R) error,
) consumer.Handler {
	return consumer.HandleWithLookup(decode, lookup, sqltx.Adapt2(handle))
}

// HandleBatchWithLookup is [consumer.HandleBatchWithLookup] for database/sql.
func HandleBatchWithLookup[T, R any](
	decode func(*kgo.Record) (T, error),
	lookup func(context.Context, *consumer.Message[T]) (R, error),
	handle func(context.Context, *sql.Tx, []*consumer.Message[T], []R) error,
) consumer.Handler {
	return consumer.HandleBatchWithLookup(decode, lookup, sqltx.Adapt2(handle))
}

// OnTombstone is [consumer.Handler.OnTombstone] for database/sql.
func OnTombstone(handler consumer.Handler, handle func(context.Context, *sql.Tx, *consumer.Message[consumer.Tombstone]) error) consumer.Handler {
	return handler.OnTombstone(sqltx.Adapt(handle))
}
