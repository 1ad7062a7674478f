package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	installstore "github.com/oncepost/oncepost/internal/store/install"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

type (
	// PartitionKey names one consumer's view of a partition.
	PartitionKey = positionstore.Key
	// Pause is why a partition takes no more records.
	Pause = positionstore.Pause
	// Move is what a repair did to a position.
	Move = installstore.Move
)

// PositionFilter chooses positions. A zero field matches all.
type PositionFilter struct {
	Consumer   string
	Topic      string
	Partitions []int32
}

func (a *Admin) storedPositions(ctx context.Context, f PositionFilter) ([]positionstore.Position, error) {
	positions, err := a.positions.List(ctx, a.pool, f.Consumer)
	return slices.DeleteFunc(positions, func(p positionstore.Position) bool {
		return f.Topic != "" && p.Topic != f.Topic || len(f.Partitions) > 0 && !slices.Contains(f.Partitions, p.Partition)
	}), err
}

// GapPlan is the missing records that would be given up.
type GapPlan struct{ Gaps []Gap }

// Gap is a partition that would go from one offset to another, without the records between.
type Gap struct {
	Key      PartitionKey
	From, To int64
	Pause    Pause
	Detail   string
	// NewTopic is set if the topic was re-created. To is then in the new one.
	NewTopic *NewTopicStart

	// planned is the position that the plan was made for.
	planned positionstore.Position
}

// PlanAcceptGap finds the partitions that are paused because Kafka no longer has their next records.
// One whose topic was re-created starts at its first record, or at the first since newTopicFrom if
// that is given. For such a partition the plan fails with [ErrNoKafka] if there are no brokers to ask.
func (a *Admin) PlanAcceptGap(ctx context.Context, filter PositionFilter, newTopicFrom *time.Time) (plan GapPlan, err error) {
	positions, err := a.storedPositions(ctx, filter)
	if err != nil {
		return plan, err
	}
	for _, p := range positions {
		if !p.Pause.LosesRecords() {
			continue
		}
		gap, err := a.planGap(ctx, p, newTopicFrom)
		if err != nil {
			return GapPlan{}, err
		}
		plan.Gaps = append(plan.Gaps, gap)
	}
	switch {
	case len(plan.Gaps) == 0:
		err = notFoundf("no such partition is paused for missing records; see: %s", a.command("consumer show"))
	case newTopicFrom != nil && !slices.ContainsFunc(plan.Gaps, func(gap Gap) bool { return gap.NewTopic != nil }):
		err = invalidf("a start by time is for a topic that was re-created or moved, and none of these was; see: %s", a.command("consumer seek"))
	}
	return plan, err
}

func (a *Admin) planGap(ctx context.Context, p positionstore.Position, newTopicFrom *time.Time) (Gap, error) {
	gap := Gap{Key: p.Key, From: p.NextOffset, To: p.ResumeOffset, Pause: p.Pause, Detail: p.PauseDetail, planned: p}
	if p.Pause != positionstore.TopicRecreated {
		return gap, nil
	}
	partition, err := a.describeNewPartition(ctx, p)
	if err == nil && newTopicFrom != nil {
		gap.To, err = partition.offsetAt(ctx, *newTopicFrom)
	}
	if err != nil {
		return gap, err
	}
	start, err := partition.planStart(ctx, gap.To)
	gap.NewTopic = &start
	return gap, err
}

// AcceptGap changes nothing if any gap is no longer as planned.
func (a *Admin) AcceptGap(ctx context.Context, by By, plan GapPlan) ([]Move, error) {
	return moveAll(ctx, a, by, installstore.ConsumerAcceptGap, plan.Gaps, func(ctx context.Context, tx pgx.Tx, gap Gap) (Move, error) {
		was, err := a.positions.Seek(ctx, tx, gap.Key, gap.To)
		if err == nil && (was.Pause != gap.Pause || was.ResumeOffset != gap.planned.ResumeOffset || was.ResumeTopicID != gap.planned.ResumeTopicID) {
			err = fmt.Errorf("nothing was changed: the gap in %s is no longer as shown; run this again", gap.Key)
		}
		return moveOf(was, gap.To), err
	})
}

// ResumePlan is the partitions that would carry on after a run of failures.
type ResumePlan struct {
	Partitions []PartitionKey
	// Allow is how many more records may fail in a row, beyond the worker's own limit.
	Allow int64
}

// PlanResume finds the partitions that a run of failures has paused.
func (a *Admin) PlanResume(ctx context.Context, filter PositionFilter, allow int64) (ResumePlan, error) {
	plan := ResumePlan{Allow: allow}
	positions, err := a.storedPositions(ctx, filter)
	for _, p := range positions {
		if p.Pause == positionstore.Failures {
			plan.Partitions = append(plan.Partitions, p.Key)
		}
	}
	if err == nil && len(plan.Partitions) == 0 {
		err = notFoundf("no such partition is paused by a run of failures; for other pauses see: %s", a.command("status"))
	}
	return plan, err
}

// Resume loses nothing: what fails from here on is kept in quarantine.
func (a *Admin) Resume(ctx context.Context, by By, plan ResumePlan) ([]Move, error) {
	return moveAll(ctx, a, by, installstore.ConsumerResume, plan.Partitions, func(ctx context.Context, tx pgx.Tx, key PartitionKey) (Move, error) {
		was, err := a.positions.Resume(ctx, tx, key, plan.Allow)
		resumed := moveOf(was, was.NextOffset)
		resumed.Allowed = plan.Allow
		return resumed, err
	})
}

func moveOf(was positionstore.Position, to int64) Move {
	return Move{Consumer: was.Consumer, Topic: was.Topic, Partition: was.Partition, From: was.NextOffset, To: to, Pause: string(was.Pause)}
}

// moveAll takes all of a plan's steps or none, each with its audit entry.
func moveAll[Step any](ctx context.Context, a *Admin, by By, action installstore.Action, steps []Step,
	take func(context.Context, pgx.Tx, Step) (Move, error),
) (moves []Move, err error) {
	err = a.transact(ctx, func(ctx context.Context, tx pgx.Tx) error {
		for _, step := range steps {
			move, err := take(ctx, tx, step)
			if err == nil {
				err = installstore.Record(ctx, tx, a.schema, by, action, installstore.Facts{Move: &move})
			}
			if err != nil {
				return err
			}
			moves = append(moves, move)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return moves, nil
}
