// Package txn is the one transaction wrapper behind the consumer, requests and
// effects. It runs the user's code where that code cannot commit, keeps one call's
// settings from the next call and from oncepost's own statements, buffers the
// rows that it enqueues, gives up on a call that ignores its context, and tells a
// rolled-back commit from an unknown one.
package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/pg"
)

// ErrUnknown marks a commit that may or may not have happened, or that a failover may
// yet undo. Every other error from this package means that nothing was committed.
var ErrUnknown = errors.New("the commit's outcome is unknown")

// ErrRestart asks for the transaction to be run again at once. The [Profile] has
// learnt something that it needed to know from its start.
var ErrRestart = pg.Blame(pg.Contention, errors.New("the transaction must start again, with what oncepost has learnt of the handler"))

const (
	idleSlack       = 5 * time.Second
	defaultGrace    = 100 * time.Millisecond
	rollbackTimeout = time.Second

	// A COMMIT sent by the user's code would store receipts for work not yet
	// done. COMMIT runs a held cursor's query, and this one fails, so only
	// whoever closes the cursor can commit.
	guard   = `declare oncepost_guard cursor with hold for select current_setting('oncepost.a_handler_must_not_commit')`
	unguard = `close oncepost_guard`
)

// Calls says how the user's code is called in a transaction.
type Calls int

const (
	// Single is one call for one operation.
	Single Calls = iota
	// Batch is one call for many operations, by code that asked to share the transaction.
	Batch
	// Separate is a call for each operation, which must find what it would in a transaction of its own.
	Separate
)

// Options shape a transaction.
type Options struct {
	// Profile is that of the user's code. It is required.
	Profile *Profile
	Calls   Calls
	// Tenant is that of the first call, if it is known. Giving it saves a round trip.
	Tenant string
	// Isolation is the database's default if empty.
	Isolation pgx.TxIsoLevel
	// Timeout bounds each call of the user's code. It must be positive.
	Timeout time.Duration
	// LockTimeout bounds each wait for a lock, half of Timeout if zero. It is
	// shorter so that waiting for others is not taken for slowness.
	LockTimeout time.Duration
	// Grace is how long a call or a commit is still waited for after its context ends, 100 ms if zero.
	Grace time.Duration
	// CommitWait, if set, is how long to wait for a commit's reply even if the context goes on.
	CommitWait time.Duration
}

// Tx is an open transaction. It is not safe for concurrent use.
type Tx struct {
	pool    *pgxpool.Pool
	pooled  *pgxpool.Conn
	conn    *pgx.Conn
	raw     pgx.Tx
	options Options

	watch Watch
	// committing is set if a COMMIT was left to finish by itself, and is closed when it has.
	committing <-chan struct{}
	closed     bool

	known *knowledge
	// findings are those that the transaction began with.
	findings    *findings
	uninspected []*statement
	inspections int

	call
	// called and ran say that the user's code has been called, and has sent a statement.
	called, ran bool
	// alone says that the transaction serves one operation, as a batch handler's does once a failure has narrowed it down.
	alone bool
	// batched is the SQL that it has sent in batches.
	batched map[string]bool
	// leftSavepoints are those that earlier calls did not release, oldest first.
	leftSavepoints []string
	// askingOwner counts the calls of [owner] in progress.
	askingOwner atomic.Int32
	settings    settings
	// fatal ends the transaction, whatever the user's code does with the error.
	fatal error
	// discard says that the connection is not fit to be used again.
	discard bool

	writes   queuedWrites
	buffers  []buffer
	buffered int // bytes
	// overtaken says that a statement ran while rows were buffered.
	overtaken bool

	// tenant is the one that the schema's functions see, and wrongTenant says that a call had another.
	tenant      string
	wrongTenant bool
	// tenantReset says that the last statement may have cleared the setting.
	tenantReset bool
}

