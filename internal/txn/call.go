package txn

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime/debug"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/sqlscan"
)

var (
	// ErrCutOff marks a call whose time ran out, or which cancelled its own context, while it
	// waited for the server. That may be its fault or a silent server's, and one try cannot tell which.
	ErrCutOff = errors.New("a statement was cut off")

	errEnded   = pg.Blame(pg.Message, errors.New("the handler ended the transaction with its own COMMIT or ROLLBACK"))
	errAborted = errors.New("the handler ignored a failed statement, which aborted the transaction")
	errBusy    = pg.Blame(pg.Message, errors.New("the handler left rows or batch results open"))
)

// call is what a transaction knows of the call in progress.
type call struct {
	operation *Operation
	// cause is the last error from the server, until the user's code has recovered from it.
	cause error
	// contention is an error that sharing the transaction may have caused, even if the code recovered.
	contention error
	// savepoints are the names of those that the call has defined.
	savepoints []string
	// unwatched says that the code has the connection itself, so that its statements are not seen.
	unwatched bool
	// hasLargeObjects says that it has their API, whose statements are not seen either.
	hasLargeObjects bool
}

// Call runs the user's code for an operation. It belongs inside [Tx.Supervise].
// After an error, sorted for [pg.FaultOf], the transaction can only be closed.
func (t *Tx) Call(ctx context.Context, operation *Operation, code func(context.Context, pgx.Tx) error) error {
	return t.run(ctx, operation, &operation.Identity, operation.ActsFor(), code)
}

// CallBatch is [Tx.Call] for a batch handler.
func (t *Tx) CallBatch(ctx context.Context, operations []*Operation, code func(context.Context, pgx.Tx) error) error {
	var only *identity.Identity
	if len(operations) == 1 {
		only, t.alone = &operations[0].Identity, t.alone || t.options.Calls == Batch
	}
	return t.run(ctx, nil, only, commonTenant(operations), code)
}

func (t *Tx) run(ctx context.Context, operation *Operation, subject *identity.Identity, tenant string, code func(context.Context, pgx.Tx) error) error {
	err := t.runCall(ctx, operation, subject, tenant, code)
	// What the code made of a queued write's failure does not count: it may be another message's.
	if t.writes.failure != nil && !errors.Is(err, ErrRestart) && ctx.Err() == nil {
		return t.writes.failure
	}
	if err == nil && (t.alone || t.writes.isFull()) {
		return t.SendQueued(ctx)
	}
	return err
}

func (t *Tx) runCall(ctx context.Context, operation *Operation, subject *identity.Identity, tenant string, code func(context.Context, pgx.Tx) error) error {
	bounded, cancel := context.WithTimeout(context.WithValue(ctx, txKey{}, t), t.options.Timeout)
	defer cancel()
	err := t.changeUnseen(ctx)
	if err == nil {
		err = t.showTenant(ctx, tenant)
	}
	t.call, t.called = call{operation: operation}, true
	if err == nil {
		err = t.withCause(t.watch.Call(subject, func() error { return code(bounded, &handle{Tx: t.raw, owner: t, ctx: bounded}) }))
	}
	t.settings.endCall()

	conn := t.conn.PgConn()
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("the handler passed its timeout of %s: %w", t.options.Timeout, err)
	}
	// Code that gave up waiting may have left behind a goroutine that has the connection.
	t.discard = t.discard || err != nil && bounded.Err() != nil && (ctx.Err() == nil || t.unwatched)
	switch {
	case ctx.Err() != nil:
		return pg.Blame(pg.Outage, context.Cause(ctx))
	case conn.IsClosed() && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)):
		return pg.Blame(pg.Message, fmt.Errorf("%w: %w", ErrCutOff, err))
	case conn.IsClosed():
		return pg.Blame(pg.Outage, errors.Join(errors.New("the connection to PostgreSQL was lost"), err))
	case t.outdated(), errors.Is(t.fatal, ErrRestart):
		return ErrRestart
	case t.contention != nil:
		return t.contention
	case pg.Code(err) == "25001":
		return fmt.Errorf("%w; oncepost begins the transaction, so set an isolation level in Config.Isolation", err)
	case pg.Code(err) == "25006" && t.settings.readOnly:
		return pg.Blame(pg.Message, err)
	case err != nil:
		return pg.BlameHandler(err)
	case conn.IsBusy():
		return errBusy
	case conn.TxStatus() != 'T':
		return errEnded
	}
	if err := t.checkSharing(ctx, len(t.uninspected) > 0 && t.inspections < earlyInspections); err != nil {
		return err
	}
	if err := t.releaseSavepoints(ctx); err != nil {
		return err
	}
	if t.buffered > maxBuffered {
		return t.flush(ctx, nil)
	}
	return nil
}

// changeUnseen notes the settings that the user's code changes through functions and triggers.
func (t *Tx) changeUnseen(ctx context.Context) error {
	if !t.called && t.options.Calls != Separate {
		if err := t.readSettings(ctx, t.known.knownSessionSettings()); err != nil {
			return err
		}
	}
	if t.known.setsRoleUnseen.Load() {
		if err := t.change(ctx, []sqlscan.Setting{{Name: role, Session: true}}); err != nil {
			return err
		}
	}
	return t.change(ctx, t.findings.settings)
}

// withCause puts the server's error back into what the user's code made of it.
func (t *Tx) withCause(err error) error {
	cause := t.cause
	if t.fatal != nil {
		cause = t.fatal
	}
	switch {
	case err == nil && t.aborted():
		err = errAborted
	case err == nil && (t.fatal != nil || t.conn.IsClosed()):
		return cause
	}
	if t.fatal == nil && !t.aborted() && pg.Code(err) != "" {
		return err // the code recovered, and this is another error
	}
	if t.unwatched && t.aborted() && cause == nil && pg.Code(err) == "" {
		// The statement went past the handle, so only the error's text has its code.
		if found := printedCode.FindStringSubmatch(err.Error()); found != nil {
			cause = &pgconn.PgError{Severity: "ERROR", Message: "a statement on tx.Conn failed", Code: found[1]}
		}
	}
	if err == nil || cause == nil || errors.Is(err, cause) {
		return err
	}
	return causedError{err, cause}
}

var printedCode = regexp.MustCompile(`\(SQLSTATE (\w{5})\)`)

type causedError struct{ err, cause error }

func (e causedError) Error() string {
	if text := e.err.Error(); strings.Contains(text, e.cause.Error()) {
		return text
	}
	return e.err.Error() + ": " + e.cause.Error()
}

// Unwrap has the cause first, so that its SQLSTATE is the one found.
func (e causedError) Unwrap() []error { return []error{e.cause, e.err} }

// Protect turns a panic in the user's code into an error.
func Protect(code func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return code()
}
