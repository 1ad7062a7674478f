package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/pg"
	"github.com/oncepost/oncepost/internal/prose"
	"github.com/oncepost/oncepost/internal/readiness"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// PartitionState says whether a partition makes progress.
type PartitionState string

const (
	// PartitionStarting has been assigned, and its position has not been read yet.
	PartitionStarting PartitionState = "starting"
	// PartitionRunning handles its records, or waits for more.
	PartitionRunning PartitionState = "running"
	// PartitionStalled has retried one thing for over a second, and will go on until it works.
	PartitionStalled PartitionState = "stalled"
	// PartitionPaused takes no records, for a [PauseReason].
	PartitionPaused PartitionState = "paused"
)

// PauseReason is why a partition is paused, as the metrics and the operator's command name it.
type PauseReason string

// The reasons for a pause. The first five mean that records are missing or cannot be
// read, and wait for an operator. The last three end once their cause has gone.
const (
	PausedForGap            = PauseReason(positionstore.Gap)
	PausedForTruncation     = PauseReason(positionstore.Truncated)
	PausedForTopicRecreated = PauseReason(positionstore.TopicRecreated)
	PausedForCompaction     = PauseReason(positionstore.Compacted)
	PausedForUnreadable     = PauseReason(positionstore.Unreadable)
	PausedForFailures       = PauseReason(positionstore.Failures)
	PausedForTooManyHeld    = PauseReason(positionstore.TooManyHeld)
	PausedForQuarantineFull = PauseReason(positionstore.QuarantineFull)
)

// PartitionStatus is what a consumer knows of one of its partitions.
type PartitionStatus struct {
	Topic     string
	Partition int32
	State     PartitionState
	// NextOffset is the stored position: every record before it has an outcome. It is -1 until it has been read.
	NextOffset int64
	// Quarantined counts the records in quarantine, held ones included, and Postponed
	// the postponed messages. Either can lag behind an operator's change.
	Quarantined, Postponed int64

	// Pause is set while it is paused.
	Pause PauseReason
	// StalledSince is set while it is stalled.
	StalledSince time.Time
	// Cause and Remedy are set while it is paused or stalled. They quote no
	// message and no error of yours; the log and "oncepost status" have that.
	Cause, Remedy string
}

// Partitions returns the partitions that this member owns, by topic and number. There are
// none before it has joined its group. It does no I/O, and is safe to call while Run runs.
func (c *Consumer) Partitions() []PartitionStatus {
	s := c.session.Load()
	if s == nil {
		return nil
	}
	var all []PartitionStatus
	for _, w := range s.allWorkers() {
		all = append(all, w.status())
	}
	slices.SortFunc(all, func(a, b PartitionStatus) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	return all
}

func (w *worker) status() PartitionStatus {
	status := PartitionStatus{Topic: w.key.Topic, Partition: w.key.Partition, State: PartitionStarting, NextOffset: -1}
	p := w.position.Load()
	if p == nil {
		return status
	}
	status.State, status.NextOffset = PartitionRunning, p.NextOffset
	if usage := w.usage.Load(); usage != nil {
		status.Postponed = usage.Of(positionstore.Postponed)
		status.Quarantined = usage.Records - status.Postponed
	}
	switch stall := w.stallSummary.Load(); {
	case p.Pause != "":
		status.State, status.Pause = PartitionPaused, PauseReason(p.Pause)
		status.Cause, status.Remedy = p.PauseDetail, p.Pause.Remedy(w.schema)
	case stall != nil && time.Since(stall.since) >= saveStallAfter:
		status.State, status.StalledSince, status.Cause = PartitionStalled, stall.since, stall.cause
		status.Remedy = "mend what it waits for, and it goes on by itself; the error is in the log; see also: " + w.schema.Command("status")
	}
	return status
}

// stallSummary is the part of a stall that other goroutines read.
type stallSummary struct {
	since time.Time
	// onRecord says that a record is being retried, rather than a fetch or a read of the position.
	onRecord bool
	cause    string
}

// summary says what kind of error err is, and leaves out its text, which can quote a
// message. err is nil for a stall that was taken over from the last owner.
func (s *stall) summary(err error) *stallSummary {
	what := "reading from Kafka or PostgreSQL"
	if s.Offset != nil {
		what = fmt.Sprintf("the record at offset %d", *s.Offset)
	}
	why := "keeps failing"
	if _, unreachable := errors.AsType[*pgconn.ConnectError](err); unreachable {
		why = "waits for a connection to PostgreSQL"
	} else if code := pg.Code(err); code != "" {
		why = "keeps failing with SQLSTATE " + code
	} else if err != nil && s.Offset != nil {
		why = "keeps meeting an outage, such as an error marked Transient"
	}
	return &stallSummary{since: s.since, onRecord: s.Offset != nil, cause: what + " " + why}
}

// healthSource makes a Consumer a health.Part.
type healthSource = readiness.Source

func (c *Consumer) newHealthSource() (healthSource, error) {
	pinger, err := kafka.NewPinger(c.config.Brokers, c.config.KafkaOptions)
	return readiness.NewSource(readiness.Subject{
		Name: "consumer " + c.config.Name, Pool: c.pool, Schema: c.schema, Kafka: pinger.Open, Running: c.running.Load, Notes: c.healthNotes,
	}), err
}

func (c *Consumer) healthNotes(context.Context, *pgxpool.Pool) (notes []string) {
	if c.running.Load() && c.session.Load() == nil {
		return []string{"has not joined its group yet; if that lasts, the log says what it waits for"}
	}
	for _, p := range c.Partitions() {
		switch p.State {
		case PartitionPaused:
			notes = append(notes, fmt.Sprintf("%s/%d is paused (%s): %s; %s", p.Topic, p.Partition, p.Pause, p.Cause, p.Remedy))
		case PartitionStalled:
			notes = append(notes, fmt.Sprintf("%s/%d is stalled (for %s): %s; %s", p.Topic, p.Partition, prose.Duration(time.Since(p.StalledSince)), p.Cause, p.Remedy))
		}
	}
	return notes
}
