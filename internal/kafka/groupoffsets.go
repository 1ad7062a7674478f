package kafka

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// GroupOffsets returns a group's committed offsets. A group that does not exist has none.
//
// It asks for the coordinator each time. For this request franz-go keeps to the
// one that it first found, even when that broker is frozen or gone.
func GroupOffsets(ctx context.Context, client *kgo.Client, group string) (kadm.OffsetResponses, error) {
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval = 100 * time.Millisecond
	return backoff.Retry(ctx, func() (kadm.OffsetResponses, error) {
		offsets, err := askGroupOffsets(ctx, client, group)
		if err != nil && !kerr.IsRetriable(err) {
			err = backoff.Permanent(err)
		}
		return offsets, err
	}, backoff.WithBackOff(delays), backoff.WithMaxTries(8))
}

// GroupMetadata returns the metadata of a group's committed offsets, or none if the client may not see the group.
func GroupMetadata(ctx context.Context, client *kgo.Client, group string) (metadata []string, err error) {
	offsets, err := GroupOffsets(ctx, client, group)
	if errors.Is(err, kerr.GroupAuthorizationFailed) {
		return nil, nil
	}
	offsets.Each(func(offset kadm.OffsetResponse) { metadata = append(metadata, offset.Metadata) })
	return metadata, err
}

// offsetFetchByName keeps to the versions that ask for one group and answer with topics' names.
type offsetFetchByName struct{ *kmsg.OffsetFetchRequest }

func (offsetFetchByName) MaxVersion() int16 { return 7 }

func askGroupOffsets(ctx context.Context, client *kgo.Client, group string) (kadm.OffsetResponses, error) {
	coordinator, err := findCoordinator(ctx, client, group)
	if err != nil {
		return nil, err
	}
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = group
	answer, err := coordinator.RetriableRequest(ctx, offsetFetchByName{request})
	if err != nil {
		return nil, err
	}
	response, offsets := answer.(*kmsg.OffsetFetchResponse), kadm.OffsetResponses{}
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, err
	}
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			offset := kadm.Offset{Topic: topic.Topic, Partition: p.Partition, At: p.Offset, LeaderEpoch: p.LeaderEpoch}
			if p.Metadata != nil {
				offset.Metadata = *p.Metadata
			}
			offsets.Add(kadm.OffsetResponse{Offset: offset, Err: kerr.ErrorForCode(p.ErrorCode)})
		}
	}
	return offsets, nil
}

func findCoordinator(ctx context.Context, client *kgo.Client, group string) (*kgo.Broker, error) {
	found, err := AskAnyBroker(ctx, func() (kadm.FindCoordinatorResponse, error) {
		found := kadm.NewClient(client).FindGroupCoordinators(ctx, group)[group]
		return found, found.Err
	})
	if err != nil {
		return nil, err
	}
	return client.Broker(int(found.NodeID)), nil
}
