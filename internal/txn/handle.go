package txn

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/sqlscan"
)

var errNotYours = errors.New("oncepost commits and rolls back this transaction: return nil or an error instead")

// handle is the transaction as the user's code gets it. It sees each statement
// before it is sent, and each error before the code does.
type handle struct {
	pgx.Tx
	owner *Tx
	// savepoint is set for one made by Begin, and ended once that has been released or rolled back.
	savepoint, ended bool
	// ctx is the call's, for the methods that take none.
	ctx context.Context
}

func (h *handle) Exec(ctx context.Context, sql string, arguments ...any) (pgconn.CommandTag, error) {
	constant := len(arguments) == 0 && h.owner.options.Calls == Separate && !h.ended && ctx.Err() == nil
	if constant {
		if tag, is := h.owner.stillInEffect(sql); is {
			return tag, nil
		}
	}
	if err := h.owner.before(ctx, sql, arguments); err != nil {
		return pgconn.CommandTag{}, err
	}
	tag, err := h.Tx.Exec(ctx, sql, arguments...)
	if constant && err == nil {
		h.owner.noteSetBy(sql, tag)
	}
	return tag, h.owner.note(err)
}

func (h *handle) Query(ctx context.Context, sql string, arguments ...any) (pgx.Rows, error) {
	if err := h.owner.before(ctx, sql, arguments); err != nil {
		return pgx.FailedBatchResults(&pgx.Batch{}, err).Query()
	}
	result, err := h.Tx.Query(ctx, sql, arguments...)
	return &rows{result, h}, h.owner.note(err)
}

func (h *handle) QueryRow(ctx context.Context, sql string, arguments ...any) pgx.Row {
	if err := h.owner.before(ctx, sql, arguments); err != nil {
		return pgx.FailedBatchResults(&pgx.Batch{}, err).QueryRow()
	}
	return &row{h.Tx.QueryRow(ctx, sql, arguments...), h.owner}
}

func (h *handle) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	if err := h.owner.beforeParsing(ctx, batch); err != nil {
		return pgx.FailedBatchResults(batch, err)
	}
	replacing := false
	for _, query := range batch.QueuedQueries {
		if err := h.owner.before(ctx, query.SQL, query.Arguments); err != nil {
			return pgx.FailedBatchResults(batch, err)
		}
		replacing = replacing || h.owner.settings.replacing
	}
	h.owner.settings.replacing = replacing
	return &batchResults{h.Tx.SendBatch(ctx, batch), h}
}

func (h *handle) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (int64, error) {
	if err := h.owner.before(ctx, "copy "+table.Sanitize()+" from stdin", nil); err != nil {
		return 0, err
	}
	n, err := h.Tx.CopyFrom(ctx, table, columns, source)
	return n, h.owner.note(err)
}

func (h *handle) Prepare(ctx context.Context, name, sql string) (*pgconn.StatementDescription, error) {
	if err := h.owner.prepareFor(ctx, &sqlscan.Effects{}, nil); err != nil {
		return nil, err
	}
	description, err := h.Tx.Prepare(ctx, name, sql)
	if known := h.owner.known.statement(name); err == nil && name != "" && (known == nil || known.prepared != sql) {
		h.owner.known.addStatement(name, &statement{Effects: sqlscan.Scan(sql), prepared: sql})
	}
	return description, h.owner.note(err)
}

func (h *handle) LargeObjects() pgx.LargeObjects {
	h.owner.hasLargeObjects = true
	if err := h.owner.prepareFor(h.ctx, &sqlscan.Effects{}, nil); err != nil {
		h.owner.fatal = err
	}
	return h.Tx.LargeObjects()
}

// Conn gives up watching the call, so it needs a transaction of its own, and its events are written at once.
func (h *handle) Conn() *pgx.Conn {
	t := h.owner
	if t.askingOwner.Load() > 0 || t.unwatched || t.gone() != nil {
		return h.Tx.Conn()
	}
	t.unwatched = true
	effects := sqlscan.Unreadable("calls tx.Conn, whose statements oncepost cannot see")
	if t.conn.PgConn().IsBusy() {
		t.cannotShare(effects.Unshareable)
		t.changeAnything()
	} else if err := t.prepareFor(h.ctx, &effects, nil); err != nil {
		t.fatal = err
	}
	return h.Tx.Conn()
}