// Begin opens a transaction, sending what first queues in the same round trip.
// The caller must Close it.
func Begin(ctx context.Context, pool *pgxpool.Pool, options Options, first func(*pgx.Batch)) (*Tx, error) {
	return begin(ctx, pool, options, true, first)
}

func begin(ctx context.Context, pool *pgxpool.Pool, options Options, guarded bool, first func(*pgx.Batch)) (*Tx, error) {
	if options.LockTimeout == 0 {
		options.LockTimeout = options.Timeout / 2
	}
	options.Grace = cmp.Or(options.Grace, defaultGrace)
	t := &Tx{pool: pool, options: options, alone: options.Calls == Single, watch: Watch{Timeout: options.Timeout, Grace: options.Grace}}
	var batch pgx.Batch
	batch.BeginTx(pgx.TxOptions{IsoLevel: options.Isolation})
	lockTimeout, idleTimeout := milliseconds(options.LockTimeout), milliseconds(options.Timeout+idleSlack)
	if guarded {
		t.settings.queueLimits(&batch, lockTimeout, idleTimeout)
		t.known = options.Profile.knowledge()
		t.findings = t.known.findings.Load()
		batch.Queue(guard)
		t.queueFirstTenant(&batch)
	} else {
		batch.Queue(`select `+setLimits+`, `+showWarnings, lockTimeout, idleTimeout)
	}
	if first != nil {
		first(&batch)
	}
	err := t.bounded(ctx, func(ctx context.Context) (err error) {
		if t.pooled, err = pool.Acquire(ctx); err != nil {
			return err
		}
		t.conn = t.pooled.Conn()
		results := t.conn.SendBatch(ctx, &batch)
		t.raw = results.Tx()
		return results.Close()
	})
	if err != nil {
		t.Close(ctx)
		return nil, err
	}
	t.conn.PgConn().CustomData()[connKey] = t
	return t, nil
}

func beginInternal(ctx context.Context, pool *pgxpool.Pool) (*Tx, error) {
	return begin(ctx, pool, Options{Isolation: pgx.ReadCommitted, Timeout: pg.Timeout}, false, nil)
}

// RunInternal runs oncepost's own statements in one bounded Read Committed transaction.
// Like [Tx.Commit], it can fail with [ErrUnknown].
func RunInternal(ctx context.Context, pool *pgxpool.Pool, statements func(context.Context, pgx.Tx) error) error {
	t, err := beginInternal(ctx, pool)
	if err != nil {
		return err
	}
	defer t.Close(ctx)
	if err := t.bounded(ctx, func(ctx context.Context) error { return statements(ctx, t.raw) }); err != nil {
		return err
	}
	return t.commit(ctx)
}

// Send runs oncepost's own statements in one round trip.
func (t *Tx) Send(ctx context.Context, queue func(*pgx.Batch)) error {
	var batch pgx.Batch
	queue(&batch)
	return t.send(ctx, &batch)
}

func (t *Tx) send(ctx context.Context, batch *pgx.Batch) error {
	if batch.Len() == 0 {
		return nil
	}
	return t.bounded(ctx, func(ctx context.Context) error { return t.raw.SendBatch(ctx, batch).Close() })
}

// Commit writes the buffered rows and what last queues, then commits. If ctx ends
// with the COMMIT on its way, that is left to finish, and the outcome is [ErrUnknown].
func (t *Tx) Commit(ctx context.Context, last func(*pgx.Batch)) error {
	if err := t.SendQueued(ctx); err != nil {
		return err
	}
	if err := t.checkSharing(ctx, t.called); err != nil {
		return err
	}
	err := t.flush(ctx, func(batch *pgx.Batch) {
		batch.Queue(unguard)
		if last != nil {
			last(batch)
		}
		batch.Queue(`select ` + showWarnings)
	})
	if pg.Code(err) == "34000" { // the guard went with the transaction that it was declared in
		return fmt.Errorf("%w, or ran CLOSE ALL", errEnded)
	} else if err != nil {
		return err
	}
	if err := t.endSettings(ctx); err != nil {
		return err
	}
	failpoint.Reach(failpoint.AfterOutboxWrite)
	if err := t.commit(ctx); err != nil {
		return err
	}
	failpoint.Reach(failpoint.AfterCommit)
	return nil
}

