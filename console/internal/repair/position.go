package repair

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/oncepost/oncepost/console/internal/view"
	"github.com/oncepost/oncepost/internal/admin"
	"github.com/oncepost/oncepost/internal/moment"
	"github.com/oncepost/oncepost/internal/prose"
)

type moves = view.Page[admin.Move]

func reportMoves(done []admin.Move, err error) (moves, string, error) {
	const most = 20
	var sentences []string
	for _, move := range done[:min(len(done), most)] {
		sentences = append(sentences, move.String()+".")
	}
	if len(done) > most {
		sentences = append(sentences, fmt.Sprintf("And %d more.", len(done)-most))
	}
	return moves{Items: done}, strings.Join(sentences, " "), err
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }

type seek struct {
	view.PartitionFilter
	To string `json:"to" doc:"earliest, latest, an offset, an RFC 3339 time, or a time ago such as 2h."`
}

func (s seek) target(now time.Time) (admin.SeekTarget, error) {
	word := strings.ToLower(strings.TrimSpace(s.To))
	if word == "earliest" || word == "latest" {
		return admin.SeekTarget{Earliest: word == "earliest", Latest: word == "latest"}, nil
	}
	if offset, err := strconv.ParseInt(word, 10, 64); err == nil {
		return admin.SeekTarget{Offset: &offset}, nil
	}
	var when moment.Moment
	if err := when.UnmarshalText([]byte(s.To)); err != nil {
		return admin.SeekTarget{}, badRequestf("to must be earliest, latest, an offset or a time: %v.", err)
	}
	return admin.SeekTarget{Time: when.Time(now)}, nil
}

func (s seek) plan(ctx context.Context, p *planning) (plan admin.SeekPlan, err error) {
	target, err := s.target(p.pins.At)
	if err == nil {
		err = p.withKafka(ctx)
	}
	if err == nil {
		plan, err = p.admin.PlanSeek(ctx, s.Admin(), target)
	}
	if err != nil {
		return plan, err
	}
	shown := p.pins.Offsets
	p.pins.Offsets = map[int32]int64{}
	for i, step := range plan.Steps {
		// The log's end moves on, and the records that came since the plan was shown must not be skipped.
		if to, pinned := shown[step.Key.Partition]; pinned && to != step.To {
			one := admin.PositionFilter{Consumer: step.Key.Consumer, Topic: step.Key.Topic, Partitions: []int32{step.Key.Partition}}
			again, err := p.admin.PlanSeek(ctx, one, admin.SeekTarget{Offset: &to})
			if errors.Is(err, admin.ErrInvalid) {
				return plan, errOutOfDate
			} else if err != nil {
				return plan, err
			}
			plan.Steps[i] = again.Steps[0]
		}
		p.pins.Offsets[step.Key.Partition] = plan.Steps[i].To
	}
	return plan, nil
}

// destination is the part of a move that running workers do not change.
type destination struct {
	Key                 admin.PartitionKey
	To                  int64
	NewTopic, MayRepeat bool
}

func (seek) describe(moves admin.SeekPlan) Plan {
	plan := Plan{Summary: "Move " + prose.Plural(len(moves.Steps), "position") + ".", Destructive: true, Count: int64(len(moves.Steps))}
	var basis []destination
	for _, step := range moves.Steps {
		basis = append(basis, destination{step.Key, step.To, step.NewTopic != nil, step.WithoutReceipt > 0 || step.NewTopic != nil && step.NewTopic.WithoutReceipt > 0})
		move := fmt.Sprintf("%s on %s would go from offset %d to %d", step.Key.Consumer, step.Key, step.From, step.To)
		switch {
		case step.NewTopic != nil:
			plan.notef("%s.", move)
			describeNewTopic(&plan, *step.NewTopic, step.To)
		case step.Skipped > 0:
			plan.warnf("%s: up to %s would be skipped, and never applied.", move, prose.Plural(step.Skipped, "record"))
		case step.Reread == 0:
			plan.notef("%s: nothing changes.", move)
		default:
			plan.notef("%s: up to %s would be read again. Those with a receipt are duplicates, and any that were skipped or discarded are handled.",
				move, prose.Plural(step.Reread, "record"))
		}
		if step.WithoutReceipt > 0 {
			plan.warnf("The %d before offset %d are older than any receipt within retention, and may be applied again.", step.WithoutReceipt, step.To+step.WithoutReceipt)
		}
	}
	plan.basis = basis
	return plan
}

