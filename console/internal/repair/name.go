package repair

import (
	"context"
	"fmt"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/prose"
)

type rename struct {
	From string `json:"from" doc:"The name that the consumer has."`
	To   string `json:"to" doc:"A name that nothing has run under."`
}

func (r rename) plan(ctx context.Context, p *planning) (admin.Rename, error) {
	return p.admin.PlanRename(ctx, r.From, r.To)
}

func (rename) describe(moved admin.Rename) Plan {
	plan := Plan{Summary: fmt.Sprintf("Rename %s.", moved), basis: [][]string{moved.Groups}}
	plan.notef("What is stored from now until then moves too. Event IDs and effect keys stay as they are.")
	plan.warnf("Neither name can work while the rows move. After that, workers under the old name stop and its requests fail.")
	return plan
}

func (rename) run(ctx context.Context, j *job, plan admin.Rename) (admin.Rename, string, error) {
	done, err := j.admin.Rename(ctx, j.by, plan)
	return done, fmt.Sprintf("Renamed %s.", done), err
}

type bind struct {
	Group string `json:"group" doc:"The Kafka consumer group."`
	Name  string `json:"name" doc:"The consumer that is to work under it."`
}

func (b bind) plan(ctx context.Context, p *planning) (admin.BindPlan, error) {
	return p.admin.PlanBind(ctx, b.Group, b.Name)
}

func (bind) describe(change admin.BindPlan) Plan {
	b := change.Binding
	plan := Plan{Summary: fmt.Sprintf("Bind %s.", b), Destructive: b.From != ""}
	plan.notef("%s would carry on from its own positions, and where it has none from the group's offsets. What another name has applied is new to it.", b.To)
	if b.From != "" {
		plan.warnf("The workers of %s in this group would stop. To keep its receipts instead, rename it.", b.From)
	}
	// The counts move while the workers run, so only which risks there are must stay the same.
	basis := []string{b.From}
	for _, risk := range change.Risks {
		basis = append(basis, fmt.Sprint(risk.Key, risk.Repeated > 0, risk.Overtaken > 0))
		if risk.Repeated > 0 {
			plan.warnf("%s: up to %s that %s has handled would be applied again, unless %s first seeks to offset %d.",
				risk.Key, prose.Plural(risk.Repeated, "record"), b.From, b.To, risk.HandledUpTo)
		}
		if risk.Overtaken > 0 {
			plan.warnf("%s: new records would overtake up to %s failed or held under %s.", risk.Key, prose.Plural(risk.Overtaken, "record"), b.From)
		}
	}
	plan.basis = basis
	return plan
}

func (bind) run(ctx context.Context, j *job, plan admin.BindPlan) (admin.Binding, string, error) {
	return plan.Binding, fmt.Sprintf("Bound %s.", plan.Binding), j.admin.Bind(ctx, j.by, plan)
}
