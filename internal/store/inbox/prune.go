package inboxstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/txn"
)

// DefaultRetention is how long receipts last unless the consumer says otherwise.
const DefaultRetention = 30 * 24 * time.Hour

// pruneStep is about how many receipts one transaction removes.
const pruneStep = 5000

const (
	setRetention = `
		insert into {schema}.consumer_retention as r values ($1, $2)
		on conflict (consumer) do update set retention = excluded.retention where r.retention <> excluded.retention`

	// Pruners skip each other's locked batches, so any number can run. The cursor
	// moves past batches that stay because a quarantined record names one of their receipts.
	lockExpired = `
		select id, received_at, cardinality(refused) from {schema}.inbox_batch
		where consumer = $1 and (received_at, id) > ($2, $3)
		  and received_at < now() - coalesce((select retention from {schema}.consumer_retention where consumer = $1), $4)
		order by received_at, id limit $5 for update skip locked`
	keepEffectOrigins = `select {schema}.keep_effect_origins($1)`
	deleteReceipts    = `
		delete from {schema}.consumer_inbox i where batch = any($1) and not exists (
			select from {schema}.quarantine q
			where (q.message_id, q.consumer, q.tenant, q.source) = (i.message_id, i.consumer, i.tenant, i.source))`
	deleteBatches = `
		delete from {schema}.inbox_batch b where id = any($1)
		and (select true from {schema}.consumer_inbox i where i.batch = b.id limit 1) is null`
)

// SetRetention records how long the consumer's receipts last, for every pruner to follow.
func (s *Store) SetRetention(ctx context.Context, pool *pgxpool.Pool, retention time.Duration) error {
	return txn.RunInternal(ctx, pool, func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, s.schema.SQL(setRetention), s.consumer, retention)
		return err
	})
}

type expiredBatch struct {
	ID         int64
	ReceivedAt time.Time
	Size       int
}

func (s *Store) pruneAfter(ctx context.Context, tx pgx.Tx, cursor expiredBatch) (last expiredBatch, removed int64, err error) {
	// The next batches are probably as large as the last, so this locks about as many as one step will delete.
	limit := min(pruneStep/max(cursor.Size, 1)+1, 1000)
	rows, _ := tx.Query(ctx, s.schema.SQL(lockExpired), s.consumer, cursor.ReceivedAt, cursor.ID, DefaultRetention, limit)
	expired, err := pgx.CollectRows(rows, pgx.RowToStructByPos[expiredBatch])
	if err != nil || len(expired) == 0 {
		return last, 0, err
	}
	var ids []int64
	for size := 0; len(ids) < len(expired) && size < pruneStep; size += last.Size {
		last = expired[len(ids)]
		ids = append(ids, last.ID)
	}
	var batch pgx.Batch
	pg.Indexed(&batch, func() {
		batch.Queue(s.schema.SQL(keepEffectOrigins), ids)
		batch.Queue(s.schema.SQL(deleteReceipts), ids).Fn = func(results pgx.BatchResults) error {
			tag, err := results.Exec()
			removed = tag.RowsAffected()
			return err
		}
		batch.Queue(s.schema.SQL(deleteBatches), ids)
	})
	err = tx.SendBatch(ctx, &batch).Close()
	return last, removed, err
}
