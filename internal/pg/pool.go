package pg

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// Timeout bounds one of oncepost's own exchanges with the database.
const Timeout = 10 * time.Second

// Querier is a pool or a transaction.
type Querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// Bounded runs one exchange with the database within limit. If the server was
// silent or has become a replica, the pool's other connections may be as bad, so
// they are tested. The error is marked as [MarkInternal].
func Bounded(ctx context.Context, pool *pgxpool.Pool, limit time.Duration, exchange func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := exchange(bounded)
	if err == nil {
		return nil
	}
	if bounded.Err() != nil && ctx.Err() == nil {
		dropUnusable(ctx, pool)
		err = fmt.Errorf("PostgreSQL gave no connection or no answer within %s: %w", limit, err)
	} else if Code(err) == "25006" {
		dropUnusable(ctx, pool)
	}
	return MarkInternal(err)
}

// A connection that takes this long over a trivial statement leads nowhere.
const testTimeout = 2 * time.Second

// dropUnusable closes the idle connections that are silent or cannot write, each
// of which would cost another failure. The pool is the caller's, so the others,
// and those in use, stay as they are.
func dropUnusable(ctx context.Context, pool *pgxpool.Pool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), testTimeout)
	defer cancel()
	var tests sync.WaitGroup
	for _, conn := range pool.AcquireAllIdle(ctx) {
		tests.Go(func() {
			defer conn.Release()
			var readOnly bool
			err := conn.QueryRow(ctx, `select current_setting('transaction_read_only')::boolean`, pgx.QueryExecModeExec).Scan(&readOnly)
			if err != nil || readOnly {
				_ = conn.Hijack().Close(ctx)
			}
		})
	}
	tests.Wait()
}

// Indexed makes the statements that queue adds use indexes. Without it, a plan
// cached while a table was empty goes on scanning the table as it grows.
// The batch must run in a transaction.
func Indexed(batch *pgx.Batch, queue func()) {
	batch.Queue(`set local enable_seqscan = off`)
	queue()
	batch.Queue(`set local enable_seqscan to default`)
}