func (h *handle) Begin(ctx context.Context) (pgx.Tx, error) {
	if err := h.beforeSavepoint(ctx, sqlscan.Define); err != nil {
		return nil, err
	}
	nested, err := h.Tx.Begin(ctx)
	if err != nil {
		return nil, h.owner.note(err)
	}
	return &handle{Tx: nested, owner: h.owner, savepoint: true, ctx: h.ctx}, nil
}

func (h *handle) Commit(ctx context.Context) error { return h.end(ctx, sqlscan.Release, h.Tx.Commit) }

func (h *handle) Rollback(ctx context.Context) error {
	return h.end(ctx, sqlscan.RollBackTo, h.Tx.Rollback)
}

func (h *handle) end(ctx context.Context, command sqlscan.SavepointCommand, end func(context.Context) error) error {
	switch {
	case !h.savepoint:
		return errNotYours
	case h.ended:
		return pgx.ErrTxClosed
	}
	if err := h.beforeSavepoint(ctx, command); err != nil {
		return err
	}
	h.ended = true
	return h.owner.note(end(ctx))
}

// beforeSavepoint leaves out the name, since pgx gives each savepoint of a transaction another.
func (h *handle) beforeSavepoint(ctx context.Context, command sqlscan.SavepointCommand) error {
	return h.owner.prepareFor(ctx, &sqlscan.Effects{Savepoints: []sqlscan.Savepoint{{Command: command}}}, nil)
}

// note sees the error of a statement of the user's code, and returns it.
func (t *Tx) note(err error) error {
	if err == nil || t.gone() != nil {
		return err
	}
	switch code := pg.Code(err); {
	case code == "25P02": // it only follows from the cause
	case code != "":
		t.cause = err
		// Sharing makes lock waits shorter and deadlocks likelier, so the code may not carry on as if it were alone.
		if t.options.Calls == Separate && slices.Contains([]string{"55P03", "40P01", "53200"}, code) {
			t.contention = err
		}
	case t.conn.IsClosed():
		if t.cause == nil {
			t.cause = err
		}
	case t.settings.replacing && !errors.Is(err, pgx.ErrNoRows):
		t.cannotShare("went on after a statement that changes a setting had failed")
	}
	return err
}

// noteInternal is note for one of oncepost's statements that the user's code set off.
func (t *Tx) noteInternal(err error) error {
	if err != nil && pg.Code(err) != "25P02" {
		t.cause = err
	}
	return err
}

type rows struct {
	pgx.Rows
	tx *handle
}

func (r *rows) Conn() *pgx.Conn { return r.tx.Conn() }

func (r *rows) Next() bool {
	more := r.Rows.Next()
	if !more {
		_ = r.tx.owner.note(r.Err())
	}
	return more
}

func (r *rows) Close() {
	r.Rows.Close()
	_ = r.tx.owner.note(r.Err())
}

type row struct {
	pgx.Row
	owner *Tx
}

func (r *row) Scan(targets ...any) error { return r.owner.note(r.Row.Scan(targets...)) }

type batchResults struct {
	pgx.BatchResults
	tx *handle
}

func (b *batchResults) Exec() (pgconn.CommandTag, error) {
	tag, err := b.BatchResults.Exec()
	return tag, b.tx.owner.note(err)
}

func (b *batchResults) Query() (pgx.Rows, error) {
	result, err := b.BatchResults.Query()
	return &rows{result, b.tx}, b.tx.owner.note(err)
}

func (b *batchResults) QueryRow() pgx.Row { return &row{b.BatchResults.QueryRow(), b.tx.owner} }
func (b *batchResults) Close() error      { return b.tx.owner.note(b.BatchResults.Close()) }
