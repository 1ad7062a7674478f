package outboxstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	awaitEvent = `select {schema}.await_event($1, $2::text::int8multirange, $3, $4)`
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

// Wait says how a read may wait in the server for an event. The zero value does not wait.
type Wait struct {
	Longest time.Duration
	// Quiet is how long there has been no event.
	Quiet time.Duration
}

// CanWait reports whether the next read may be given a [Wait]. If not, the caller must sleep between empty reads.
func (r *Reader) CanWait(ctx context.Context) bool {
	a := &r.awaiter
	// Far behind, each look would step over all that has been read since.
	if a.pooled || time.Now().Before(a.retryAt) || r.readAbove() < r.highest-2*floorLag || r.isSendingLarge() {
		return false
	}
	if a.conn == nil && r.lease.bounded(ctx, func(ctx context.Context) error { return a.connect(ctx, r.lease.Queue) }) != nil {
		a.retryAt = time.Now().Add(awaitRetry)
	}
	return a.conn != nil
}

// sendWaiting sends a read that waits. After a failure the reader polls for a while.
func (r *Reader) sendWaiting(ctx context.Context, batch *pgx.Batch) error {
	batch.Queue(`commit`)
	err := r.lease.bounded(ctx, func(ctx context.Context) error { return r.awaiter.conn.SendBatch(ctx, batch).Close() })
	if err != nil {
		r.awaiter.retryAt = time.Now().Add(awaitRetry)
		r.Close()
	}
	return err
}

func (a *awaiter) connect(ctx context.Context, q *Queue) error {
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

// Close ends the connection that [Reader.CanWait] may have opened.
func (r *Reader) Close() {
	if conn := r.awaiter.conn; conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
		defer cancel()
		r.awaiter.conn = nil
		_ = conn.Close(ctx)
	}
}
