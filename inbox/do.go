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
	// A function slower than Wait still gets this many tries at a lost race.
	minRaces = 3
	// The server's lock timeout gets this head start on ours, which would cost the connection.
	lockSlack = 250 * time.Millisecond
)

// Func does an operation's work in tx, which it cannot commit. An error or a
// panic rolls everything back and stores nothing. It may run again after a
// rollback, so it must change nothing outside tx: enqueue events and effects.
type Func func(ctx context.Context, tx pgx.Tx) (Result, error)

// Do runs work unless the identity already has a receipt, and commits the
// receipt, the writes and the result together.
//
// It retries deadlocks, serialization failures and lost connections for up to
// [Config.Wait]. If a commit's reply is lost, it claims the identity again on
// the primary until that settles the matter or ctx's deadline passes; with no
// deadline, for Wait more. The end of ctx does not interrupt a COMMIT on its
// way, which a silent server can stretch to Wait plus 5s, or 10s if that is more.
func (b *Inbox) Do(ctx context.Context, id Identity, fingerprint []byte, work Func) Report {
	ctx, details := request.Take(ctx)
	full, err := b.qualify(id)
	ctx, finish := b.signals.start(ctx, full)
	var report Report
	switch {
	case err != nil:
		report = Report{Outcome: RolledBack, Cause: err}
	case b.pool == nil:
		report = Report{Outcome: Unknown, Cause: errNoPool}
	default:
		c := call{Inbox: b, id: full, fingerprint: fingerprint, request: details, work: work, giveUp: time.Now().Add(b.config.Wait)}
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
	giveUp      time.Time

	// lost is set once a commit's fate has been unknown.
	lost error
	// unconfirmed is what this call last tried to commit and heard nothing of.
	unconfirmed struct {
		batch  int64
		repeat bool
	}
}

func (c *call) run(ctx context.Context) Report {
	release, err := c.turns.take(ctx, c.id, c.config.Wait)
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
		if errors.Is(report.Cause, txn.ErrUnknown) {
			c.noteLostCommit(ctx, report.Cause)
		}
		if delay := delays.NextBackOff(); c.worthRetrying(report, attempts, delay) && outage.Sleep(ctx, delay) == nil {
			continue
		}
		report.Cause = c.advise(report.Cause)
		if report.Outcome == Unknown && c.lost != nil && !errors.Is(report.Cause, txn.ErrUnknown) {
			report.Cause = fmt.Errorf("%w; settling it failed: %w", c.lost, report.Cause)
		}
		return report
	}
}

func (c *call) noteLostCommit(ctx context.Context, cause error) {
	c.signals.lostCommit(ctx, c.id, cause)
	if c.lost != nil {
		return
	}
	c.lost, c.giveUp = cause, time.Now().Add(c.config.Wait)
	if deadline, ok := ctx.Deadline(); ok {
		c.giveUp = deadline
	}
}

func (c *call) worthRetrying(report Report, attempts int, delay time.Duration) bool {
	inTime := time.Until(c.giveUp) > delay
	switch pg.FaultOf(report.Cause) {
	case pg.Contention:
		return inTime || attempts < minRaces
	case pg.Outage:
		return inTime && !unmigrated(report.Cause)
	default:
		return false
	}
}

// attempt is one transaction. Until it has won the claim it knows nothing of
// other attempts, so a failure before then is Unknown and never RolledBack.
func (c *call) attempt(ctx context.Context) Report {
	wait := min(max(time.Until(c.giveUp), c.config.Wait/10), c.config.Wait)
	claiming, cancel := context.WithTimeout(ctx, wait+lockSlack)
	defer cancel()
	at := place{id: c.id}
	own := place{id: callersOwn(c.id, c.request.Caller)}
	options := txn.Options{Profile: &c.profile, Isolation: c.config.Isolation, Timeout: c.config.Timeout, LockTimeout: wait}
	tx, err := txn.Begin(claiming, c.pool, options, func(b *pgx.Batch) {
		c.queueClaim(b, &at)
		if c.request.KeyPerCaller {
			c.receipts.QueueRead(b, own.id, &own.stored)
		}
	})
	if err == nil {
		defer tx.Close()
		at, err = c.choose(ctx, tx, at, own)
	}
	switch {
	case err != nil:
		return Report{Outcome: Unknown, Cause: fmt.Errorf("claim the identity: %w", err)}
	case at.batch == 0:
		return c.replay(ctx, tx, at)
	}
	failpoint.Reach(failpoint.AfterClaim)
	return c.apply(ctx, tx, at)
}

// queueClaim stores the hash that a process of schema version 1 would, so that a
// retry is a repeat whichever version it reaches during an upgrade.
func (c *call) queueClaim(b *pgx.Batch, at *place) {
	content := c.request.FingerprintV1
	if content == nil {
		content = c.fingerprint
	}
	c.receipts.QueueClaim(b, at.id, inboxstore.HashOf(content), &at.batch, &at.firstName)
}

func (c *call) apply(ctx context.Context, tx *txn.Tx, at place) Report {
	var result Result
	operation := &txn.Operation{Identity: at.id.Under(at.firstName), Batch: at.batch, Slot: inboxstore.SingleSlot}
	err := tx.Call(ctx, operation, func(ctx context.Context, tx pgx.Tx) (err error) {
		if result, err = c.work(ctx, tx); err != nil {
			return err
		}
		return result.check()
	})
	if err == nil {
		failpoint.Reach(failpoint.AfterBusinessWrite)
		outcome := inboxstore.Outcome{Refused: result.Refused, Result: result.Value, Content: inboxstore.HashOf(c.fingerprint), Owner: c.request.Stored()}
		err = tx.Commit(ctx, func(b *pgx.Batch) { c.receipts.QueueResult(b, at.batch, c.id.Consumer, outcome) })
		if errors.Is(err, txn.ErrUnknown) {
			c.unconfirmed.batch, c.unconfirmed.repeat = at.batch, result.Repeat
			return Report{Outcome: Unknown, Cause: err}
		}
	}
	if err != nil {
		return Report{Outcome: RolledBack, Cause: err}
	}
	return reportOf(result)
}

// replay usually writes nothing, and so waits for no disk. It writes when it
// settles a lost commit or there is a synchronous standby, so that its answer
// is as durable as the first one would have been.
func (c *call) replay(ctx context.Context, tx *txn.Tx, at place) Report {
	stored := at.stored
	if stored.Mirrored || c.lost != nil {
		if err := tx.Commit(ctx, func(b *pgx.Batch) { c.receipts.QueueWrite(b, at.id) }); err != nil {
			return Report{Outcome: Unknown, Cause: fmt.Errorf("confirm the receipt: %w", err)}
		}
	}
	// The sender comes first, so that a stranger learns nothing of the content.
	if err := c.request.MayRead(stored.Owner); err != nil || !stored.Matches(c.fingerprint, c.request.FingerprintV1) {
		return Report{Outcome: Conflict, Cause: err}
	}
	result := replayOf(stored)
	if stored.Batch == c.unconfirmed.batch { // the lost commit was ours, and it did happen
		result.Repeat = c.unconfirmed.repeat
	}
	return reportOf(result)
}

// unmigrated reports a missing schema, table or column.
func unmigrated(err error) bool {
	code := pg.Code(err)
	return code == "3F000" || code == "42P01" || code == "42703"
}

func (b *Inbox) advise(err error) error {
	if unmigrated(err) && pg.FaultOf(err) == pg.Outage {
		return fmt.Errorf("%w; run: oncepost migrate --schema %s", err, b.schema)
	}
	return err
}
