package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncepost/oncepost/internal/kafka"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// kafkaTimeout keeps a report quick when the brokers are down.
const kafkaTimeout = 5 * time.Second

// Positions is where the consumers stand.
type Positions struct {
	// Partitions are in order of consumer, topic and partition.
	Partitions []PartitionStatus `json:"partitions"`
	// KafkaErr says why some lag is not known.
	KafkaErr error `json:"-"`
}

// PartitionStatus is a stored position beside what Kafka says. Lag and Workers
// are nil if Kafka was not asked or did not answer.
type PartitionStatus struct {
	Consumer    string     `json:"consumer"`
	Group       string     `json:"group"`
	Topic       string     `json:"topic"`
	Partition   int32      `json:"partition"`
	NextOffset  int64      `json:"next_offset"`
	Lag         *int64     `json:"lag"`
	Workers     *int       `json:"workers"`
	Pause       Pause      `json:"pause,omitzero"`
	PauseDetail string     `json:"pause_detail,omitzero"`
	PausedAt    *time.Time `json:"paused_at,omitzero"`
	Stall       *Stall     `json:"stall,omitzero"`
	UpdatedAt   time.Time  `json:"updated_at"`
}

func (p PartitionStatus) key() PartitionKey {
	return PartitionKey{Consumer: p.Consumer, Topic: p.Topic, Partition: p.Partition}
}

// Stall is a failure that the partition's worker retries without limit.
type Stall struct {
	Seconds float64 `json:"seconds"`
	// Offset is nil if the failure came before any record was read.
	Offset       *int64 `json:"offset"`
	MessageID    string `json:"message_id,omitzero"`
	QuarantineID int64  `json:"quarantine_id,omitzero"`
	Cause        string `json:"cause"`
}

// Age is how long it has lasted.
func (s Stall) Age() time.Duration { return time.Duration(s.Seconds * float64(time.Second)) }

func (s Stall) String() string {
	switch {
	case s.Offset == nil:
		return s.Cause
	case s.MessageID == "":
		return fmt.Sprintf("the record at offset %d: %s", *s.Offset, s.Cause)
	}
	return fmt.Sprintf("message %q at offset %d: %s", s.MessageID, *s.Offset, s.Cause)
}

// ByTopic groups the partitions by consumer and topic.
func (p Positions) ByTopic() (topics [][]PartitionStatus) {
	for i, next := range p.Partitions {
		if i == 0 || next.Consumer != p.Partitions[i-1].Consumer || next.Topic != p.Partitions[i-1].Topic {
			topics = append(topics, nil)
		}
		topics[len(topics)-1] = append(topics[len(topics)-1], next)
	}
	return topics
}

// Positions measures lag from the stored positions, not from Kafka's committed
// offsets, which only follow them. A failure of Kafka does not fail the call:
// what the database says is still worth having.
func (a *Admin) Positions(ctx context.Context, filter PositionFilter) (Positions, error) {
	stored, err := a.storedPositions(ctx, filter)
	var view brokerView
	if err == nil && a.brokers != nil && len(stored) > 0 {
		view = a.askBrokers(ctx, stored)
		// Read again, or what was handled meanwhile would count as lag.
		stored, err = a.storedPositions(ctx, filter)
	}
	if err != nil {
		return Positions{}, err
	}
	stalls, err := a.stalls(ctx)
	report := Positions{Partitions: make([]PartitionStatus, len(stored)), KafkaErr: view.err}
	for i, p := range stored {
		report.Partitions[i] = PartitionStatus{
			Consumer: p.Consumer, Group: p.Group, Topic: p.Topic, Partition: p.Partition, NextOffset: p.NextOffset,
			Lag: view.lag(p), Workers: view.workers[p.Group],
			Pause: p.Pause, PauseDetail: p.PauseDetail, PausedAt: p.PausedAt, Stall: stalls[p.Key], UpdatedAt: p.UpdatedAt,
		}
	}
	return report, err
}

func (a *Admin) stalls(ctx context.Context) (map[PartitionKey]*Stall, error) {
	stored, err := a.positions.Stalls(ctx, a.pool)
	stalls := map[PartitionKey]*Stall{}
	for _, s := range stored {
		stalls[s.Key] = &Stall{Seconds: s.Age.Seconds(), Offset: s.Offset, MessageID: s.MessageID, QuarantineID: s.Row, Cause: s.Cause}
	}
	return stalls, err
}

// brokerView is what Kafka said of the positions' topics and groups.
type brokerView struct {
	ends    kadm.ListedOffsets
	workers map[string]*int // by group
	err     error
}

func (v brokerView) lag(p positionstore.Position) *int64 {
	end, ok := v.ends.Lookup(p.Topic, p.Partition)
	if !ok || end.Err != nil {
		return nil
	}
	from := p.NextOffset
	if p.Pause.LosesRecords() { // those before ResumeOffset are gone
		from = p.ResumeOffset
	}
	return new(max(end.Offset-from, 0))
}

func (a *Admin) askBrokers(ctx context.Context, positions []positionstore.Position) (view brokerView) {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	var topics, groups []string
	for _, p := range positions {
		topics, groups = append(topics, p.Topic), append(groups, p.Group)
	}
	// The last stable offset: a read_committed consumer can go no further.
	if view.ends, view.err = a.brokers.ListCommittedOffsets(ctx, distinct(topics)...); view.err != nil {
		view.err = kafka.Unanswered(view.err)
		return view
	}
	view.ends.Each(func(end kadm.ListedOffset) {
		if end.Err != nil {
			view.err = fmt.Errorf("topic %s: %w", end.Topic, end.Err)
		}
	})
	// An operator may lack the right to describe a group. Its workers are then not counted.
	described, _ := a.brokers.DescribeGroups(ctx, distinct(groups)...)
	view.workers = map[string]*int{}
	for name, group := range described {
		if group.Err == nil || errors.Is(group.Err, kerr.GroupIDNotFound) {
			view.workers[name] = new(len(group.Members))
		}
	}
	return view
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
