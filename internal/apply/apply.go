// Package apply takes one batch of a partition's records from claim to commit.
// [Applier.Apply] is that path, and this file has its steps in order.
//
// Live records and replays from quarantine both come this way. The caller
// fetches and decodes them, so the package knows no Kafka client.
package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/pg"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
	"github.com/oncepost/oncepost/internal/txn"
)

const (
	// A batch of single-message calls takes its row locks in no set order, so it
	// can deadlock. It waits only this long for a lock, rather than keep all its
	// other locks until the server's deadlock_timeout.
	batchLockWait = 100 * time.Millisecond
	maxRetryDelay = time.Minute

	lockNotAvailable = "55P03"
	outOfMemory      = "53200"
)

// Apply gives each record of the batch an outcome, in one transaction that also
// moves the position. It may shorten b.Items. If it returns nil, the items that
// are left have been committed, and b.Position is the stored position.
//
// After an error the caller makes a new batch, from the same first record.
func (a *Applier) Apply(ctx context.Context, permit Permit, b *Batch) error {
	if err := a.prepare(ctx, b); err != nil {
		return err
	}
	options := txn.Options{Profile: &a.sharing.profile, Calls: a.sharing.calls(len(b.Items)), Isolation: a.config.Isolation, Timeout: a.config.Timeout, Grace: stopGrace}
	shortLockWait := options.Calls == txn.Separate
	if shortLockWait {
		options.LockTimeout = min(batchLockWait, a.config.Timeout/2)
	}
	report := a.instruments.begin(ctx, b)
	err := a.transact(ctx, options, b)
	report(err)
	if err == nil {
		b.Bisector.committed(len(b.Items))
		b.forgetPostponements()
		return nil
	}
	if p, asked := postponementIn(err); asked {
		b.planPostponement(p)
		return RetryAfterError(0)
	}
	if shortLockWait && pg.Code(err) == lockNotAvailable {
		err = pg.Blame(pg.Contention, err)
	}
	return a.planRetry(permit, b, err)
}

// prepare decides, before the transaction, which records go to quarantine
// without a call of the handler. What it reads cannot go out of date unnoticed:
// a change to quarantine also changes the position, which transact checks.
func (a *Applier) prepare(ctx context.Context, b *Batch) error {
	if len(b.Items) == 0 {
		return nil // only the position moves, as past a transaction marker
	}
	first := &b.Items[0]
	b.Bisector.startAt(first.place())
	if err := a.matchV1Receipts(ctx, b); err != nil {
		return err
	}
	b.recallPostponements()
	a.matchOriginals(ctx, b)
	if cause := b.Bisector.quarantineCause; cause != nil && first.quarantine == nil {
		first.Quarantine(positionstore.Failed, cause)
		first.quarantine.Attempts, first.quarantine.Errors = b.Bisector.attempts, b.Bisector.errors
		if !isPermanent(cause) {
			first.quarantine.Retry = a.config.Retry
		}
	}
	if !a.config.DisableHolding {
		heldKeys, err := a.heldKeys(ctx, b)
		if err != nil {
			return err
		}
		b.hold(heldKeys, a.config.HoldFailedOnly)
	}
	switch {
	case b.isReplay():
	case b.Automatic:
		b.endAtProbe()
	default:
		b.endAtFailureLimit(int64(a.config.MaxFailures))
	}
	return nil
}

// transact locks the position, claims the receipts, calls the handler, and
// commits the results, the quarantine rows and the new position together.
func (a *Applier) transact(ctx context.Context, options txn.Options, b *Batch) error {
	b.culprit = noCulprit
	var receipts *inboxstore.ReceiptBatch
	tx, err := txn.Begin(ctx, a.pool, options, func(first *pgx.Batch) {
		a.positions.QueueCheck(first, &b.Position)
		receipts = a.inbox.QueueClaim(first, b.distinctEntries())
	})
	if err != nil {
		return err
	}
	defer tx.Close(ctx)
	if err := tx.Send(ctx, receipts.QueueCompare); err != nil {
		return err
	}
	b.quarantineConflicts(a.config.TopicsShareIDs)
	failpoint.Reach(failpoint.AfterClaim)

	var firstUnhandled *Item
	err = tx.Supervise(ctx, a.instruments.watchdog, func() (err error) {
		firstUnhandled, err = a.callHandlers(ctx, tx, b, receipts)
		return err
	})
	b.noteAbandonedBatch(err)
	b.blameQueuedWrite(err)
	if _, asked := postponementIn(err); asked {
		return cmp.Or(tx.CheckFailedCall(ctx), err)
	}
	if err != nil {
		return err
	}
	b.culprit = noCulprit
	if err := b.collectResults(); err != nil {
		return err
	}
	failpoint.Reach(failpoint.AfterBusinessWrite)

	a.updatePosition(b)
	return tx.Commit(ctx, func(last *pgx.Batch) {
		if firstUnhandled != nil {
			receipts.QueueReleaseFrom(last, firstUnhandled.Entry.Slot)
		}
		receipts.QueueResults(last, &inboxstore.Origin{Topic: b.Position.Topic, Partition: b.Position.Partition})
		a.queueQuarantineChanges(last, b)
		a.positions.QueueSave(last, &b.Position)
	})
}

