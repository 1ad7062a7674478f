package outboxstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	awaitEvent = `select {schema}.await_event($1, $2)`
	// After a failure, the reader polls for this long before it tries another connection.
	awaitRetry = time.Minute
)

// awaiter is the connection on which a reader waits. It is taken out of the pool, whose owner may need all of that.
type awaiter struct {
	conn    *pgx.Conn
	retryAt time.Time
	// pooled says that a pooler is in between, where waiting would take a server connection from its other clients.
	pooled bool
}

// Await is [Reader.Probe] after a wait in the server, which ends as soon as an event is pending. It may be used only after
// a probe that found nothing. If it reports that it has not waited, the caller must sleep and probe instead.
func (r *Reader) Await(ctx context.Context, longest time.Duration) (worthReading, waited bool) {
	a, l := &r.awaiter, r.lease
	if a.pooled || time.Now().Before(a.retryAt) || r.mustRead() {
		return false, false
	}
	err := l.bounded(ctx, func(ctx context.Context) error {
		if err := a.connect(ctx, l.Queue); err != nil || a.pooled {
			return err
		}
		var batch pgx.Batch
		// At this level each look of the function sees what has committed since the last.
		batch.Queue(`begin isolation level read committed`)
		batch.Queue(l.schema.SQL(awaitEvent), r.floor, longest)
		batch.Queue(`select ` + byIndex)
		from := r.timers.begin()
		r.timers.began = r.timers.began.Add(longest) // the wait is not the search's cost
		batch.Queue(l.schema.SQL(probe), l.token, r.floor, from.DueAt, from.ScheduledAt).
			QueryRow(func(row pgx.Row) error { return r.timers.scan(row, &worthReading) })
		batch.Queue(`commit`)
		return a.conn.SendBatch(ctx, &batch).Close()
	})
	if err != nil {
		a.retryAt = time.Now().Add(awaitRetry)
	}
	if err != nil || a.pooled {
		r.Close()
		return false, false
	}
	return worthReading, true
}

func (a *awaiter) connect(ctx context.Context, q *Queue) error {
	if a.conn != nil {
		return nil
	}
	conn, err := q.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	// A pooler gives its clients process IDs of its own.
	var pid uint32
	if err := conn.QueryRow(ctx, `select pg_backend_pid()`).Scan(&pid); err != nil {
		return err
	}
	if a.pooled = pid != conn.Conn().PgConn().PID(); !a.pooled {
		a.conn = conn.Hijack()
	}
	return nil
}

// Close ends the connection that [Reader.Await] may have opened.
func (r *Reader) Close() {
	if conn := r.awaiter.conn; conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
		defer cancel()
		r.awaiter.conn = nil
		_ = conn.Close(ctx)
	}
}
