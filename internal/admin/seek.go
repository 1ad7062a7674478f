package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/kafka"
	inboxstore "github.com/oncepost/oncepost/internal/store/inbox"
	installstore "github.com/oncepost/oncepost/internal/store/install"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// SeekTarget is where a seek goes. Set exactly one field.
type SeekTarget struct {
	Earliest, Latest bool
	Offset           *int64
	// Time goes to the first record at or after it.
	Time *time.Time
}

func (t SeekTarget) check() error {
	fields := []bool{t.Earliest, t.Latest, t.Offset != nil, t.Time != nil}
	if set := slices.DeleteFunc(fields, func(isSet bool) bool { return !isSet }); len(set) != 1 {
		return invalidf("a seek goes to one of earliest, latest, an offset or a time")
	}
	return nil
}

// SeekPlan moves partitions of one consumer on one topic.
type SeekPlan struct{ Steps []SeekStep }

// SeekStep is one partition's move. Its counts are of offsets, so there may be fewer records.
type SeekStep struct {
	Key      PartitionKey
	From, To int64
	// NewTopic is set if the topic was re-created. To is then in the new one, and the counts below are 0.
	NewTopic *NewTopicStart
	// Skipped records would never be applied.
	Skipped int64
	// Reread records would be read again.
	Reread int64
	// WithoutReceipt is how many of those, counting from To, are older than any
	// receipt within retention. They may be applied again.
	WithoutReceipt int64
}

// PlanSeek asks Kafka for the target's offsets, and works out what each move would skip or repeat.
func (a *Admin) PlanSeek(ctx context.Context, filter PositionFilter, to SeekTarget) (plan SeekPlan, err error) {
	if err := to.check(); err != nil {
		return plan, err
	}
	positions, err := a.storedPositions(ctx, filter)
	if err != nil {
		return plan, err
	}
	if err := a.checkSeekSelection(filter, to, positions); err != nil {
		return plan, err
	}
	offsets, err := a.targetOffsets(ctx, to, positions)
	if err != nil {
		return plan, err
	}
	for _, p := range positions {
		step, err := a.planSeekStep(ctx, p, offsets[p.Partition])
		if err != nil {
			return SeekPlan{}, err
		}
		plan.Steps = append(plan.Steps, step)
	}
	return plan, nil
}

// Seek moves each position to its planned offset, from wherever running workers have taken it since.
func (a *Admin) Seek(ctx context.Context, by By, plan SeekPlan) ([]Move, error) {
	return moveAll(ctx, a, by, installstore.ConsumerSeek, plan.Steps, func(ctx context.Context, tx pgx.Tx, step SeekStep) (Move, error) {
		was, err := a.positions.Seek(ctx, tx, step.Key, step.To)
		return moveOf(was, step.To), err
	})
}

func (a *Admin) checkSeekSelection(filter PositionFilter, to SeekTarget, positions []positionstore.Position) error {
	for _, number := range filter.Partitions {
		if !slices.ContainsFunc(positions, func(p positionstore.Position) bool { return p.Partition == number }) {
			return notFoundf("no position is stored for partition %d; see: %s", number, a.command("consumer show"))
		}
	}
	if len(positions) == 0 {
		return notFoundf("no such position is stored (where a new consumer starts is its own setting); see: %s", a.command("consumer show"))
	}
	if first, last := positions[0], positions[len(positions)-1]; first.Consumer != last.Consumer || first.Topic != last.Topic {
		return invalidf("a seek moves one consumer on one topic; say which with --consumer and --topic")
	}
	if to.Offset != nil && len(positions) > 1 {
		return invalidf("an offset belongs to one partition; say which with --partition")
	}
	return nil
}

// targetOffsets returns the offset for each of the partitions, which are all of one topic.
func (a *Admin) targetOffsets(ctx context.Context, to SeekTarget, positions []positionstore.Position) (map[int32]int64, error) {
	if a.brokers == nil {
		return nil, ErrNoKafka
	}
	ctx, cancel := context.WithTimeout(ctx, 3*kafkaTimeout)
	defer cancel()
	topic := positions[0].Topic
	described, err := a.describeTopics(ctx, topic)
	if err != nil {
		return nil, err
	}
	for i := range described { // a partition that does not move may be without a leader
		described[i].Partitions = slices.DeleteFunc(described[i].Partitions, func(d kmsg.MetadataResponseTopicPartition) bool {
			return !slices.ContainsFunc(positions, func(p positionstore.Position) bool { return p.Partition == d.Partition })
		})
	}
	list := func(timestamp int64) (listed kadm.ListedOffsets) {
		if err == nil {
			listed = kafka.ListOffsets(ctx, a.brokers, described, timestamp)
		}
		if unavailable := unavailableIn(listed); len(unavailable) > 0 {
			err = fmt.Errorf("%s; choose other partitions with --partition, or see: %s", unavailable[0], a.command("doctor"))
		}
		return listed
	}
	starts, ends, timed := list(kafka.LogStart), list(kafka.StableEnd), kadm.ListedOffsets{}
	if to.Time != nil {
		// Kafka reads a negative time as "earliest", "latest" and the like.
		timed = list(max(to.Time.UnixMilli(), 0))
	}
	if err != nil {
		return nil, err
	}
	offsets := map[int32]int64{}
	for _, p := range positions {
		end, exists := ends.Lookup(topic, p.Partition)
		if !exists {
			return nil, notFoundf("topic %s no longer has partition %d; choose others with --partition", topic, p.Partition)
		}
		start := starts[topic][p.Partition]
		switch {
		case to.Earliest:
			offsets[p.Partition] = start.Offset
		case to.Latest, to.Time != nil && timed[topic][p.Partition].Offset < 0: // no record is that late
			offsets[p.Partition] = end.Offset
		case to.Time != nil:
			offsets[p.Partition] = min(timed[topic][p.Partition].Offset, end.Offset)
		case *to.Offset < start.Offset || *to.Offset > end.Offset:
			return nil, invalidf("offset %d is outside %s, where a position can be %d to %d", *to.Offset, p.Key, start.Offset, end.Offset)
		default:
			offsets[p.Partition] = *to.Offset
		}
	}
	return offsets, nil
}

func (a *Admin) planSeekStep(ctx context.Context, p positionstore.Position, to int64) (SeekStep, error) {
	step := SeekStep{Key: p.Key, From: p.NextOffset, To: to}
	if p.Pause == positionstore.TopicRecreated {
		partition, err := a.describeNewPartition(ctx, p)
		if err != nil {
			return step, err
		}
		start, err := partition.planStart(ctx, to)
		step.NewTopic = &start
		return step, err
	}
	if to >= p.NextOffset {
		step.Skipped = to - p.NextOffset
		return step, nil
	}
	oldest, found, err := inboxstore.NewStore(a.schema, p.Consumer).OldestOfPartition(ctx, a.pool, p.Topic, p.Partition)
	receiptsFrom := p.NextOffset
	if found {
		receiptsFrom = min(oldest.Offset, receiptsFrom)
	}
	step.Reread, step.WithoutReceipt = p.NextOffset-to, max(receiptsFrom-to, 0)
	return step, err
}