// collectResults copies what the handler said of each message to its receipt.
func (b *Batch) collectResults() error {
	for i := range b.Items {
		if it := &b.Items[i]; it.isNew() {
			attempt := it.Message.Attempt()
			if len(attempt.Result) > inboxstore.MaxResult {
				b.culprit = i
				return Permanent(fmt.Errorf("the result is %d bytes long, over the limit of %d", len(attempt.Result), inboxstore.MaxResult))
			}
			it.Entry.Refused, it.Entry.Result, it.Entry.OtherKeys = attempt.Refused, attempt.Result, attempt.operation.OtherKeys()
		}
	}
	return nil
}

// updatePosition brings the offset, the counts of held and failed records, and
// any pause that follows from them, up to date with the batch.
func (a *Applier) updatePosition(b *Batch) {
	p, wasOpen, before := &b.Position, b.Position.Pause == positionstore.Failures, b.Usage.Records
	for i := range b.Items {
		it := &b.Items[i]
		held := it.QuarantineID != 0 && !it.MayBeOvertaken
		switch holds := it.quarantine != nil && it.quarantine.Holds; {
		case holds && !held:
			p.Held++
		case held && !holds:
			p.ReplayDue = true // for the records behind it
		}
		if it.quarantine != nil && it.QuarantineID == 0 {
			b.Usage.Add(it.quarantine)
		}
		// A replay that fails again is no new failure, but one that works shows that the fault is fixed.
		if failures := it.failuresInARow(p.Failures); failures == 0 || !b.isReplay() {
			p.Failures = failures
		}
	}
	if wasOpen && b.isReplay() && !b.Automatic && p.Failures == 0 {
		p.ReplayDue = true // a replay ends by checking the limits
	}
	if !b.isReplay() {
		p.NextOffset, p.LeaderEpoch = b.OffsetAfter(len(b.Items))
	}
	if !b.isReplay() || b.Automatic {
		a.pauseAtLimits(p, &b.Usage, b.Usage.Records > before)
	}
	b.closesBreaker = wasOpen && p.Pause != positionstore.Failures
}

// queueQuarantineChanges stores the records that go to quarantine or stay there,
// and deletes the rows of replayed records that now have another outcome.
func (a *Applier) queueQuarantineChanges(last *pgx.Batch, b *Batch) {
	var resolved []int64
	var kept []*positionstore.Quarantined
	for i := range b.Items {
		if it := &b.Items[i]; it.quarantine != nil {
			kept = append(kept, it.quarantine)
		} else if it.QuarantineID != 0 {
			resolved = append(resolved, it.QuarantineID)
		}
	}
	a.positions.QueueQuarantine(last, &b.Position, kept)
	a.positions.QueueResolve(last, resolved)
	a.queueEditedIdentities(last, b)
	if b.closesBreaker {
		a.positions.QueueRetryNow(last, b.Position.Key)
	}
}

// RetryAfterError asks for the next batch after this wait. The failure has been
// dealt with: that batch will be smaller, or another attempt, or quarantine its first record.
type RetryAfterError time.Duration

func (r RetryAfterError) Error() string { return "retry after " + time.Duration(r).String() }

// planRetry tells the limiter and the bisector of a failed transaction. It
// returns err itself for an outage or contention, which cost no attempt.
func (a *Applier) planRetry(permit Permit, b *Batch, err error) error {
	// All open transactions share the server's lock table. When it is full they back off together, as from a deadlock.
	lockTableFull := pg.Code(err) == outOfMemory
	if lockTableFull {
		a.limiter.backOff(permit)
	}
	switch fault := pg.FaultOf(err); {
	case errors.Is(err, txn.ErrRestart):
		return RetryAfterError(0)
	case fault == pg.Contention:
		a.limiter.backOff(permit)
	case fault == pg.Outage:
		// If one message met the outage, a smaller batch lets those before it commit.
		if len(b.Items) > 1 && (b.culprit > 0 || b.culprit == unknownCulprit || lockTableFull) {
			b.Bisector.failed(len(b.Items), b.culprit)
			return RetryAfterError(0)
		}
		// An automatic retry must not stop the partition, so it waits for its next time. That is no attempt.
		if b.Automatic && b.isReplay() && b.culprit != noCulprit {
			b.Bisector.noteError(err)
			b.Bisector.giveUp(err)
			return RetryAfterError(0)
		}
	case len(b.Items) > 1:
		b.Bisector.failed(len(b.Items), b.culprit)
		return RetryAfterError(0)
	case len(b.Items) == 1 && b.Items[0].quarantine == nil:
		return a.countAttempt(b, err)
	}
	return err
}

// countAttempt follows the failure of a message that was alone in its transaction.
func (a *Applier) countAttempt(b *Batch, err error) RetryAfterError {
	ambiguous, maxAttempts := errors.Is(err, txn.ErrCutOff) || pg.Ambiguous(err), a.config.MaxAttempts
	if b.Automatic {
		// A retried message has already failed beyond doubt, and other keys wait while it runs.
		ambiguous, maxAttempts = ambiguous && !b.isReplay(), 1
	}
	if !b.Bisector.failedAlone(err, ambiguous, maxAttempts) {
		return 0
	}
	a.instruments.attemptFailed(b, err)
	doublings := min(max(b.Bisector.attempts-1, 0), 20)
	return RetryAfterError(min(min(a.config.RetryDelay, maxRetryDelay)<<doublings, maxRetryDelay))
}
