package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/kafka"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

const (
	// kafkaTimeout keeps a report quick when the brokers are down.
	kafkaTimeout = 5 * time.Second
	// brokerTimeout does so when the cluster answers and one of its brokers does not.
	brokerTimeout = 3 * time.Second
)

// Positions is where the consumers stand.
type Positions struct {
	// Partitions are in order of consumer, topic and partition.
	Partitions []PartitionStatus `json:"partitions"`
	// Unavailable are the input partitions that cannot be read, whether or not they have a position yet.
	Unavailable []UnavailablePartitions `json:"unavailable,omitzero"`
	// KafkaErr says why the lag of a topic, or of all, is not known.
	KafkaErr error `json:"-"`
}

// UnavailablePartitions are those of one topic that cannot be read for one cause.
type UnavailablePartitions struct {
	Topic      string  `json:"topic"`
	Partitions []int32 `json:"partitions"`
	Cause      string  `json:"cause"`
}

func (u UnavailablePartitions) String() string {
	names := make([]string, len(u.Partitions))
	for i, number := range u.Partitions {
		names[i] = fmt.Sprintf("%s/%d", u.Topic, number)
	}
	return fmt.Sprintf("Kafka cannot serve %s: %s", strings.Join(names, ", "), u.Cause)
}

// UnavailableCause says why a partition cannot be read, or is empty.
func (p Positions) UnavailableCause(topic string, partition int32) string {
	for _, u := range p.Unavailable {
		if u.Topic == topic && slices.Contains(u.Partitions, partition) {
			return u.Cause
		}
	}
	return ""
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
	report := Positions{Partitions: make([]PartitionStatus, len(stored)), Unavailable: unavailableIn(view.ends), KafkaErr: view.err}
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

func unavailableIn(listed kadm.ListedOffsets) (all []UnavailablePartitions) {
	for _, topic := range slices.Sorted(maps.Keys(listed)) {
		for _, number := range slices.Sorted(maps.Keys(listed[topic])) {
			err := listed[topic][number].Err
			if err == nil {
				continue
			}
			i := slices.IndexFunc(all, func(u UnavailablePartitions) bool { return u.Topic == topic && u.Cause == err.Error() })
			if i < 0 {
				i, all = len(all), append(all, UnavailablePartitions{Topic: topic, Cause: err.Error()})
			}
			all[i].Partitions = append(all[i].Partitions, number)
		}
	}
	return all
}

func (a *Admin) askBrokers(ctx context.Context, positions []positionstore.Position) (view brokerView) {
	var topics, groups []string
	for _, p := range positions {
		topics, groups = append(topics, p.Topic), append(groups, p.Group)
	}
	described, err := a.describeTopics(ctx, distinct(topics)...)
	if view.err = err; len(described) == 0 {
		return view
	}
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	var asking sync.WaitGroup
	asking.Go(func() { view.ends = kafka.ListOffsets(ctx, a.brokers, described, kafka.StableEnd) })
	view.workers = a.countWorkers(ctx, distinct(groups))
	asking.Wait()
	return view
}

// describeTopics returns the topics that Kafka could describe, and an error for the rest.
func (a *Admin) describeTopics(ctx context.Context, names ...string) (described []kmsg.MetadataResponseTopic, err error) {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	metadata, err := kafka.AskMetadata(ctx, a.brokers, names...)
	if err != nil {
		return nil, kafka.Unanswered(err)
	}
	for _, topic := range metadata.Topics {
		if problem := kerr.ErrorForCode(topic.ErrorCode); problem == nil {
			described = append(described, topic)
		} else if topic.Topic != nil {
			err = errors.Join(err, fmt.Errorf("topic %s: %w", *topic.Topic, problem))
		}
	}
	return described, err
}

// countWorkers leaves out a group whose coordinator is down, or that the operator has no right to describe.
func (a *Admin) countWorkers(ctx context.Context, groups []string) map[string]*int {
	workers := map[string]*int{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, group := range groups {
		asking.Go(func() {
			if count, err := kafka.CountMembers(ctx, a.brokers, group); err == nil {
				mu.Lock()
				defer mu.Unlock()
				workers[group] = &count
			}
		})
	}
	asking.Wait()
	return workers
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// SumLag adds up the lag of the partitions for which it is known, and counts them.
func SumLag(partitions []PartitionStatus) (sum int64, known int) {
	for _, p := range partitions {
		if p.Lag != nil {
			sum, known = sum+*p.Lag, known+1
		}
	}
	return sum, known
}
