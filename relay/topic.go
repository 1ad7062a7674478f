package relay

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

// topicMaxAge is how long added partitions can go unnoticed, unless KafkaOptions set a lower MetadataMaxAge.
const topicMaxAge = time.Minute

// topicState is what a producer has learned about a topic since its client was made.
type topicState struct {
	id             [16]byte
	partitionCount int32
	lookedUp       time.Time
	// suspects are the partitions to diagnose before the next write to them.
	suspects map[int32]bool
	written  bool
}

// lookUpTopics looks up each topic before its first send, and refuses the missing ones.
// Left to the client, those would be retried while the rest of the round waited.
func (p *producer) lookUpTopics(ctx context.Context, queues []*topicQueue) (refusals []outboxstore.Refusal, err error) {
	maxAge, _ := p.client.OptValue(kgo.MetadataMaxAge).(time.Duration)
	asked := map[string]*topicQueue{}
	for _, q := range queues {
		if state := p.topics[q.topic]; state == nil || time.Since(state.lookedUp) > min(maxAge, topicMaxAge) {
			asked[q.topic] = q
		}
	}
	if len(asked) == 0 {
		return nil, nil
	}
	create, _ := p.client.OptValue(kgo.AllowAutoTopicCreation).(bool)
	metadata, err := p.cluster.metadata(ctx, slices.Collect(maps.Keys(asked)), create)
	if err != nil {
		return nil, fmt.Errorf("look up topics in Kafka: %w", err)
	}
	leaders := brokerAddresses(metadata)
	for _, topic := range metadata.Topics {
		if topic.Topic == nil || asked[*topic.Topic] == nil {
			continue
		}
		q := asked[*topic.Topic]
		delete(asked, q.topic)
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil || len(topic.Partitions) == 0 {
			refusals = append(refusals, q.refuseTopic(cmp.Or(err, error(kerr.LeaderNotAvailable))))
			continue
		}
		state := &topicState{id: topic.TopicID, partitionCount: int32(len(topic.Partitions)), lookedUp: time.Now(), suspects: map[int32]bool{}}
		for _, partition := range topic.Partitions {
			// A refused write costs a transactional relay its ID, so it also asks first when a replica is missing.
			leader := leaders[partition.Leader]
			_, wasSick := p.sickAt[topicPartition{q.topic, partition.Partition}]
			if wasSick || leader == "" || p.cluster.isSilent(leader) || p.transaction != nil && underReplicated(partition) {
				state.suspects[partition.Partition] = true
			}
		}
		if old := p.topics[q.topic]; old != nil {
			state.written = old.written
			p.outdated = p.outdated || old.partitionCount != state.partitionCount || old.id != state.id
		}
		p.topics[q.topic] = state
	}
	for topic := range asked {
		return refusals, fmt.Errorf("look up topics in Kafka: the answer leaves out %s", topic)
	}
	return refusals, nil
}

// lookUpAgain has the topic looked up before its next round.
func (p *producer) lookUpAgain(topic string) {
	if state := p.topics[topic]; state != nil {
		state.lookedUp = time.Time{}
	}
}

// refuseSickPartitions diagnoses the suspects that the rounds would write to, and refuses the sick ones.
func (p *producer) refuseSickPartitions(ctx context.Context, queues []*topicQueue) (refusals []outboxstore.Refusal, err error) {
	var suspects []topicPartition
	for _, q := range queues {
		if len(q.state.suspects) == 0 {
			continue
		}
		for _, partition := range q.unanswered() {
			if q.state.suspects[partition.partition] {
				suspects = append(suspects, partition)
			}
		}
	}
	if len(suspects) == 0 {
		return nil, nil
	}
	found, err := p.cluster.diagnose(ctx, suspects, false)
	if err != nil {
		return nil, fmt.Errorf("look up partitions in Kafka: %w", err)
	}
	for _, suspect := range suspects {
		if found.sick[suspect] == nil {
			delete(p.topics[suspect.topic].suspects, suspect.partition)
			delete(p.sickAt, suspect)
		}
	}
	return p.refusePartitions(queues, found.sick), nil
}

// keylessPartition picks a partition for a round's events that have no key. It is
// a held one only if all are, and one that was lately sick only if the rest are held.
func (p *producer) keylessPartition(q *topicQueue) int32 {
	count := q.state.partitionCount
	first := rand.Int32N(count)
	fallback := first
	for i := range count {
		partition := (first + i) % count
		if slices.Contains(q.heldPartitions, partition) {
			continue
		}
		if fallback = partition; time.Since(p.sickAt[topicPartition{q.topic, partition}]) > topicMaxAge {
			break
		}
	}
	return fallback
}

func (q *topicQueue) allHeld() bool {
	for partition := range q.state.partitionCount {
		if !slices.Contains(q.heldPartitions, partition) {
			return false
		}
	}
	return true
}
