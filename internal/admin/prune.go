package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	"github.com/oncepost/oncepost/internal/txn"
)

// Pruned counts what was removed.
type Pruned = installstore.Pruned

// PrunePlan is what has passed its retention.
type PrunePlan struct {
	// Receipts has an entry for each consumer whose receipts would be pruned.
	Receipts []inboxstore.Expiry
	// ReceiptsOnly spares delivery records and finished effects.
	ReceiptsOnly bool
}

// PlanPrune covers one consumer's receipts or, for "", all that can be pruned.
func (a *Admin) PlanPrune(ctx context.Context, consumer string) (PrunePlan, error) {
	expiries, err := inboxstore.Expiries(ctx, a.pool, a.schema)
	if err != nil || consumer == "" {
		return PrunePlan{Receipts: expiries}, err
	}
	if expiries = slices.DeleteFunc(expiries, func(e inboxstore.Expiry) bool { return e.Consumer != consumer }); len(expiries) == 0 {
		return PrunePlan{}, notFoundf("consumer %q has no receipts; check its name, or leave --consumer out", consumer)
	}
	return PrunePlan{Receipts: expiries, ReceiptsOnly: true}, nil
}

// Prune removes what has expired by now, in short transactions, and then writes
// one audit entry. As each stage begins it calls stage, if given, with what that
// removes, such as "delivery records".
func (a *Admin) Prune(ctx context.Context, by By, plan PrunePlan, stage func(what string) Progress) (Pruned, error) {
	if stage == nil {
		stage = func(string) Progress { return nil }
	}
	removed, err := a.prune(ctx, plan, stage)
	if removed != (Pruned{}) {
		// What an interrupted run removed is on record too.
		recorded := txn.RunInternal(context.WithoutCancel(ctx), a.pool, func(ctx context.Context, tx pgx.Tx) error {
			return installstore.Record(ctx, tx, a.schema, by, installstore.Prune, installstore.Facts{Pruned: &removed})
		})
		err = cmp.Or(err, recorded)
	}
	if err != nil {
		return removed, fmt.Errorf("stopped after removing %s; it is safe to run again: %w", removed, err)
	}
	return removed, nil
}

func (a *Admin) prune(ctx context.Context, plan PrunePlan, stage func(what string) Progress) (removed Pruned, err error) {
	for _, e := range plan.Receipts {
		count, err := inboxstore.NewStore(a.schema, e.Consumer).NewPruner(a.pool).Prune(ctx, 0, stage("receipts of "+e.Consumer).report)
		if removed.Receipts += count; err != nil {
			return removed, err
		}
	}
	if plan.ReceiptsOnly {
		return removed, nil
	}
	if removed.Deliveries, err = a.outbox.PruneDeliveries(ctx, stage("delivery records").report); err != nil {
		return removed, err
	}
	removed.Effects, err = a.effects.Prune(ctx, a.pool, stage("finished effects").report)
	return removed, err
}
