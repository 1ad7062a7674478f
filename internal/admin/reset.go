package admin

import (
	"context"
	"fmt"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/prose"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	namestore "github.com/oncepost/oncepost/internal/store/name"
	"github.com/oncepost/oncepost/internal/txn"
)

// ResetResult is what a reset or a removal deleted, in all its runs.
type ResetResult = installstore.Reset

// Reset carries out the plan of a reset or a removal, in short transactions. From the first of them to the
// last, the database refuses all work under the name, so nothing ever runs on half of its receipts.
// If it is interrupted, that stays so until it is planned and run again.
func (a *Admin) Reset(ctx context.Context, by By, plan ResetPlan, progress Progress) (ResetResult, error) {
	if err := plan.Check(); err != nil {
		return ResetResult{}, err
	}
	r := reset{
		Admin: a, by: by, plan: plan, progress: progress, receipts: inboxstore.NewStore(a.schema, plan.Consumer),
		run: namestore.ResetRun{Consumer: plan.Consumer, Kind: plan.kind(), ID: uuid.New()},
	}
	if err := r.begin(ctx); err != nil {
		return ResetResult{}, err
	}
	done, err := r.complete(ctx)
	if err != nil {
		return ResetResult{}, fmt.Errorf("stopped after deleting %s, and nothing works under the name until it is finished (%s): %w",
			prose.Plural(r.deleted, "row"), a.names.ResetCommand(r.run.Kind, plan.Consumer), err)
	}
	return done, nil
}

// reset is one run.
type reset struct {
	*Admin
	by       By
	plan     ResetPlan
	run      namestore.ResetRun
	receipts *inboxstore.Store
	progress Progress
	deleted  int64
}

// begin meets every refusal that it can before it stops the name from working.
func (r *reset) begin(ctx context.Context) error {
	found, err := r.surveyConsumer(ctx, r.run.Consumer, r.run.Kind)
	if err == nil && r.plan.Remove {
		// The stored positions decide, so a consumer that goes on after this has lost nothing.
		if err = r.awaitQuietGroups(ctx, found.name.Groups); err == nil {
			err = r.deleteGroups(ctx, found.groupsToDelete)
		}
	}
	if err != nil {
		return err
	}
	return r.transact(ctx, func(ctx context.Context, tx pgx.Tx) error {
		if err := r.names.BeginReset(ctx, tx, r.run); err != nil {
			return err
		}
		expected := namestore.Deleted{Receipts: r.plan.Receipts, Quarantined: r.plan.Quarantined}
		if r.forgetsEffects() {
			expected.Effects = r.plan.Effects
		}
		return r.audit(ctx, tx, r.result(found, expected, false))
	})
}

func (r *reset) forgetsEffects() bool { return !r.plan.Remove && r.plan.EffectsChoice == RepeatEffects }

// complete goes round again if a program of schema version 1 has stored more meanwhile.
func (r *reset) complete(ctx context.Context) (done ResetResult, err error) {
	for err == nil && !done.Finished {
		if err := r.deleteReceipts(ctx); err != nil {
			return done, err
		}
		// Kafka is asked again, since retention has gone on while the receipts went.
		var found consumerSurvey
		if found, err = r.surveyConsumer(ctx, r.run.Consumer, r.run.Kind); err != nil {
			return done, err
		}
		if err := r.deleteGroups(ctx, found.groupsToDelete); err != nil {
			return done, err
		}
		if err := r.deleteQuarantine(ctx, found); err != nil {
			return done, err
		}
		done, err = r.finish(ctx, found)
	}
	return done, err
}

