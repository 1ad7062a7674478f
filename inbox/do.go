package inbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/request"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	"github.com/oncepost/oncepost/internal/txn"
)

const (
	// After a deadlock or a serialization failure, work gets this many attempts even if one takes longer than Wait.
	minContentionAttempts = 3
	// A claim's context ends this long after the server's lock_timeout. The server's
	// should fire first, because pgx closes a connection whose context has ended.
	lockTimeoutMargin = 250 * time.Millisecond
	// A commit gets at least this long to answer, or a short Wait would make healthy ones unknown.
	minCommitWait = time.Second
)

// Func does an operation's work in tx, which it cannot commit. An error or a
// panic rolls everything back and stores nothing. It may run again after a
// rollback, so it must change nothing outside tx: enqueue events and effects.
//
// It runs on a goroutine of its own. If it does not return when ctx ends, it
// loses its connection, and [Inbox.Do] returns without it.
type Func func(ctx context.Context, tx pgx.Tx) (Result, error)

// Do runs work unless the identity already has a receipt, and commits the
// receipt, the writes and the result together.
//
// It retries deadlocks, serialization failures and lost connections for up to
// [Config.Wait]. If a commit's reply is lost or takes longer than Wait, or its wait for
// a synchronous standby is cancelled, it claims the identity again on the primary until
// that settles the matter or ctx's deadline passes; with no deadline, for Wait more.
//
// It returns within about 200ms of the end of ctx. A COMMIT on its way is then left
// to finish, and the outcome is [Unknown].
func (b *Inbox) Do(ctx context.Context, id Identity, fingerprint []byte, work Func) Report {
	ctx, details := request.Take(ctx)
	full, err := b.fullIdentity(id)
	ctx, finish := b.instruments.startOperation(ctx, full)
	var report Report
	switch {
	case err != nil:
		report = Report{Outcome: RolledBack, Cause: err}
	case b.pool == nil:
		report = Report{Outcome: Unknown, Cause: errNoPool}
	default:
		c := call{Inbox: b, id: full, fingerprint: fingerprint, request: details, work: work, retryUntil: time.Now().Add(b.config.Wait)}
		if report = c.run(ctx); report.Cause == nil {
			b.recordRetentionOnce(ctx)
		}
	}
	report.Identity = id
	finish(report)
	return report
}

// call is the state of one Do.
type call struct {
	*Inbox
	id          identity.Identity
	fingerprint []byte
	request     request.Details
	work        Func
	retryUntil  time.Time

	// unknownCommit is the error of the first COMMIT whose reply was lost.
	unknownCommit error
	// unconfirmed describes the last new receipt whose COMMIT got no reply, so that a
	// later attempt that finds it can tell that this call, and no other, applied it.
	unconfirmed struct {
		batch  int64
		repeat bool
	}
}

func (c *call) run(ctx context.Context) Report {
	release, err := c.limiter.acquire(ctx, c.id, c.config.Wait)
	if err != nil {
		return Report{Outcome: Unknown, Cause: err}
	}
	defer release()

	delays := backoff.ExponentialBackOff{InitialInterval: 2 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: 250 * time.Millisecond}
	for attempts := 1; ; attempts++ {
		report := c.attempt(ctx)
		if report.Cause == nil || report.Outcome == Conflict {
			return report
		}
		if attempts == 1 && c.mendSequences(ctx, report.Cause) {
			continue
		}
		if errors.Is(report.Cause, txn.ErrUnknown) {
			c.noteUnknownCommit(ctx, report.Cause)
		}
		if delay := delays.NextBackOff(); c.worthRetrying(report, attempts, delay) && outage.Sleep(ctx, delay) == nil {
			continue
		}
		report.Cause = c.withMigrateHint(report.Cause)
		if report.Outcome == Unknown && c.unknownCommit != nil && !errors.Is(report.Cause, txn.ErrUnknown) {
			report.Cause = fmt.Errorf("%w; settling it failed: %w", c.unknownCommit, report.Cause)
		}
		return report
	}
}

func (c *call) noteUnknownCommit(ctx context.Context, cause error) {
	c.instruments.recordUnknownCommit(ctx, c.id, cause)
	if c.unknownCommit != nil {
		return
	}
	c.unknownCommit, c.retryUntil = cause, time.Now().Add(c.config.Wait)
	if deadline, ok := ctx.Deadline(); ok {
		c.retryUntil = deadline
	}
}

func (c *call) worthRetrying(report Report, attempts int, delay time.Duration) bool {
	inTime := time.Until(c.retryUntil) > delay
	switch pg.FaultOf(report.Cause) {
	case pg.Contention:
		return inTime || attempts < minContentionAttempts
	case pg.Outage:
		return inTime && !isUnmigrated(report.Cause)
	default:
		return false
	}
}

