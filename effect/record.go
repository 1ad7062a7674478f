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
	// fenced found its lease taken over.
	fenced effectstore.Outcome = "fenced"
	// unrecorded was shut down while the database was away.
	unrecorded effectstore.Outcome = "unrecorded"
)

// promptRetries is how often a follow-up is tried at once, after a lost race or an unknown commit.
const promptRetries = 3

var errFenced = errors.New("the lease has gone to someone else")

func finished(answer effectstore.Answer) effectstore.Outcome {
	return effectstore.Outcome(answer.State())
}

// record commits the answer with its follow-up or, failing that, whatever is known.
func (a *attempt) record(ctx context.Context, end effectstore.Ending) effectstore.Outcome {
	if end.Answer != nil {
		err := a.finish(ctx, *end.Answer)
		if err == nil {
			failpoint.Reach(failpoint.EffectAfterOutcome)
			return finished(*end.Answer)
		}
		a.note("follow-up: %s", safetext.Error(err))
		end.Outcome, end.Wait = effectstore.FollowUpFailed, a.kind.backoff(a.claimed.Number)
	}
	end.Detail = a.detail()
	for waiting := a.database.Waiter(); ; {
		var late bool
		err := txn.RunInternal(ctx, a.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
			late, err = a.store.Release(ctx, tx, a.claimed, end)
			return err
		})
		if err == nil {
			waiting.Succeeded()
			if late {
				return fenced
			}
			return end.Outcome
		}
		if waiting.Wait(ctx, err) != nil {
			return unrecorded
		}
	}
}

func (a *attempt) finish(ctx context.Context, answer effectstore.Answer) (err error) {
	select {
	case a.kind.followUps <- struct{}{}:
		defer func() { <-a.kind.followUps }()
	case <-a.calling.Done():
		// A shutdown's last seconds go to storing answers, which is quicker.
		return errShutdown
	}
	for range 1 + promptRetries {
		err = a.followUp(ctx, answer)
		a.metrics.committed(ctx, a.kind.Name, err)
		if err == nil || !errors.Is(err, txn.ErrUnknown) && pg.FaultOf(err) != pg.Contention {
			break
		}
	}
	return err
}

func (a *attempt) followUp(ctx context.Context, answer effectstore.Answer) error {
	// A follow-up that would outlast a shutdown must leave time to store its answer.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(a.calling, func() { cancel(errShutdown) })()

	var state effectstore.State
	tx, err := txn.Begin(ctx, a.pool, txn.Options{Profile: &a.kind.profile, Timeout: a.kind.FollowUpTimeout},
		func(batch *pgx.Batch) { a.store.QueueFence(batch, a.claimed, &state) })
	if err != nil {
		return err
	}
	defer tx.Close()
	switch state {
	case "":
		return errFenced
	case effectstore.Succeeded, effectstore.Declined: // by this attempt, whose commit was unknown
		return tx.Commit(ctx, nil)
	}
	if a.kind.FollowUp != nil {
		err := tx.Call(ctx, a.operation(), func(ctx context.Context, tx pgx.Tx) error {
			return a.kind.FollowUp(ctx, tx, a.effect(), Answer{answer.Declined, bytes.Clone(answer.Body)})
		})
		if err != nil {
			return err
		}
	}
	return tx.Commit(ctx, func(batch *pgx.Batch) { a.store.QueueFinish(batch, a.claimed, answer, a.detail(), a.config.Retention) })
}

// operation gives the follow-up's events and effects stable IDs, and ties them
// to the original receipt. No message has an empty consumer, so none shares them.
func (a *attempt) operation() *txn.Operation {
	return &txn.Operation{
		Identity: identity.Identity{Source: string(identity.Effect), MessageID: a.claimed.Key},
		Batch:    a.claimed.Batch, Slot: a.claimed.Slot, Sent: a.claimed.Origin,
	}
}