func (r *reset) deleteReceipts(ctx context.Context) error {
	var cursor inboxstore.BatchCursor
	return r.inSteps(ctx, func(ctx context.Context, tx pgx.Tx) (step namestore.Deleted, more bool, err error) {
		var batches []int64
		if batches, cursor, err = r.receipts.NextBatches(ctx, tx, cursor); err != nil || len(batches) == 0 {
			return step, false, err
		}
		if step.Effects, err = r.effects.ReleaseFromReceipts(ctx, tx, batches, r.forgetsEffects()); err != nil {
			return step, false, err
		}
		step.Receipts, err = r.receipts.DeleteBatches(ctx, tx, batches)
		return step, true, err
	})
}

func (r *reset) deleteQuarantine(ctx context.Context, found consumerSurvey) error {
	var last int64
	return r.inSteps(ctx, func(ctx context.Context, tx pgx.Tx) (step namestore.Deleted, more bool, err error) {
		step.Quarantined, last, err = r.positions.DeleteScope(ctx, tx, found.scope, last)
		return step, step.Quarantined > 0, err
	})
}

func (r *reset) inSteps(ctx context.Context, take func(context.Context, pgx.Tx) (step namestore.Deleted, more bool, err error)) error {
	for more := true; more; {
		var step namestore.Deleted
		err := txn.RunInternal(ctx, r.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
			if step, more, err = take(ctx, tx); err == nil {
				_, err = r.names.CountDeleted(ctx, tx, r.run, step)
			}
			return err
		})
		if err != nil {
			return err
		}
		r.deleted += step.Receipts + step.Quarantined
		r.progress.report(r.deleted)
	}
	return nil
}

// finish returns a result that is not Finished if it found more to delete.
func (r *reset) finish(ctx context.Context, found consumerSurvey) (done ResetResult, err error) {
	err = r.transact(ctx, func(ctx context.Context, tx pgx.Tx) error {
		if err := r.names.LockPositions(ctx, tx, r.run.Consumer); err != nil {
			return err
		}
		var step namestore.Deleted
		batches, _, err := r.receipts.NextBatches(ctx, tx, inboxstore.BatchCursor{})
		if err == nil {
			step.Quarantined, _, err = r.positions.DeleteScope(ctx, tx, found.scope, 0)
		}
		if err != nil {
			return err
		}
		total, err := r.names.CountDeleted(ctx, tx, r.run, step)
		if err != nil || len(batches) > 0 || step.Quarantined > 0 {
			return err
		}
		if r.plan.Remove {
			err = r.location.ForgetGroups(ctx, tx, found.name.Groups)
		} else {
			err = r.positions.ResetPositions(ctx, tx, found.scope)
		}
		if err != nil {
			return err
		}
		if err := r.names.EndReset(ctx, tx, r.run); err != nil {
			return err
		}
		done = r.result(found, total, true)
		return r.audit(ctx, tx, done)
	})
	return done, err
}

func (r *reset) result(found consumerSurvey, deleted namestore.Deleted, finished bool) ResetResult {
	return ResetResult{
		Consumer: r.run.Consumer, Removed: r.plan.Remove, Finished: finished, Receipts: deleted.Receipts, Quarantined: deleted.Quarantined,
		Effects: deleted.Effects, Positions: int64(len(found.partitions)), Groups: found.name.Groups,
	}
}

func (r *reset) audit(ctx context.Context, tx pgx.Tx, facts ResetResult) error {
	action := installstore.ConsumerReset
	if r.plan.Remove {
		action = installstore.ConsumerRemove
	}
	return installstore.Record(ctx, tx, r.schema, r.by, action, installstore.Facts{Reset: &facts})
}

func (a *Admin) checkResets(f *findings, s Status) {
	for _, r := range s.resets {
		what := "reset"
		if r.Kind == namestore.Remove {
			what = "removal"
		}
		f.add(false, Attention{"reset-unfinished",
			fmt.Sprintf("The %s of %s began %s ago and has not finished, so nothing works under that name", what, r.Consumer, prose.Duration(s.At.Sub(r.StartedAt))),
			"unless it is still running: " + a.names.ResetCommand(r.Kind, r.Consumer), Subject{Consumer: r.Consumer}})
	}
}