func (t *Tx) commit(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return pg.Blame(pg.Outage, err)
	}
	// Cutting a COMMIT off would cancel its wait for a synchronous standby, or undo work that is all but done.
	var err error
	replied := make(chan struct{})
	go func() {
		defer close(replied)
		err = t.sendCommit(context.WithoutCancel(ctx))
	}()
	var waited <-chan time.Time
	if t.options.CommitWait > 0 {
		waited = time.After(t.options.CommitWait)
	}
	select {
	case <-replied:
		return err
	case <-waited:
		return t.leaveCommit(replied, fmt.Errorf("%s passed", t.options.CommitWait))
	case <-ctx.Done():
	}
	select {
	case <-replied:
		return err
	case <-time.After(t.options.Grace):
		return t.leaveCommit(replied, context.Cause(ctx))
	}
}

func (t *Tx) leaveCommit(replied <-chan struct{}, cause error) error {
	t.committing = replied
	return unknown(fmt.Errorf("PostgreSQL had not answered: %w", cause))
}

func (t *Tx) sendCommit(ctx context.Context) error {
	var reply error
	err := t.bounded(ctx, func(ctx context.Context) error {
		reply = commitOn(ctx, t.conn)
		return reply
	})
	if t.refused(reply) || errors.Is(reply, errAborted) {
		return reply
	}
	return err
}

// refused reports whether the server refused to commit and carried on. Such an
// error is not marked as [pg.MarkInternal], since a deferred constraint is the message's fault.
func (t *Tx) refused(reply error) bool {
	return pg.Code(reply) != "" && pg.Code(reply) != "40003" && !t.conn.IsClosed()
}

func (t *Tx) aborted() bool { return t.conn.PgConn().TxStatus() == 'E' }

// Close rolls back unless the transaction has ended, and frees its connection.
// What is left to do once ctx has ended is done in the background.
func (t *Tx) Close(ctx context.Context) {
	if t.conn == nil || t.gone() != nil {
		return
	}
	t.closed, t.fatal = true, pgx.ErrTxClosed
	if ctx.Err() != nil || t.committing != nil {
		pg.ReleaseAfter(t.pool, t.pooled, func() { t.end(context.WithoutCancel(ctx)) })
	} else {
		t.end(ctx)
		release(t.pool, t.pooled)
	}
}

func (t *Tx) end(ctx context.Context) {
	if t.committing != nil {
		<-t.committing
	}
	delete(t.conn.PgConn().CustomData(), connKey)
	ctx, cancel := context.WithTimeout(ctx, rollbackTimeout)
	defer cancel()
	// The pool destroys a connection that is left in a transaction, so errors need no handling.
	// pgx did not send the COMMIT, so only the server's status says whether there was one.
	if t.raw != nil && t.conn.PgConn().TxStatus() != 'I' {
		_ = t.raw.Rollback(ctx)
	}
	if t.discard {
		_ = t.conn.Close(ctx)
	}
}

func (t *Tx) bounded(ctx context.Context, exchange func(context.Context) error) error {
	if err := t.sendQueued(ctx); err != nil {
		return err
	}
	err := pg.Bounded(ctx, t.pool, max(t.options.LockTimeout+idleSlack, pg.Timeout), exchange)
	if pg.Code(err) == "25006" && t.settings.readOnly {
		return pg.Blame(pg.Message, fmt.Errorf("the handler made the transaction read-only, so its outcome cannot be stored: %w", err))
	}
	t.discard = t.discard || pg.SuggestsReplica(err)
	return err
}

func milliseconds(d time.Duration) string { return strconv.FormatInt(max(d.Milliseconds(), 1), 10) }
