package pg

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/singleflight"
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
	started := time.Now()
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := exchange(bounded)
	if err == nil {
		return nil
	}
	timedOut := bounded.Err() != nil && ctx.Err() == nil
	if timedOut {
		err = fmt.Errorf("PostgreSQL gave no connection or no answer within %s: %w", limit, err)
	}
	// Callers with little patience never reach the limit, and must not leave silent connections to the next.
	if timedOut || SuggestsReplica(err) || bounded.Err() != nil && time.Since(started) > suspectAfter {
		select {
		case <-testIdle(pool):
		case <-ctx.Done():
		}
	}
	return MarkInternal(err)
}

const (
	suspectAfter = 500 * time.Millisecond
	// A connection that takes this long over a trivial statement leads nowhere.
	testTimeout = 2 * time.Second
)

var idleTests singleflight.Group

// testIdle starts [dropUnusable], unless that is under way for the pool. The channel tells of its end.
func testIdle(pool *pgxpool.Pool) <-chan singleflight.Result {
	return idleTests.DoChan(fmt.Sprintf("%p", pool), func() (any, error) {
		dropUnusable(pool)
		return nil, nil
	})
}

// dropUnusable closes the idle connections that are silent or cannot write, each
// of which would cost another failure. The pool is the caller's, so the others,
// and those in use, stay as they are.
func dropUnusable(pool *pgxpool.Pool) {
	ctx, cancel := context.WithTimeout(context.Background(), testTimeout)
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

// ByIndex is a select list that leaves the planner one choice for the rest of the
// transaction: to walk an index in order. A queue swings between empty and huge,
// so its statistics are always wrong. With one choice, a cached plan is always right.
const ByIndex = `
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_sort', 'off', true), set_config('jit', 'off', true),
	set_config('plan_cache_mode', 'force_generic_plan', true)`

// Indexed makes the statements that queue adds use indexes. Without it, a plan
// cached while a table was empty goes on scanning the table as it grows.
// The batch must run in a transaction.
func Indexed(batch *pgx.Batch, queue func()) {
	batch.Queue(`set local enable_seqscan = off`)
	queue()
	batch.Queue(`set local enable_seqscan to default`)
}
