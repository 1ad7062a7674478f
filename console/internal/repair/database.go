package repair

import (
	"context"
	"fmt"

	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/prose"
)

// locationBasis tells a plan for one database from that for another at the same address.
func locationBasis(l admin.LocationPlan) []string {
	return []string{l.ID.String(), l.Server, l.CopyCause}
}

type replaceDatabase struct {
	NothingLost bool `json:"nothing_lost" doc:"It has all that the original committed, as after a planned move, so effects need not pause."`
}

func (replaceDatabase) plan(ctx context.Context, p *planning) (admin.LocationPlan, error) {
	return p.admin.PlanReplaceOriginal(ctx)
}

func (r replaceDatabase) describe(l admin.LocationPlan) Plan {
	plan := Plan{Summary: "Let this copy replace its original.", Destructive: true, basis: locationBasis(l)}
	plan.notef("This database is a copy: %s.", l.CopyCause)
	plan.warnf("Its relay would publish %s and fire %s, and its workers would join the original's groups. Stop all that runs on the original first.",
		prose.Plural(l.Events, "waiting event"), prose.Plural(l.Timers, "timer"))
	if r.NothingLost {
		plan.warnf("%s would go on. A call that the original made and this copy lacks would be made again.", prose.Plural(l.Effects, "unfinished effect"))
	} else {
		plan.notef("Effects would pause, as after a restore.")
	}
	return plan
}

func (r replaceDatabase) run(ctx context.Context, j *job, plan admin.LocationPlan) (admin.LocationPlan, string, error) {
	err := j.admin.ReplaceOriginal(ctx, j.by, plan, r.NothingLost)
	summary := "This database has replaced its original. Relays and workers that were waiting go on by themselves."
	if !r.NothingLost {
		summary += " Effects are paused: compare them with the provider's records, and then resume them."
	}
	plan.CopyCause = ""
	return plan, summary, err
}

type detachDatabase struct{}

func (detachDatabase) plan(ctx context.Context, p *planning) (admin.LocationPlan, error) {
	return p.admin.PlanDetach(ctx)
}

func (detachDatabase) describe(l admin.LocationPlan) Plan {
	plan := Plan{Summary: "Make this database a new installation.", Destructive: true, basis: locationBasis(l)}
	if l.CopyCause != "" {
		plan.notef("This database is a copy: %s.", l.CopyCause)
	} else {
		plan.warnf("Nothing shows that this database is a copy. On the original, this loses events and payments.")
	}
	plan.warnf("It would get a new ID. %s, %s and %s would be deleted, as the original's to carry out, and so would the delivery records and the archive.",
		prose.Plural(l.Events, "waiting event"), prose.Plural(l.Timers, "timer"), prose.Plural(l.Effects, "unfinished effect"))
	return plan
}

func (detachDatabase) run(ctx context.Context, j *job, plan admin.LocationPlan) (_ admin.LocationPlan, _ string, err error) {
	plan.Location, err = j.admin.Detach(ctx, j.by, plan)
	return plan, fmt.Sprintf("This database is now the installation %s. Give it groups, topics and providers of its own.", plan.ID), err
}

type prune struct {
	Consumer string `json:"consumer" doc:"Prune only this consumer's receipts."`
}

func (r prune) plan(ctx context.Context, p *planning) (admin.PrunePlan, error) {
	return p.admin.PlanPrune(ctx, r.Consumer)
}

func (prune) describe(expired admin.PrunePlan) Plan {
	plan := Plan{Summary: "Remove the receipts, delivery records and finished effects that have passed their retention.", Destructive: true}
	if expired.ReceiptsOnly {
		plan.Summary = "Remove the receipts that have passed their retention."
	}
	consumers := []string{}
	for _, e := range expired.Receipts {
		consumers = append(consumers, e.Consumer)
		plan.notef("%s: receipts from before %s would go. A new copy of such a message then counts as new.", e.Consumer, formatTime(e.Before))
	}
	plan.basis = consumers
	return plan
}

func (prune) run(ctx context.Context, j *job, plan admin.PrunePlan) (admin.Pruned, string, error) {
	removed, err := j.admin.Prune(ctx, j.by, plan, func(what string) admin.Progress { return j.stage(what + " removed") })
	return removed, fmt.Sprintf("Removed %s.", removed), err
}
