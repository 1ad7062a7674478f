package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/location"
	"github.com/oncepost/oncepost/internal/outage"
	"github.com/oncepost/oncepost/internal/prose"
	locationstore "github.com/oncepost/oncepost/internal/store/location"
	namestore "github.com/oncepost/oncepost/internal/store/name"
	positionstore "github.com/oncepost/oncepost/internal/store/position"
)

// consumerSurvey is what the database and Kafka have of a consumer that is to be reset or removed.
type consumerSurvey struct {
	name       namestore.Name
	partitions []ResetPartition
	scope      positionstore.ResetScope
	// groupsToDelete have offsets in Kafka that belong to this installation.
	groupsToDelete []string
}

// surveyConsumer fails with [ErrInUse] if a group of the consumer has members.
func (a *Admin) surveyConsumer(ctx context.Context, consumer string, kind namestore.ResetKind) (s consumerSurvey, err error) {
	name, exists, err := a.names.Find(ctx, a.pool, consumer)
	switch {
	case err != nil:
		return s, err
	case name.RenamedTo != "":
		return s, invalidf("consumer %q was renamed to %q; use that name", consumer, name.RenamedTo)
	case !exists:
		return s, notFoundf("no consumer or inbox is named %q; see: %s", consumer, a.command("consumer show"))
	}
	s = consumerSurvey{name: name, scope: positionstore.ResetScope{Consumer: consumer, All: kind == namestore.Remove}}
	positions, err := a.positions.List(ctx, a.pool, consumer)
	if err != nil || len(positions)+len(name.Groups) == 0 {
		return s, err
	}
	if a.brokers == nil {
		return s, ErrNoKafka
	}
	if err := a.requireOriginal(ctx); err != nil {
		return s, err
	}
	ctx, cancel := context.WithTimeout(ctx, 4*kafkaTimeout)
	defer cancel()
	if err := a.surveyGroups(ctx, &s); err != nil {
		return s, err
	}
	if kind == namestore.Reset {
		return s, a.surveyPartitions(ctx, &s, positions)
	}
	for _, p := range positions {
		s.partitions = append(s.partitions, ResetPartition{Topic: p.Topic, Partition: p.Partition, From: p.NextOffset})
	}
	return s, nil
}

func (a *Admin) surveyGroups(ctx context.Context, s *consumerSurvey) error {
	here, err := a.Location(ctx)
	if err != nil {
		return err
	}
	for _, group := range s.name.Groups {
		offsets, err := kafka.GroupOffsets(ctx, a.brokers, group)
		if errors.Is(err, kerr.GroupAuthorizationFailed) && len(s.name.LastGroups) > 0 && !slices.Contains(s.name.LastGroups, group) {
			continue // a former group's ACL may have been removed
		} else if err != nil {
			return fmt.Errorf("read the offsets of group %s: %w", group, kafka.Unanswered(err))
		}
		beat, isOurs := heartbeatIn(offsets, here)
		if !isOurs {
			continue
		}
		members, err := kafka.CountMembers(ctx, a.brokers, group)
		if err != nil {
			return fmt.Errorf("look for workers in group %s: %w", group, kafka.Unanswered(err))
		} else if members > 0 {
			return inUsef("group %s has %s; stop the workers first (one that was killed counts until its session times out)", group, prose.Plural(members, "member"))
		}
		if !s.scope.All || len(offsets) == 0 {
			continue
		}
		// Read after Kafka's, so that a beat in between does not look like a lost one.
		stored, err := a.location.OfGroups(ctx, a.pool, []string{group})
		if err != nil {
			return err
		}
		if len(stored) > 0 && beat > stored[0].Beat {
			return invalidf("group %s has done work that this database lacks, so it is a restore or a copy, and the group's offsets are the evidence; "+
				"start a worker or the relay on it first, and then see: %s", group, a.command("status"))
		}
		s.groupsToDelete = append(s.groupsToDelete, group)
	}
	return nil
}

// heartbeatIn returns this installation's highest count in a group's offsets. A detached
// copy still has the names of its original's groups, which are not its own.
func heartbeatIn(offsets kadm.OffsetResponses, here Location) (beat int64, isOurs bool) {
	var ours, others bool
	offsets.Each(func(offset kadm.OffsetResponse) {
		if h, has := location.ParseHeartbeat(offset.Metadata); has && h.Installation == here.ID {
			ours, beat = true, max(beat, h.Beat)
		} else if has || here.OriginalID != nil {
			others = true
		}
	})
	return beat, ours || !others
}

