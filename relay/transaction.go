package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/failpoint"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

// transaction publishes each round in a Kafka transaction with a random marker.
// PostgreSQL has the marker before Kafka commits, and Kafka has it only if it
// did commit, so whoever comes next can tell whether to send the round again.
//
// The marker is the metadata of an offset, committed for a consumer group that
// has no members. That needs no topic of its own and adds no record to any.
type transaction struct {
	config      Config
	cluster     *cluster
	lease       *outboxstore.Lease
	instruments *instruments
	usualName   string // of the transactional ID and of the group
	abandoned   *abandonedIDs
	// A committed round is removed while the next is produced.
	acknowledged  chan<- sentBatch
	awaitRemovals func(context.Context) error

	client *kgo.Client
	names  outboxstore.TransactionNames
}

// sendRound commits every record of the round and has their events removed, or else marks every record as failed.
func (x *transaction) sendRound(ctx context.Context, queues []*topicQueue, delivery *delivery, produce func() error) error {
	err := x.client.BeginTransaction()
	if err == nil {
		err = produce()
	}
	if err == nil && !anyFailed(queues) {
		err = x.commit(ctx, queues, delivery)
	}
	if err == nil && !anyFailed(queues) {
		return nil
	}
	for _, q := range queues {
		for i, out := range q.round {
			if out.err == nil {
				q.round[i].err = errAborted
			}
		}
	}
	if _, stalled := errors.AsType[*stallError](err); err != nil && !stalled {
		return err
	}
	x.instruments.countTransaction(ctx, outcomeAborted)
	if err != nil || anyResult(queues, blamesPartition) {
		return err // the client is replaced next, which aborts the transaction
	}
	return x.client.EndTransaction(ctx, kgo.TryAbort)
}

// commit writes the marker to Kafka and to PostgreSQL, commits in Kafka, and then
// has the events removed. If a topic refuses the marker, it fails a record and commits nothing.
func (x *transaction) commit(ctx context.Context, queues []*topicQueue, delivery *delivery) error {
	marker := uuid.NewString()
	if err := x.sendMarker(ctx, queues, marker); err != nil || anyFailed(queues) {
		return err
	}
	delivery.addAcknowledged(x.client, queues)
	if err := x.awaitSettled(ctx); err != nil { // only one batch may be unsettled
		return err
	}
	// This checks the lease too, so a deposed relay never asks to commit.
	if err := x.lease.SaveUnsettled(ctx, delivery.stored(), marker); err != nil {
		return err
	}
	if err := x.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		x.instruments.countTransaction(ctx, outcomeUnknown)
		return fmt.Errorf("commit a Kafka transaction: %w", err)
	}
	x.instruments.countTransaction(ctx, outcomeCommitted)
	failpoint.Reach(failpoint.RelayAfterKafkaCommit)
	x.acknowledged <- sentBatch{marker: marker}
	if delivery.Held {
		return x.awaitSettled(ctx) // their hold is read again next
	}
	return nil
}

var errNotSettled = errors.New("PostgreSQL has not yet removed the events of the last Kafka transaction")

// awaitSettled gives up before the round does, which would blame Kafka.
func (x *transaction) awaitSettled(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, x.config.PublishTimeout*2/3, errNotSettled)
	defer cancel()
	return x.awaitRemovals(ctx)
}

// sendMarker writes the marker under every topic of the round, since deleting a topic deletes its offsets.
func (x *transaction) sendMarker(ctx context.Context, queues []*topicQueue, marker string) error {
	producerID, epoch, err := x.client.ProducerID(ctx)
	if err != nil {
		return err
	}
	add := kmsg.NewPtrAddOffsetsToTxnRequest()
	add.TransactionalID, add.Group, add.ProducerID, add.ProducerEpoch = x.names.ID, x.names.Group, producerID, epoch
	commit := kmsg.NewPtrTxnOffsetCommitRequest()
	commit.TransactionalID, commit.Group, commit.ProducerID, commit.ProducerEpoch = x.names.ID, x.names.Group, producerID, epoch
	for _, q := range queues {
		last := q.round[len(q.round)-1].record
		partition := kmsg.NewTxnOffsetCommitRequestTopicPartition()
		partition.Partition, partition.Offset, partition.Metadata = last.Partition, last.Offset+1, &marker
		commit.Topics = append(commit.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: q.topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{partition}})
	}
	forbidden, err := retryWhileBusy(ctx, func() ([]string, error) { return x.commitOffsets(ctx, add, commit) })
	if err != nil {
		return fmt.Errorf("write the marker to the group %s: %w", x.names.Group, err)
	}
	for _, q := range queues {
		if slices.Contains(forbidden, q.topic) {
			q.round[0].err = fmt.Errorf("a transactional relay needs Read on it too: %w", kerr.TopicAuthorizationFailed)
		}
	}
	return nil
}

// commitOffsets returns the topics whose offsets the relay is not allowed to commit.
func (x *transaction) commitOffsets(ctx context.Context, add *kmsg.AddOffsetsToTxnRequest, commit *kmsg.TxnOffsetCommitRequest) (forbidden []string, err error) {
	added, err := add.RequestWith(ctx, x.client)
	if err == nil {
		err = kerr.ErrorForCode(added.ErrorCode)
	}
	if err != nil {
		return nil, err
	}
	committed, err := commit.RequestWith(ctx, x.client)
	if err != nil {
		return nil, err
	}
	for _, topic := range committed.Topics {
		for _, partition := range topic.Partitions {
			if partition.ErrorCode == kerr.TopicAuthorizationFailed.Code {
				forbidden = append(forbidden, topic.Topic)
			} else {
				err = errors.Join(err, kerr.ErrorForCode(partition.ErrorCode))
			}
		}
	}
	return forbidden, err
}

// retryWhileBusy repeats a request while Kafka is finishing an earlier transaction or moving a coordinator.
func retryWhileBusy[T any](ctx context.Context, request func() (T, error)) (T, error) {
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval, delays.MaxInterval = busyPoll, 250*time.Millisecond
	return backoff.Retry(ctx, func() (T, error) {
		result, err := request()
		if err != nil && !kerr.IsRetriable(err) && !errors.Is(err, kerr.ConcurrentTransactions) {
			err = backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithBackOff(delays))
}

func anyFailed(queues []*topicQueue) bool {
	return anyResult(queues, func(error) bool { return true })
}

// anyResult reports whether some record failed with an error that matches.
func anyResult(queues []*topicQueue, matches func(error) bool) bool {
	return slices.ContainsFunc(queues, func(q *topicQueue) bool {
		return slices.ContainsFunc(q.round, func(out outgoing) bool { return out.err != nil && matches(out.err) })
	})
}
