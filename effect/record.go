package effect

import (
	"bytes"
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/safetext"
	effectstore "github.com/oncepost/oncepost/internal/store/effect"
	"github.com/oncepost/oncepost/internal/txn"
)

// Outcomes that only the runner sees.
const (
	// fenced means that another runner had taken over the lease.
	fenced effectstore.Outcome = "fenced"
	// unrecorded means that the runner stopped while the database was unreachable.
	unrecorded effectstore.Outcome = "unrecorded"
)

// immediateRetries is how often a follow-up is tried again without a wait, after a deadlock,
// a serialization failure or an unknown commit.
const immediateRetries = 3

var errFenced = errors.New("the lease has gone to someone else, or the job was cancelled")

func finished(answer effectstore.Answer) effectstore.Outcome {
	return effectstore.Outcome(answer.State())
}

// record commits the answer with its follow-up. If there is no answer, or the
// follow-up fails, it stores how the attempt ended and gives up the lease.
func (a *attempt) record(ctx context.Context, end effectstore.AttemptEnd) effectstore.Outcome {
	if end.Answer != nil {
		err := a.finish(ctx, *end.Answer)
		if err == nil {
			failpoint.Reach(failpoint.EffectAfterOutcome)
			return finished(*end.Answer)
		}
		step := "follow-up"
		end.Outcome, end.Wait = effectstore.FollowUpFailed, a.kind.backoff(a.claimed.Number)
		if a.hasWork() {
			step, end.Outcome, end.Answer = "work", effectstore.WorkFailed, nil
		}
		a.note("%s: %s", step, safetext.Error(err))
	}
	end.Detail = a.detail()
	for waiting := a.runner.database.Waiter(); ; {
		var wasFenced bool
		err := txn.RunInternal(ctx, a.runner.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
			wasFenced, err = a.runner.store.Release(ctx, tx, a.claimed, end)
			return err
		})
		if err == nil {
			waiting.Succeeded()
			if wasFenced {
				return fenced
			}
			return end.Outcome
		}
		if waiting.Wait(ctx, err) != nil {
			return unrecorded
		}
	}
}

// finish runs the follow-up, or a local job's work, once a slot is free.
func (a *attempt) finish(ctx context.Context, answer effectstore.Answer) (err error) {
	select {
	case a.kind.followUpSlots <- struct{}{}:
		defer func() { <-a.kind.followUpSlots }()
	case <-a.calling.Done():
		// Little time is left. Storing the answer alone is quicker, and another runner will do the follow-up.
		return errShutdown
	}
	for range 1 + immediateRetries {
		err = a.followUp(ctx, answer)
		a.runner.instruments.countCommit(ctx, a.kind.Name, err)
		if err == nil || !errors.Is(err, txn.ErrUnknown) && pg.FaultOf(err) != pg.Contention {
			break
		}
	}
	return err
}

func (a *attempt) followUp(ctx context.Context, answer effectstore.Answer) error {
	// A shutdown cancels the follow-up while there is still time to store the answer.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(a.calling, func() { cancel(errShutdown) })()

	var state effectstore.State
	options := txn.Options{Profile: &a.kind.profile, Tenant: a.claimed.Tenant, Timeout: a.kind.FollowUpTimeout}
	if a.kind.isLocal() {
		options.Timeout = a.kind.Timeout
	}
	tx, err := txn.Begin(ctx, a.runner.pool, options, func(batch *pgx.Batch) { a.runner.store.QueueLock(batch, a.claimed, &state) })
	if err != nil {
		return err
	}
	defer tx.Close(ctx)
	switch state {
	case "":
		return errFenced
	case effectstore.Succeeded, effectstore.Declined:
		// The previous try's commit, whose outcome was unknown, went through.
		return tx.Commit(ctx, nil)
	}
	operation := a.operation()
	if a.kind.FollowUp != nil || a.hasWork() {
		if err := a.callFollowUp(ctx, tx, operation, answer); err != nil {
			return err
		}
	}
	return tx.Commit(ctx, func(batch *pgx.Batch) {
		a.runner.store.QueueFinish(batch, a.claimed, answer, a.detail(), a.runner.config.Retention)
		a.runner.store.QueueKeys(batch, a.claimed, operation.OtherKeys())
	})
}

func (a *attempt) callFollowUp(ctx context.Context, tx *txn.Tx, operation *txn.Operation, answer effectstore.Answer) error {
	effect := a.effect()
	if err := a.kind.followUps.Admit(&operation.Identity); err != nil {
		return err
	}
	return tx.Supervise(ctx, a.kind.followUps, func() error {
		return tx.Call(ctx, operation, func(ctx context.Context, tx pgx.Tx) error {
			if a.kind.isLocal() {
				return a.kind.Work(ctx, tx, effect)
			}
			return a.kind.FollowUp(ctx, tx, effect, Answer{answer.Declined, bytes.Clone(answer.Body)})
		})
	})
}

// followUpOf is the identity of an effect's follow-up or work. Its consumer is empty, as no message's is, so derived IDs cannot collide.
func followUpOf(key string) identity.Identity {
	return identity.Identity{Source: string(identity.Effect), MessageID: key}
}

// operation gives the follow-up's events and effects stable IDs, and ties them to the original receipt and tenant.
func (a *attempt) operation() *txn.Operation {
	return &txn.Operation{
		Identity: followUpOf(a.claimed.Key), Tenant: a.claimed.Tenant,
		Batch: a.claimed.Batch, Slot: a.claimed.Slot, Sent: a.claimed.Origin,
	}
}
