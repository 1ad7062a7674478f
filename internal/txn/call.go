package txn

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/pg"
)

var (
	// ErrCutOff marks a call whose time ran out while it waited for the server.
	// That is a slow statement or a silent server, and one try cannot tell which.
	ErrCutOff = errors.New("a statement was cut off")

	errNotYours = errors.New("oncepost commits and rolls back this transaction: return nil or an error instead")
	errEnded    = pg.Blame(pg.Message, errors.New("the handler ended the transaction with its own COMMIT or ROLLBACK"))
	errAborted  = pg.Blame(pg.Message, errors.New("the handler ignored a failed statement, which aborted the transaction"))
	errBusy     = pg.Blame(pg.Message, errors.New("the handler left rows or batch results open"))
)

// Call runs the user's code for an operation, or for several if that is nil.
// After an error, sorted for [pg.FaultOf], the transaction can only be closed.
func (t *Tx) Call(ctx context.Context, operation *Operation, code func(context.Context, pgx.Tx) error) error {
	bounded, cancel := context.WithTimeout(ctx, t.options.Timeout)
	defer cancel()
	t.operation, t.writeThrough, t.savepoints = operation, false, 0
	err := Protect(func() error { return code(bounded, &handle{Tx: t.raw, owner: t}) })

	conn := t.conn.Conn().PgConn()
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("the handler passed its timeout of %s: %w", t.options.Timeout, err)
	}
	switch {
	case ctx.Err() != nil:
		return pg.Blame(pg.Surroundings, context.Cause(ctx))
	case conn.IsClosed() && errors.Is(err, context.DeadlineExceeded):
		return pg.Blame(pg.Message, fmt.Errorf("%w: %w", ErrCutOff, err))
	case conn.IsClosed():
		return pg.Blame(pg.Surroundings, errors.Join(errors.New("the connection to PostgreSQL was lost"), err))
	case err != nil:
		if pg.Code(err) == "25006" {
			t.pool.Reset()
		}
		return pg.Misused(err)
	case conn.IsBusy():
		return errBusy
	case conn.TxStatus() == 'E':
		return errAborted
	case conn.TxStatus() != 'T':
		return errEnded
	case t.buffered > maxBuffered:
		return t.flush(ctx, nil)
	}
	return nil
}

// Protect turns a panic in the user's code into an error.
func Protect(code func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return code()
}

// handle is the transaction as the user's code gets it.
type handle struct {
	pgx.Tx
	owner     *Tx
	savepoint bool
}

// Begin flushes first, and rows are written through until the savepoint ends,
// so that rolling it back drops exactly the rows enqueued inside it.
func (h *handle) Begin(ctx context.Context) (pgx.Tx, error) {
	if err := h.owner.flush(ctx, nil); err != nil {
		return nil, err
	}
	nested, err := h.Tx.Begin(ctx)
	if err != nil {
		return nil, err
	}
	h.owner.savepoints++
	return &handle{Tx: nested, owner: h.owner, savepoint: true}, nil
}

func (h *handle) Commit(ctx context.Context) error   { return h.end(ctx, h.Tx.Commit) }
func (h *handle) Rollback(ctx context.Context) error { return h.end(ctx, h.Tx.Rollback) }

func (h *handle) end(ctx context.Context, end func(context.Context) error) error {
	if !h.savepoint {
		return errNotYours
	}
	err := end(ctx)
	if !errors.Is(err, pgx.ErrTxClosed) {
		h.owner.savepoints--
	}
	return err
}