// attempt is one transaction. Until its claim succeeds, an earlier attempt may have
// applied the operation, so a failure before then is Unknown and never RolledBack.
func (c *call) attempt(ctx context.Context) Report {
	wait := min(max(time.Until(c.retryUntil), c.config.Wait/10), c.config.Wait)
	claiming, cancel := context.WithTimeout(ctx, wait+lockTimeoutMargin)
	defer cancel()
	r := receipt{id: c.id}
	perCaller := receipt{id: perCallerIdentity(c.id, c.request.Caller)}
	options := txn.Options{
		Profile: &c.profile, Isolation: c.config.Isolation, Timeout: c.config.Timeout, LockTimeout: wait, CommitWait: max(c.config.Wait, minCommitWait),
		Tenant: c.id.Tenant,
	}
	tx, err := txn.Begin(claiming, c.pool, options, func(b *pgx.Batch) {
		c.queueClaim(b, &r)
		if c.request.KeyPerCaller {
			c.receipts.QueueRead(b, perCaller.id, &perCaller.stored)
		}
	})
	if err == nil {
		defer tx.Close(ctx)
		r, err = c.chooseReceipt(ctx, tx, r, perCaller)
	}
	switch {
	case err != nil:
		return Report{Outcome: Unknown, Cause: fmt.Errorf("claim the identity: %w", err)}
	case !r.isNew():
		return c.replay(ctx, tx, r)
	}
	failpoint.Reach(failpoint.AfterClaim)
	return c.apply(ctx, tx, r)
}

// queueClaim stores the hash that a process of schema version 1 would, so that a
// retry is a repeat whichever version it reaches during an upgrade.
func (c *call) queueClaim(b *pgx.Batch, r *receipt) {
	content := c.request.FingerprintV1
	if content == nil {
		content = c.fingerprint
	}
	c.receipts.QueueClaim(b, r.id, inboxstore.HashOf(content), &r.newBatch, &r.firstName)
}

func (c *call) apply(ctx context.Context, tx *txn.Tx, r receipt) Report {
	var result Result
	operation := &txn.Operation{Identity: r.id.Under(r.firstName), Batch: r.newBatch, Slot: inboxstore.SingleSlot}
	work := func(ctx context.Context, tx pgx.Tx) (err error) {
		if result, err = c.work(ctx, tx); err != nil {
			return err
		}
		return result.check()
	}
	err := c.instruments.watchdog.Admit(&operation.Identity)
	if err == nil {
		err = tx.Supervise(ctx, c.instruments.watchdog, func() error { return tx.Call(ctx, operation, work) })
	}
	if err == nil {
		failpoint.Reach(failpoint.AfterBusinessWrite)
		outcome := inboxstore.Outcome{Refused: result.Refused, Result: result.Value, Content: inboxstore.HashOf(c.fingerprint), Owner: c.request.ForReceipt()}
		outcome.Keys = operation.OtherKeys()
		err = tx.Commit(ctx, func(b *pgx.Batch) { c.receipts.QueueResult(b, r.newBatch, c.id.Consumer, outcome) })
		if errors.Is(err, txn.ErrUnknown) {
			c.unconfirmed.batch, c.unconfirmed.repeat = r.newBatch, result.Repeat
			return Report{Outcome: Unknown, Cause: err}
		}
	}
	if err != nil {
		return Report{Outcome: RolledBack, Cause: err}
	}
	return reportOf(result)
}

// replay answers from a stored receipt. That usually writes nothing, and so waits for
// no disk. After a lost COMMIT reply, or with a synchronous standby, the receipt may be
// visible and not yet durable. Then it locks the receipt and commits, which waits until it is.
func (c *call) replay(ctx context.Context, tx *txn.Tx, r receipt) Report {
	stored := r.stored
	if stored.SyncStandby || c.unknownCommit != nil {
		if err := tx.Commit(ctx, func(b *pgx.Batch) { c.receipts.QueueLock(b, r.id) }); err != nil {
			return Report{Outcome: Unknown, Cause: fmt.Errorf("confirm the receipt: %w", err)}
		}
	}
	// The sender is checked first, so that another caller cannot learn whether its content matches.
	if err := c.request.MayRead(stored.Owner); err != nil || !stored.Matches(c.fingerprint, c.request.FingerprintV1) {
		return Report{Outcome: Conflict, Cause: err}
	}
	result := replayedResult(stored)
	if stored.Batch == c.unconfirmed.batch { // the lost commit was ours, and it did happen
		result.Repeat = c.unconfirmed.repeat
	}
	return reportOf(result)
}

// isUnmigrated reports whether err is about a missing schema, table or column.
func isUnmigrated(err error) bool {
	code := pg.Code(err)
	return code == "3F000" || code == "42P01" || code == "42703"
}

func (b *Inbox) withMigrateHint(err error) error {
	if isUnmigrated(err) && pg.FaultOf(err) == pg.Outage {
		return fmt.Errorf("%w; run: oncepost migrate --schema %s", err, b.schema)
	}
	return err
}