func describeNewTopic(plan *Plan, start admin.NewTopicStart, to int64) {
	plan.notef("Offset %d is in the new topic, where records with a receipt are duplicates.", to)
	if start.Skipped > 0 {
		plan.warnf("Up to %s before it would be skipped, and never applied unless the old topic delivered them.", prose.Plural(start.Skipped, "record"))
	}
	if start.WithoutReceipt > 0 {
		// The time is written in whole seconds, and an earlier one would not do.
		plan.warnf("The %d before offset %d are older than any receipt within retention, and if this is a mirror of the old topic they may be applied again. "+
			"To leave them out, start at a time after %s and before the first record that the old topic had not delivered.",
			start.WithoutReceipt, to+start.WithoutReceipt, formatTime(start.ReceiptsSince.Add(time.Second)))
	}
}

func (seek) run(ctx context.Context, j *job, plan admin.SeekPlan) (moves, string, error) {
	return reportMoves(j.admin.Seek(ctx, j.by, plan))
}

type acceptGap struct {
	view.PartitionFilter
	From moment.Moment `json:"from" doc:"Start a re-created or mirrored topic here, not at its first record."`
}

func (g acceptGap) plan(ctx context.Context, p *planning) (admin.GapPlan, error) {
	return withKafkaIfNeeded(ctx, p, func() (admin.GapPlan, error) {
		return p.admin.PlanAcceptGap(ctx, g.Admin(), g.From.Time(p.pins.At))
	})
}

func (acceptGap) describe(gaps admin.GapPlan) Plan {
	plan := Plan{
		Summary:     "Accept that the missing records of " + prose.Plural(len(gaps.Gaps), "partition") + " will never be applied.",
		Destructive: true, Count: int64(len(gaps.Gaps)),
	}
	var basis []destination
	for _, gap := range gaps.Gaps {
		basis = append(basis, destination{gap.Key, gap.To, gap.NewTopic != nil, gap.NewTopic != nil && gap.NewTopic.WithoutReceipt > 0})
		plan.warnf("%s on %s would go from offset %d to %d. %s: %s", gap.Key.Consumer, gap.Key, gap.From, gap.To, gap.Pause, gap.Detail)
		if gap.NewTopic != nil {
			describeNewTopic(&plan, *gap.NewTopic, gap.To)
		}
	}
	plan.basis = basis
	return plan
}

func (acceptGap) run(ctx context.Context, j *job, plan admin.GapPlan) (moves, string, error) {
	return reportMoves(j.admin.AcceptGap(ctx, j.by, plan))
}

type resume struct {
	view.PartitionFilter
	Allow int64 `json:"allow" doc:"Let so many more records fail in a row, beyond the worker's own limit, before the next pause."`
}

func (r resume) plan(ctx context.Context, p *planning) (admin.ResumePlan, error) {
	if r.Allow < 0 {
		return admin.ResumePlan{}, badRequestf("allow must be 0 or more.")
	}
	return p.admin.PlanResume(ctx, r.Admin(), r.Allow)
}

func (resume) describe(paused admin.ResumePlan) Plan {
	plan := Plan{Summary: "Carry on after a run of failures on " + prose.Plural(len(paused.Partitions), "partition") + ".", Count: int64(len(paused.Partitions))}
	for _, key := range paused.Partitions {
		plan.notef("%s on %s would take records again.", key.Consumer, key)
	}
	plan.notef("Nothing is lost: what fails from here on is kept in quarantine.")
	return plan
}

func (resume) run(ctx context.Context, j *job, plan admin.ResumePlan) (moves, string, error) {
	return reportMoves(j.admin.Resume(ctx, j.by, plan))
}
