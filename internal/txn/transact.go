package txn

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/pg"
)

// COMMIT follows the batch in a write of its own. The idle limit frees the locks of a process that freezes between the two.
const prepareTransact = `select set_config('idle_in_transaction_session_timeout', '2s', true), ` + showWarnings + `, ` + pg.WaitForSyncStandby

// Transact runs the statements that queue adds as one bounded Read Committed transaction, in one
// round trip, so that a process that freezes cannot keep its locks. Only an error in the
// server stops the commit. It calls queue once it has a connection.
//
// If the transaction writes or locks a row, nil means that a synchronous standby has it and
// all that it could see, whatever the session's synchronous_commit. After [ErrUnknown],
// nothing may be done on the strength of what the statements returned.
func Transact(ctx context.Context, pool *pgxpool.Pool, queue func(*pgx.Batch)) error {
	return pg.Bounded(ctx, pool, pg.Timeout, func(ctx context.Context) error {
		pooled, err := pool.Acquire(ctx)
		if err != nil {
			return err
		}
		defer release(pool, pooled)
		var batch pgx.Batch
		batch.Queue(`begin isolation level read committed`)
		batch.Queue(prepareTransact)
		queue(&batch)
		return sendAndCommit(ctx, pooled.Conn(), &batch)
	})
}

func sendAndCommit(ctx context.Context, conn *pgx.Conn, batch *pgx.Batch) error {
	results := conn.SendBatch(ctx, batch)
	if !conn.PgConn().IsBusy() { // it could not be prepared or sent
		return results.Close()
	}
	commit := startCommit(ctx, conn)
	batchErr := results.Close()
	commitErr := commit.await()
	switch {
	case batchErr == nil:
		return commitErr
	case pg.Code(batchErr) != "" && commitErr != nil, errors.Is(commitErr, errAborted):
		return batchErr
	}
	return unknown(batchErr)
}

// release does not let a connection that is still closing keep its place in the pool.
func release(pool *pgxpool.Pool, pooled *pgxpool.Conn) {
	if pooled.Conn().IsClosed() {
		pg.ReleaseAfter(pool, pooled, func() {})
	} else {
		pooled.Release()
	}
}

// RunUnbounded is [RunInternal] for a repair whose statements may take any time.
func RunUnbounded(ctx context.Context, pool *pgxpool.Pool, statements func(context.Context, pgx.Tx) error) error {
	t, err := beginInternal(ctx, pool)
	if err != nil {
		return err
	}
	defer t.Close(ctx)
	if err := statements(ctx, t.raw); err != nil {
		return err
	}
	return t.commit(ctx)
}
