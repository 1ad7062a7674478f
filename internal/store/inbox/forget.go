package inboxstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

const (
	countReceipts = `
		select (select count(*) from {schema}.consumer_inbox where consumer = $1),
		       (select count(*) from {schema}.inbox_batch where consumer = $1 and topic is null)`
	selectNextBatches = `
		select id, received_at from (
			select id, received_at, sum(size) over (order by received_at, id) - size as receipts_before from (
				select id, received_at, cardinality(refused) as size from {schema}.inbox_batch
				where consumer = $1 and (received_at, id) > ($2, $3) order by received_at, id limit 1000) batches) sized
		where receipts_before < $4 order by received_at, id`
)

// Count counts the consumer's receipts in full, and those of them that are for requests.
func (s *Store) Count(ctx context.Context, db Reader) (receipts, requests int64, err error) {
	rows, _ := db.Query(ctx, s.schema.SQL(countReceipts), pgx.QueryExecModeExec, s.consumer)
	_, err = pgx.ForEachRow(rows, []any{&receipts, &requests}, func() error { return nil })
	return receipts, requests, err
}

// BatchCursor is a place in a consumer's batches. The zero value is before the first.
type BatchCursor struct {
	receivedAt time.Time
	id         int64
}

// NextBatches returns as many of the consumer's batches as one short transaction can delete, and the place after them.
func (s *Store) NextBatches(ctx context.Context, tx pgx.Tx, after BatchCursor) (ids []int64, next BatchCursor, err error) {
	var batch pgx.Batch
	pg.Indexed(&batch, func() {
		batch.Queue(s.schema.SQL(selectNextBatches), s.consumer, after.receivedAt, after.id, pruneStep).Query(func(rows pgx.Rows) error {
			_, err := pgx.ForEachRow(rows, []any{&next.id, &next.receivedAt}, func() error {
				ids = append(ids, next.id)
				return nil
			})
			return err
		})
	})
	err = tx.SendBatch(ctx, &batch).Close()
	return ids, next, err
}

// DeleteBatches deletes them with their receipts, whatever their age, and counts the receipts.
func (s *Store) DeleteBatches(ctx context.Context, tx pgx.Tx, ids []int64) (receipts int64, err error) {
	var batch pgx.Batch
	pg.Indexed(&batch, func() {
		batch.Queue(s.schema.SQL(keepEffectOrigins), ids)
		// A pruner also locks batches before their receipts.
		batch.Queue(s.schema.SQL(`delete from {schema}.inbox_batch where id = any($1)`), ids)
		batch.Queue(s.schema.SQL(`delete from {schema}.consumer_inbox where batch = any($1)`), ids).Fn = func(results pgx.BatchResults) error {
			tag, err := results.Exec()
			receipts = tag.RowsAffected()
			return err
		}
	})
	err = tx.SendBatch(ctx, &batch).Close()
	return receipts, err
}