func (a *Admin) surveyPartitions(ctx context.Context, s *consumerSurvey, positions []positionstore.Position) error {
	var logs topicLogs
	for i, p := range positions {
		if i == 0 || p.Topic != positions[i-1].Topic {
			var err error
			if logs, err = a.describeLogs(ctx, p.Topic); err != nil {
				return err
			}
		}
		partition := ResetPartition{Topic: p.Topic, Partition: p.Partition, From: p.NextOffset, Gone: p.NextOffset - p.StartOffset, Compacted: logs.compacted}
		start := positionstore.LogStart{Topic: p.Topic, Partition: p.Partition}
		first, exists := logs.starts.Lookup(p.Topic, p.Partition)
		if exists {
			start.TopicID, start.Offset, partition.To = logs.id, first.Offset, first.Offset
		}
		switch {
		case !exists:
			partition.Missing = true
		case start.TopicID != p.TopicID:
			partition.Recreated = true
		default:
			partition.Reread = max(p.NextOffset-max(p.StartOffset, first.Offset), 0)
			partition.NeverRead, partition.Gone = max(p.StartOffset-first.Offset, 0), max(first.Offset-p.StartOffset, 0)
		}
		s.partitions, s.scope.Starts = append(s.partitions, partition), append(s.scope.Starts, start)
	}
	return nil
}

// topicLogs is zero for a topic that does not exist.
type topicLogs struct {
	id        [16]byte
	starts    kadm.ListedOffsets
	compacted bool
}

func (a *Admin) describeLogs(ctx context.Context, topic string) (logs topicLogs, err error) {
	described, err := a.describeTopics(ctx, topic)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return logs, nil
	} else if err != nil || len(described) == 0 {
		return logs, err
	}
	logs.id, logs.starts = described[0].TopicID, kafka.ListOffsets(ctx, a.brokers, described, kafka.LogStart)
	if unavailable := unavailableIn(logs.starts); len(unavailable) > 0 {
		return logs, fmt.Errorf("%s; see: %s", unavailable[0], a.command("doctor"))
	}
	configs, err := kadm.NewClient(a.brokers).DescribeTopicConfigs(ctx, topic)
	if err == nil {
		_, err = configs.On(topic, func(described *kadm.ResourceConfig) error {
			logs.compacted = slices.ContainsFunc(described.Configs, func(c kadm.Config) bool {
				return c.Key == "cleanup.policy" && strings.Contains(c.MaybeValue(), "compact")
			})
			return described.Err
		})
	}
	if err != nil {
		return logs, fmt.Errorf("read the cleanup.policy of topic %s: %w", topic, err)
	}
	return logs, nil
}

// quietAfter is over twice the time between a worker's heartbeats.
const quietAfter = 5 * time.Second

// awaitQuietGroups finds a worker that Kafka does not show, because one of the two is cut off from
// it or has other brokers. Such a worker could miss a removal, and start again from nothing.
func (a *Admin) awaitQuietGroups(ctx context.Context, groups []string) error {
	before, err := a.location.OfGroups(ctx, a.pool, groups)
	if err != nil {
		return err
	}
	var wait time.Duration
	for _, h := range before {
		if h.Beat > 0 {
			wait = max(wait, quietAfter-max(h.Age, 0))
		}
	}
	if err := outage.Sleep(ctx, wait); err != nil {
		return err
	}
	after, err := a.location.OfGroups(ctx, a.pool, groups)
	for _, h := range after {
		if slices.ContainsFunc(before, func(was locationstore.Heartbeat) bool { return was.Name == h.Name && was.Beat != h.Beat }) {
			return inUsef("a worker of group %s is running, though these brokers do not show it; stop it first", h.Group)
		}
	}
	return err
}

// deleteGroups removes the offsets by which a later consumer of the same name would take itself for a restored one.
func (a *Admin) deleteGroups(ctx context.Context, groups []string) error {
	ctx, cancel := context.WithTimeout(ctx, 3*kafkaTimeout)
	defer cancel()
	for _, group := range groups {
		deleted, err := kadm.NewClient(a.brokers).DeleteGroup(ctx, group)
		if err == nil {
			err = deleted.Err
		}
		switch {
		case errors.Is(err, kerr.NonEmptyGroup):
			return inUsef("a worker has joined group %s; stop it first", group)
		case errors.Is(err, kerr.GroupAuthorizationFailed):
			return fmt.Errorf("delete group %s: %w; grant Delete on the group, or delete it yourself", group, err)
		case err != nil && !errors.Is(err, kerr.GroupIDNotFound):
			return fmt.Errorf("delete group %s: %w", group, err)
		}
	}
	return nil
}
