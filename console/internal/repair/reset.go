package repair

import (
	"context"
	"fmt"

	"github.com/oncepost/oncepost/internal/admin"
)

type resetConsumer struct {
	Consumer string              `json:"consumer"`
	Effects  admin.EffectsChoice `json:"effects" doc:"keep, so that recording a finished effect again fails, or repeat, to have its provider called again."`
	resetSteps
}

func (r resetConsumer) plan(ctx context.Context, p *planning) (admin.ResetPlan, error) {
	plan, err := withKafkaIfNeeded(ctx, p, func() (admin.ResetPlan, error) { return p.admin.PlanReset(ctx, r.Consumer, r.Effects) })
	// The plan is shown without the choice, since it explains what there is to choose.
	if err == nil && p.starting && plan.Check() != nil {
		err = badRequestf("Nothing was changed: the consumer has finished effects stored. Give effects as keep or repeat.")
	}
	return plan, err
}

type removeConsumer struct {
	Consumer string `json:"consumer"`
	resetSteps
}

func (r removeConsumer) plan(ctx context.Context, p *planning) (admin.ResetPlan, error) {
	return withKafkaIfNeeded(ctx, p, func() (admin.ResetPlan, error) { return p.admin.PlanRemove(ctx, r.Consumer) })
}

// resetSteps are those that a reset and a removal share.
type resetSteps struct{}

func (resetSteps) describe(reset admin.ResetPlan) Plan {
	verb := "Reset"
	if reset.Remove {
		verb = "Remove"
	}
	// Pruning and retention change the other counts, even with no worker.
	positions := []int64{}
	for _, partition := range reset.Partitions {
		positions = append(positions, partition.From)
	}
	plan := Plan{
		Summary: fmt.Sprintf("%s %s. That cannot be undone.", verb, reset.Consumer), Destructive: true, Count: reset.Rows(),
		basis: []any{reset.Groups, positions, reset.Quarantined, reset.Requests > 0, reset.Effects > 0},
	}
	plan.addAdminNotes(reset.Notes)
	return plan
}

func (resetSteps) run(ctx context.Context, j *job, plan admin.ResetPlan) (admin.ResetResult, string, error) {
	done, err := j.admin.Reset(ctx, j.by, plan, j.stage("receipts and records deleted"))
	if plan.Remove {
		return done, fmt.Sprintf("Removed %s.", done), err
	}
	return done, fmt.Sprintf("Reset %s.", done), err
}
