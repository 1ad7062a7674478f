package inboxstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
)

// ErasedColumns say of the receipt i, in the batch b, whether its result was erased, and whether its message was erased from quarantine.
const ErasedColumns = `coalesce(i.slot = any(b.erased), false), i.payload_hash = decode(repeat('00', 32), 'hex')`

const (
	findReceipts = `
		select i.consumer, i.tenant, i.source, i.message_id, i.batch, i.slot, coalesce(b.refused[i.slot], false),
			b.received_at, b.topic, b.partition, b.offsets[i.slot], b.results[i.slot], ` + ErasedColumns + `
		from {schema}.consumer_inbox i left join {schema}.inbox_batch b on b.id = i.batch
		where i.message_id = $1 and $2 in ('', i.consumer) and $3 in ('', i.tenant) order by 1, 2, 3 limit $4`

	// The recursion finds the distinct consumers with one index lookup each, where DISTINCT would read every row.
	selectExpiries = `
		with recursive consumers as (
			select min(consumer) as name from {schema}.inbox_batch
			union all select (select min(consumer) from {schema}.inbox_batch where consumer > name) from consumers where name is not null)
		select name, now() - coalesce(retention, $1) from consumers left join {schema}.consumer_retention on consumer = name
		where name is not null order by name`

	retentionOrDefault = `coalesce((select retention from {schema}.consumer_retention where consumer = $1), $2)`
	// Expired batches are left out even if they are still there: a pruner may take
	// them before the records are read again.
	selectOldestReceipt = `
		select (select min(o) from unnest(offsets) o), received_at, cardinality(offsets) from (
			select offsets, received_at from {schema}.inbox_batch
			where consumer = $1 and topic = $3 and partition = $4 and cardinality(offsets) > 0
			  and received_at > now() - ` + retentionOrDefault + `
			order by received_at, id limit 1) oldest`
)

// Reader is a pool or a transaction.
type Reader interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// FoundReceipt is a receipt with what its batch says of it.
type FoundReceipt struct {
	identity.Identity
	Batch      int64
	Slot       int32
	Refused    bool
	ReceivedAt *time.Time
	// Topic, Partition and Offset are nil for a request.
	Topic     *string
	Partition *int32
	Offset    *int64
	Result    []byte
	// These are [ErasedColumns].
	Erased, NeverApplied bool
}

// FindReceipts returns the receipts of a message ID. An empty consumer or tenant matches all.
func FindReceipts(ctx context.Context, db Reader, schema pg.Schema, messageID, consumer, tenant string, limit int) ([]FoundReceipt, error) {
	rows, _ := db.Query(ctx, schema.SQL(findReceipts), messageID, consumer, tenant, limit)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[FoundReceipt])
}

// Expiry says that a consumer's receipts from before a time have passed their retention.
type Expiry struct {
	Consumer string
	Before   time.Time
}

// Expiries has an entry for each consumer that has receipts, in order.
func Expiries(ctx context.Context, db Reader, schema pg.Schema) ([]Expiry, error) {
	rows, _ := db.Query(ctx, schema.SQL(selectExpiries), DefaultRetention)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Expiry])
}

// StoredRetention returns how long the consumer's receipts last.
func (s *Store) StoredRetention(ctx context.Context, db Reader) (time.Duration, error) {
	rows, _ := db.Query(ctx, s.schema.SQL(`select `+retentionOrDefault), s.consumer, DefaultRetention)
	return pgx.CollectOneRow(rows, pgx.RowTo[time.Duration])
}

// OldestReceipt is where and when a partition's receipts begin.
type OldestReceipt struct {
	Offset     int64
	ReceivedAt time.Time
	// BatchSize is how many records were received with it, itself included.
	BatchSize int64
}

// OldestOfPartition returns the partition's oldest receipt within retention.
func (s *Store) OldestOfPartition(ctx context.Context, db Reader, topic string, partition int32) (oldest OldestReceipt, found bool, err error) {
	rows, _ := db.Query(ctx, s.schema.SQL(selectOldestReceipt), s.consumer, DefaultRetention, topic, partition)
	oldest, err = pgx.CollectOneRow(rows, pgx.RowToStructByPos[OldestReceipt])
	return oldest, err == nil, ignoreNoRows(err)
}
