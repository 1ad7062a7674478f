package repair

import (
	"context"
	"fmt"
	"strings"

	"github.com/oncepost/oncepost/console/internal/view"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/prose"
)

type recordSelection struct {
	IDs []int64 `json:"id"`
	All bool    `json:"all" doc:"Every record. It is needed if there is no ID and no filter."`
	view.RecordFilter
}

func (s recordSelection) plan(ctx context.Context, p *planning) (admin.RecordsPlan, error) {
	filter, err := s.Admin(p.viewer, p.pins.At)
	if filter.IDs, filter.MaxID = s.IDs, p.pins.Last; err != nil {
		return admin.RecordsPlan{}, err
	}
	if filter.MatchesAll() && !s.All {
		return admin.RecordsPlan{}, badRequestf("Say which records: give id, a filter, or all.")
	}
	plan, err := p.admin.PlanRecords(ctx, filter, s.All)
	if len(plan.IDs) > 0 {
		p.pins.Last = plan.IDs[len(plan.IDs)-1]
	}
	return plan, err
}

// describeRecords takes a format with room for "3 records (2 failed, 1 held)".
func describeRecords(format string, records admin.RecordsPlan) Plan {
	if len(records.IDs) == 0 {
		return Plan{Summary: "No record in quarantine matches.", Idle: true}
	}
	var parts []string
	for _, reason := range admin.Reasons {
		if count := records.ByReason[reason]; count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, reason))
		}
	}
	which := fmt.Sprintf("%s (%s)", prose.Plural(len(records.IDs), "record"), strings.Join(parts, ", "))
	return Plan{Summary: fmt.Sprintf(format, which), Count: int64(len(records.IDs)), basis: records.Digest()}
}

type retryRecords struct{ recordSelection }

type marked struct {
	Marked int64 `json:"marked"`
}

func (retryRecords) describe(records admin.RecordsPlan) Plan {
	plan := describeRecords("Retry %s.", records)
	if !plan.Idle {
		plan.notef("A running worker replays them, each key's in order. What fails again stays in quarantine.")
	}
	return plan
}

func (retryRecords) run(ctx context.Context, j *job, plan admin.RecordsPlan) (marked, string, error) {
	count, err := j.admin.RetryRecords(ctx, j.by, plan, j.stage("records marked"))
	return marked{count}, fmt.Sprintf("Marked %s for a running worker to replay.", prose.Plural(count, "record")), err
}

type discardRecords struct{ recordSelection }

type discarded struct {
	Discarded int64 `json:"discarded"`
}

func (discardRecords) describe(records admin.RecordsPlan) Plan {
	plan := describeRecords("Discard %s for good.", records)
	if plan.Destructive = !plan.Idle; plan.Destructive {
		plan.warnf("They will never be applied, and other records that are held behind them will.")
	}
	return plan
}

func (discardRecords) run(ctx context.Context, j *job, plan admin.RecordsPlan) (discarded, string, error) {
	count, err := j.admin.DiscardRecords(ctx, j.by, plan, j.stage("records discarded"))
	return discarded{count}, fmt.Sprintf("Discarded %s.", prose.Plural(count, "record")), err
}
