package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/oncepost/oncepost/internal/identity"
	"github.com/oncepost/oncepost/internal/safetext"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	"github.com/oncepost/oncepost/internal/txn"
)

type (
	// Rename is what moves to a consumer's new name. It is both the plan and the result.
	Rename = installstore.Rename
	// Binding hands a Kafka group from one consumer name to another.
	Binding = installstore.Binding
)

// PlanRename counts what would move, or says why the rename is refused.
func (a *Admin) PlanRename(ctx context.Context, from, to string) (Rename, error) {
	if err := errors.Join(safetext.Check("the old name", from, identity.MaxName), safetext.Check("the new name", to, identity.MaxName)); err != nil {
		return Rename{}, invalidf("%w", err)
	}
	return a.names.PlanRename(ctx, a.pool, from, to)
}

// Rename also moves what was stored after the plan was made. Neither name can work meanwhile.
func (a *Admin) Rename(ctx context.Context, by By, plan Rename) (done Rename, err error) {
	err = txn.RunUnbounded(ctx, a.pool, func(ctx context.Context, tx pgx.Tx) (err error) {
		if err := a.names.LiftStatementTimeout(ctx, tx); err != nil {
			return err
		}
		if done, err = a.names.Rename(ctx, tx, plan.From, plan.To); err != nil {
			return err
		}
		return installstore.Record(ctx, tx, a.schema, by, installstore.ConsumerRename, installstore.Facts{Rename: &done})
	})
	if err != nil {
		return Rename{}, fmt.Errorf("%w; a rename happens whole or not at all, and it is safe to run again", err)
	}
	return done, nil
}

// BindPlan is a change of binding, with what it risks.
type BindPlan struct {
	Binding Binding
	Risks   []BindRisk
}

// BindRisk is what could go wrong on one partition, since the new name sees
// neither the receipts nor the quarantine of the old.
type BindRisk struct {
	// Key is the old name's.
	Key PartitionKey
	// Repeated is how far the new name's position is behind HandledUpTo, the old
	// name's. Up to so many records would be applied again.
	Repeated, HandledUpTo int64
	// Overtaken is at most how many failed or held records new ones of their keys would pass.
	Overtaken int64
}

// PlanBind compares the positions of the name with those of the group's present one.
func (a *Admin) PlanBind(ctx context.Context, group, name string) (plan BindPlan, err error) {
	if err := errors.Join(safetext.Check("the group", group, identity.MaxGroup), safetext.Check("the name", name, identity.MaxName)); err != nil {
		return plan, invalidf("%w", err)
	}
	from, err := a.names.BoundTo(ctx, a.pool, group)
	if err != nil {
		return plan, err
	}
	if from == name {
		return plan, invalidf("group %q is already bound to %q", group, name)
	}
	plan.Binding = Binding{Group: group, From: from, To: name}
	if from != "" {
		plan.Risks, err = a.bindRisks(ctx, plan.Binding)
	}
	return plan, err
}

func (a *Admin) bindRisks(ctx context.Context, b Binding) (risks []BindRisk, err error) {
	positions, err := a.storedPositions(ctx, PositionFilter{})
	next := map[PartitionKey]int64{}
	for _, p := range positions {
		next[p.Key] = p.NextOffset
	}
	for _, p := range positions {
		if p.Consumer != b.From {
			continue
		}
		risk := BindRisk{Key: p.Key, HandledUpTo: p.NextOffset, Overtaken: p.Held}
		if resumeAt, found := next[PartitionKey{Consumer: b.To, Topic: p.Topic, Partition: p.Partition}]; found {
			risk.Repeated = max(p.NextOffset-resumeAt, 0)
		}
		if risk.Repeated > 0 || risk.Overtaken > 0 {
			risks = append(risks, risk)
		}
	}
	return risks, err
}

// Bind changes nothing if the group has gone to a third name since the plan was made.
func (a *Admin) Bind(ctx context.Context, by By, plan BindPlan) error {
	b := plan.Binding
	return a.transact(ctx, func(ctx context.Context, tx pgx.Tx) error {
		if err := a.names.Bind(ctx, tx, b.Group, b.From, b.To); err != nil {
			return err
		}
		return installstore.Record(ctx, tx, a.schema, by, installstore.ConsumerBind, installstore.Facts{Binding: &b})
	})
}
