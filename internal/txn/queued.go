package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/oncepost/oncepost/internal/pg"
)

// maxQueuedWrites is how many writes may wait from one call to the next. One timeout covers all that are sent together.
const maxQueuedWrites = 500

// AnyRows is the row count of a [Statement] that may change any number.
const AnyRows = -1

// Statement is a write of the user's code, whose result that code does not need.
type Statement struct {
	SQL       string
	Arguments []any
	// Rows is how many it must change, or [AnyRows].
	Rows int64
}

func (s *Statement) check(tag pgconn.CommandTag, err error) error {
	if err == nil && s.Rows != AnyRows && tag.RowsAffected() != s.Rows {
		err = fmt.Errorf("it changed %d rows, and should have changed %d", tag.RowsAffected(), s.Rows)
	}
	if err != nil {
		err = fmt.Errorf("the queued write %.200q: %w", strings.Join(strings.Fields(s.SQL), " "), err)
	}
	return err
}

// QueuedWriteError is the failure of a write that was queued. It ends the transaction.
type QueuedWriteError struct {
	// Operation queued the write. It is nil if that is not known.
	Operation *Operation
	err       error
}

func (e *QueuedWriteError) Error() string { return e.err.Error() }
func (e *QueuedWriteError) Unwrap() error { return e.err }

// errQueuedWriteFailed is what the statement that set off the sending gets. It
// has no SQLSTATE, so that nothing takes the failure for that statement's own.
var errQueuedWriteFailed = pg.Blame(pg.Message, errors.New("a write that was queued earlier in the transaction has failed"))

// queuedWrites wait until the server must see them: before any other statement, oncepost's included.
type queuedWrites struct {
	batch pgx.Batch
	bytes int
	// adding says that one is being queued, which need not send those before it.
	adding  bool
	failure *QueuedWriteError
}

func (w *queuedWrites) isFull() bool {
	return w.batch.Len() >= maxQueuedWrites || w.bytes > maxBuffered
}

// QueueWrite sends the statement later, in one round trip with others, if nothing could tell the
// difference. Its failure fails the call that queued it, whenever it is sent and whatever the
// code does with the error. In a transaction of the user's own it just runs.
func QueueWrite(ctx context.Context, tx pgx.Tx, s Statement) error {
	t := owner(ctx, tx)
	if t == nil {
		return s.check(tx.Exec(ctx, s.SQL, s.Arguments...))
	}
	if h, is := tx.(*handle); is && h.ended {
		return pgx.ErrTxClosed
	}
	if err := cmp.Or(t.gone(), t.fatal); err != nil {
		return err
	}
	if t.aborted() {
		return errAborted
	}
	operation, _ := OperationOf(ctx, tx) // a batch handler need not name one
	arguments, size, copied := copyArguments(s.Arguments)
	if !copied || !t.canQueue(ctx, s.SQL) {
		if err := s.check(tx.Exec(ctx, s.SQL, s.Arguments...)); err != nil && t.gone() == nil {
			t.failQueued(operation, err)
		}
		return cmp.Or(t.gone(), t.fatal)
	}
	t.writes.adding = true
	err := t.before(ctx, s.SQL, arguments)
	if t.writes.adding = false; err != nil {
		t.fatal = cmp.Or(t.fatal, err) // or code that ignores the error would commit without its write
		return err
	}
	t.writes.batch.Queue(s.SQL, arguments...).Fn = func(results pgx.BatchResults) error {
		if err := s.check(results.Exec()); err != nil {
			return &QueuedWriteError{operation, err}
		}
		return nil
	}
	if t.writes.bytes += len(s.SQL) + size; t.writes.bytes > maxBuffered {
		return t.sendQueued(ctx)
	}
	return nil
}

// canQueue is false for a statement that changes more than rows, and where others could reach the server unseen.
func (t *Tx) canQueue(ctx context.Context, sql string) bool {
	if t.unwatched || t.hasLargeObjects || t.conn.PgConn().IsBusy() {
		return false
	}
	s, err := t.scan(ctx, sql)
	return err == nil && s.OnlyChangesRows()
}

// SendQueued sends the writes that calls have left queued. Its errors are sorted as those of [Tx.Call] are.
func (t *Tx) SendQueued(ctx context.Context) error {
	if t.sendQueued(ctx) == nil {
		return nil
	}
	if ctx.Err() != nil {
		return pg.Blame(pg.Outage, context.Cause(ctx))
	}
	return t.writes.failure
}

func (t *Tx) sendQueued(ctx context.Context) error {
	if t.writes.failure != nil {
		return errQueuedWriteFailed
	}
	if t.writes.batch.Len() == 0 {
		return nil
	}
	batch := t.writes.batch
	t.writes.batch, t.writes.bytes = pgx.Batch{}, 0
	ctx, cancel := context.WithTimeout(ctx, t.options.Timeout)
	defer cancel()
	// Encoding an argument can run the user's code.
	err := Protect(func() error { return t.raw.SendBatch(ctx, &batch).Close() })
	if err == nil {
		return nil
	}
	var operation *Operation
	if failed, is := errors.AsType[*QueuedWriteError](err); is {
		operation, err = failed.Operation, failed.err
	} else {
		err = fmt.Errorf("a queued write: %w", err)
	}
	t.failQueued(operation, err)
	return errQueuedWriteFailed
}

func (t *Tx) failQueued(operation *Operation, err error) {
	switch closed := t.conn.IsClosed(); {
	case t.writes.failure != nil, errors.Is(err, ErrRestart):
		return
	case closed && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)):
		// The server sends the results together, so the one that was awaited need not be the slow one.
		operation, err = nil, pg.Blame(pg.Message, fmt.Errorf("%w: %w", ErrCutOff, err))
	case closed:
		err = pg.Blame(pg.Outage, fmt.Errorf("the connection to PostgreSQL was lost: %w", err))
	}
	t.writes.failure, t.fatal = &QueuedWriteError{operation, err}, errQueuedWriteFailed
}
