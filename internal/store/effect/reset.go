package effectstore

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

const (
	countOfConsumer = `
		select count(finished_at), count(*) - count(finished_at), count(name) filter (where state = 'cancelled')
		from {schema}.effect e where inbox_batch is not null and exists (select from {schema}.inbox_batch b where b.id = e.inbox_batch and b.consumer = $1)`
	storeTenants = `
		update {schema}.effect e set tenant = (select tenant from {schema}.consumer_inbox where batch = e.inbox_batch and slot = e.inbox_slot limit 1)
		where inbox_batch = any($1) and tenant is null and finished_at is null`
	deleteFinished = `
		with gone as (delete from {schema}.effect where inbox_batch = any($1) and finished_at is not null returning key),
		history as (delete from {schema}.effect_attempt where key = any(array(select key from gone)))
		select count(*) from gone`
)

// CountOfConsumer counts the stored effects that the consumer's receipts led to. Those that
// are replaceable are among the finished: they were cancelled and have a name, so they can be recorded again.
func (s *Store) CountOfConsumer(ctx context.Context, db pg.Querier, consumer string) (finished, open, replaceable int64, err error) {
	rows, _ := db.Query(ctx, s.schema.SQL(countOfConsumer), replan, consumer)
	_, err = pgx.ForEachRow(rows, []any{&finished, &open, &replaceable}, func() error { return nil })
	return finished, open, replaceable, err
}

// ReleaseFromReceipts comes before the receipts of these batches are deleted. An effect from schema version 1
// has its tenant only there. With forgetFinished it also deletes the finished effects, and counts them.
func (s *Store) ReleaseFromReceipts(ctx context.Context, tx pgx.Tx, batchIDs []int64, forgetFinished bool) (forgotten int64, err error) {
	var batch pgx.Batch
	pg.Indexed(&batch, func() {
		batch.Queue(s.schema.SQL(storeTenants), batchIDs)
		if forgetFinished {
			batch.Queue(s.schema.SQL(deleteFinished), batchIDs).QueryRow(func(row pgx.Row) error { return row.Scan(&forgotten) })
		}
	})
	err = tx.SendBatch(ctx, &batch).Close()
	return forgotten, err
}
