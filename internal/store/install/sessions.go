package installstore

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
)

const lostSessionInterval = 10 * time.Second

// endLostSessions lists this role's sessions that wait for the rest of a round
// trip, and ends those that $1 and $2 show at the same statement last time.
// It looks only at oncepost's own transactions: a lock on the outbox alone is an
// application's that enqueued. A COPY may rightly wait for its client.
const endLostSessions = `
	select a.pid, a.query_start,
		case when (a.pid, a.query_start) in (select * from unnest($1::integer[], $2::timestamptz[])) then pg_terminate_backend(a.pid) else false end
	from pg_stat_activity a
	where a.datname = current_database() and a.usename = current_user
		and a.state = 'active' and a.wait_event = 'ClientRead' and a.query !~* '^\s*copy\M'
		and exists (
			select from pg_locks l join pg_class c on c.oid = l.relation
			where l.pid = a.pid and l.mode in ('RowShareLock', 'RowExclusiveLock')
				and c.relnamespace = to_regnamespace('{schema}') and c.relkind = 'r' and c.relname <> 'outbox'
			offset 0)` // the offset keeps pg_locks unread unless a session is waiting

// WatchLostSessions ends, until stop is called, the sessions whose client was
// lost in the middle of a round trip. PostgreSQL's idle timeout does not run
// then, so such a session would keep its locks until TCP gave up, hours later.
func WatchLostSessions(ctx context.Context, pool *pgxpool.Pool, s pg.Schema, logger *slog.Logger) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		var pids []int32
		var starts []time.Time
		for outage.Sleep(ctx, lostSessionInterval) == nil {
			// The caller's own work reports an outage.
			_ = pg.Bounded(ctx, pool, pg.Timeout, func(ctx context.Context) error {
				rows, err := pool.Query(ctx, s.SQL(endLostSessions), pids, starts)
				if err != nil {
					return err
				}
				var pid int32
				var start time.Time
				var ended bool
				pids, starts = nil, nil
				_, err = pgx.ForEachRow(rows, []any{&pid, &start, &ended}, func() error {
					if ended {
						logger.Warn("ended a database session that held locks and had lost its client", "pid", pid, "silent_since", start)
					}
					pids, starts = append(pids, pid), append(starts, start)
					return nil
				})
				return err
			})
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}
