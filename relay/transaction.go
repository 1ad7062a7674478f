package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"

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
	client   *kgo.Client
	lease    *outboxstore.Lease
	observer *observer
	id       string // of the transactional producer, and of the group
}

// takeOverTransactions fences the previous relay and settles its last batch.
func (t *term) takeOverTransactions(ctx context.Context, id string) (*transaction, error) {
	client, err := t.config.newClient(kgo.TransactionalID(id))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, t.config.PublishTimeout)
	defer cancel()
	x := &transaction{client: client, lease: t.lease, observer: t.observer, id: id}
	if err := x.recover(ctx); err != nil {
		client.Close()
		return nil, fmt.Errorf("take over the transactional ID and group %s: %w", id, err)
	}
	return x, nil
}

func (x *transaction) recover(ctx context.Context) error {
	// From here on, no earlier producer can commit.
	if _, _, err := x.client.ProducerID(ctx); err != nil {
		return err
	}
	marker, err := x.lease.Unsettled(ctx)
	if err != nil || marker == "" {
		return err
	}
	committed, err := whileBusy(ctx, func() (bool, error) { return x.hasMarker(ctx, marker) })
	if err != nil {
		return err
	}
	if committed {
		return x.lease.SettleCommitted(ctx, marker)
	}
	return x.lease.SettleAborted(ctx)
}

func (x *transaction) hasMarker(ctx context.Context, marker string) (found bool, err error) {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group, request.RequireStable = x.id, true
	response, err := request.RequestWith(ctx, x.client)
	if err != nil {
		return false, err
	}
	if err = kerr.ErrorForCode(response.ErrorCode); errors.Is(err, kerr.GroupIDNotFound) {
		return false, nil
	}
	for _, topic := range response.Topics {
		for _, partition := range topic.Partitions {
			err = errors.Join(err, kerr.ErrorForCode(partition.ErrorCode))
			found = found || partition.Metadata != nil && *partition.Metadata == marker
		}
	}
	return found, err
}

// round commits all of the flights, and removes their events, or else marks all as failed.
func (x *transaction) round(ctx context.Context, lanes []*lane, held bool) error {
	err := x.client.BeginTransaction()
	if err == nil {
		err = produce(ctx, x.client, lanes)
	}
	if err == nil && !anyFailed(lanes) {
		err = x.mark(ctx, lanes, held)
	}
	if err == nil && !anyFailed(lanes) {
		return nil
	}
	for _, l := range lanes {
		for i, f := range l.flight {
			if f.err == nil {
				l.flight[i].err = errAborted
			}
		}
	}
	if err != nil {
		return err
	}
	x.observer.transacted(ctx, outcomeAborted)
	return x.client.EndTransaction(ctx, kgo.TryAbort)
}

func (x *transaction) mark(ctx context.Context, lanes []*lane, held bool) error {
	marker := uuid.NewString()
	if err := x.sendMarker(ctx, lanes, marker); err != nil || anyFailed(lanes) {
		return err
	}
	delivery := &outboxstore.Delivery{Held: held}
	addAcknowledged(delivery, lanes)
	// This checks the lease too, so a deposed relay never asks to commit.
	if err := x.lease.Unsettle(ctx, delivery, marker); err != nil {
		return err
	}
	if err := x.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		x.observer.transacted(ctx, outcomeUnknown)
		return fmt.Errorf("commit a Kafka transaction: %w", err)
	}
	x.observer.transacted(ctx, outcomeCommitted)
	failpoint.Reach(failpoint.RelayAfterKafkaCommit)
	err := x.lease.SettleCommitted(ctx, marker)
	x.observer.recorded(ctx, err)
	if err == nil {
		failpoint.Reach(failpoint.RelayAfterRecord)
	}
	return err
}

// sendMarker marks every topic of the round, since deleting a topic deletes its offsets.
func (x *transaction) sendMarker(ctx context.Context, lanes []*lane, marker string) error {
	producerID, epoch, err := x.client.ProducerID(ctx)
	if err != nil {
		return err
	}
	add := kmsg.NewPtrAddOffsetsToTxnRequest()
	add.TransactionalID, add.Group, add.ProducerID, add.ProducerEpoch = x.id, x.id, producerID, epoch
	commit := kmsg.NewPtrTxnOffsetCommitRequest()
	commit.TransactionalID, commit.Group, commit.ProducerID, commit.ProducerEpoch = x.id, x.id, producerID, epoch
	for _, l := range lanes {
		last := l.flight[len(l.flight)-1].record
		partition := kmsg.NewTxnOffsetCommitRequestTopicPartition()
		partition.Partition, partition.Offset, partition.Metadata = last.Partition, last.Offset+1, &marker
		commit.Topics = append(commit.Topics, kmsg.TxnOffsetCommitRequestTopic{Topic: l.topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{partition}})
	}
	forbidden, err := whileBusy(ctx, func() ([]string, error) { return x.commitOffsets(ctx, add, commit) })
	if err != nil {
		return fmt.Errorf("write the marker to the group %s: %w", x.id, err)
	}
	for _, l := range lanes {
		if slices.Contains(forbidden, l.topic) {
			l.flight[0].err = fmt.Errorf("a transactional relay needs Read on it too: %w", kerr.TopicAuthorizationFailed)
		}
	}
	return nil
}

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

// whileBusy repeats a request while Kafka is finishing an earlier transaction or moving a coordinator.
func whileBusy[T any](ctx context.Context, request func() (T, error)) (T, error) {
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval = busyPoll
	return backoff.Retry(ctx, func() (T, error) {
		result, err := request()
		if err != nil && !kerr.IsRetriable(err) && !errors.Is(err, kerr.ConcurrentTransactions) {
			err = backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithBackOff(delays))
}

func anyFailed(lanes []*lane) bool {
	return slices.ContainsFunc(lanes, func(l *lane) bool {
		return slices.ContainsFunc(l.flight, func(f flight) bool { return f.err != nil })
	})
}
