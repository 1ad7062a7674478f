package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxProbes bounds the connections that one diagnosis opens to a broker.
const maxProbes = 8

type topicPartition struct {
	topic     string
	partition int32
}

// diagnosis is what Kafka said about some partitions.
type diagnosis struct {
	// sick has the cause for each partition that will not take a write.
	sick map[topicPartition]error
	// partitionCounts lacks the topics that are missing or forbidden.
	partitionCounts map[string]int32
}

// probe asks a partition's leader whether it would take a write.
type probe struct {
	topicPartition
	topicID  [16]byte
	metadata kmsg.MetadataResponseTopicPartition
	records  []byte
}

// invalidBatch has no records and a wrong checksum. A leader checks that it leads and has
// enough in-sync replicas before it checks the batch, so its error tells whether a real
// write would succeed. Nothing is stored, no transaction is involved, and no further ACL
// is needed. A broker counts it among its invalid records, so it is sent only when in doubt.
var invalidBatch = (&kmsg.RecordBatch{
	Length: 49, PartitionLeaderEpoch: -1, Magic: 2, LastOffsetDelta: -1, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
}).AppendTo(nil)

// diagnose finds which of the partitions will not take a write. It fails if no
// broker answers, which is an outage. wereSick says that they have refused one.
func (c *cluster) diagnose(ctx context.Context, partitions []topicPartition, wereSick bool) (diagnosis, error) {
	asked, topics := map[topicPartition]bool{}, make([]string, len(partitions))
	for i, p := range partitions {
		asked[p], topics[i] = true, p.topic
	}
	slices.Sort(topics)
	metadata, err := c.metadata(ctx, slices.Compact(topics), false)
	if err != nil {
		return diagnosis{}, err
	}
	d := diagnosis{sick: map[topicPartition]error{}, partitionCounts: map[string]int32{}}
	leaders, probes := brokerAddresses(metadata), map[string][]probe{}
	for _, topic := range metadata.Topics {
		if topic.Topic == nil || topic.ErrorCode != 0 {
			continue
		}
		d.partitionCounts[*topic.Topic] = int32(len(topic.Partitions))
		for _, partition := range topic.Partitions {
			p := probe{topicPartition{*topic.Topic, partition.Partition}, topic.TopicID, partition, []byte{}}
			if wereSick || underReplicated(partition) {
				p.records = invalidBatch
			}
			switch leader := leaders[partition.Leader]; {
			case !asked[p.topicPartition]:
			case leader == "" || partition.ErrorCode == kerr.LeaderNotAvailable.Code:
				d.sick[p.topicPartition] = p.explain(kerr.LeaderNotAvailable)
			case c.isSilent(leader):
				d.sick[p.topicPartition] = p.explain(errSilent)
			default:
				probes[leader] = append(probes[leader], p)
			}
		}
	}
	c.probeLeaders(ctx, probes, d.sick)
	return d, ctx.Err()
}

func brokerAddresses(metadata *kmsg.MetadataResponse) map[int32]string {
	addresses := map[int32]string{}
	for _, broker := range metadata.Brokers {
		addresses[broker.NodeID] = addressOf(broker.Host, broker.Port)
	}
	return addresses
}

func underReplicated(partition kmsg.MetadataResponseTopicPartition) bool {
	return len(partition.ISR) < len(partition.Replicas)
}

// probeLeaders adds to sick. A broker answers a connection's requests in order, so the
// probes are spread over several, lest one stuck partition make the others look stuck too.
func (c *cluster) probeLeaders(ctx context.Context, byLeader map[string][]probe, sick map[topicPartition]error) {
	var running sync.WaitGroup
	var mu sync.Mutex
	for leader, probes := range byLeader {
		c.ping(leader)
		rand.Shuffle(len(probes), func(i, j int) { probes[i], probes[j] = probes[j], probes[i] })
		for group := range slices.Chunk(probes, (len(probes)+maxProbes-1)/maxProbes) {
			running.Go(func() {
				response, err := c.sendProbes(ctx, leader, group)
				mu.Lock()
				defer mu.Unlock()
				for _, p := range group {
					if cause := cmp.Or(err, p.refusalIn(response)); cause != nil {
						sick[p.topicPartition] = p.explain(cause)
					}
				}
			})
		}
	}
	running.Wait()
}

func (c *cluster) sendProbes(ctx context.Context, leader string, probes []probe) (*kmsg.ProduceResponse, error) {
	client, err := c.config.newClient(kgo.SeedBrokers(leader))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	request := kmsg.NewPtrProduceRequest()
	request.Acks = -1
	for _, p := range probes {
		i := slices.IndexFunc(request.Topics, func(topic kmsg.ProduceRequestTopic) bool { return topic.Topic == p.topic })
		if i < 0 {
			i, request.Topics = len(request.Topics), append(request.Topics, kmsg.ProduceRequestTopic{Topic: p.topic, TopicID: p.topicID})
		}
		request.Topics[i].Partitions = append(request.Topics[i].Partitions, kmsg.ProduceRequestTopicPartition{Partition: p.partition, Records: p.records})
	}
	ctx, cancel := context.WithTimeout(ctx, c.config.answerTimeout())
	defer cancel()
	response, err := requestFromSeed[*kmsg.ProduceResponse](ctx, client, request)
	if err != nil && ctx.Err() != nil {
		err = errSilent
	}
	return response, err
}

// refusalIn returns the partition's error, unless that is only about the probe's invalid records.
func (p probe) refusalIn(response *kmsg.ProduceResponse) error {
	if response == nil {
		return nil
	}
	for _, topic := range response.Topics {
		if topic.Topic != p.topic && (topic.Topic != "" || topic.TopicID != p.topicID) {
			continue
		}
		for _, partition := range topic.Partitions {
			err := kerr.ErrorForCode(partition.ErrorCode)
			if partition.Partition == p.partition && kerr.IsRetriable(err) && !errors.Is(err, kerr.CorruptMessage) {
				return err
			}
		}
	}
	return nil
}

func (p probe) explain(cause error) error {
	leader := p.metadata.Leader
	_, answered := errors.AsType[*kerr.Error](cause)
	switch {
	case errors.Is(cause, kerr.LeaderNotAvailable):
		return fmt.Errorf("partition %d has no leader: %w", p.partition, cause)
	case errors.Is(cause, kerr.NotEnoughReplicas), errors.Is(cause, kerr.NotEnoughReplicasAfterAppend):
		return fmt.Errorf("partition %d has too few in-sync replicas, %d of %d: %w", p.partition, len(p.metadata.ISR), len(p.metadata.Replicas), cause)
	case errors.Is(cause, errSilent):
		return fmt.Errorf("the leader of partition %d, broker %d, does not answer", p.partition, leader)
	case answered:
		return fmt.Errorf("the leader of partition %d, broker %d, takes no writes: %w", p.partition, leader, cause)
	default:
		return fmt.Errorf("the leader of partition %d, broker %d, cannot be reached: %w", p.partition, leader, cause)
	}
}
