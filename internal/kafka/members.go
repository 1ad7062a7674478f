package kafka

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// CountMembers counts a group's members under either group protocol. A group that does not exist has none.
func CountMembers(ctx context.Context, client *kgo.Client, group string) (int, error) {
	coordinator, err := findCoordinator(ctx, client, group)
	if err != nil {
		return 0, err
	}
	// The classic request takes a KIP-848 group for a dead or a missing one.
	if count, err := countClassicMembers(ctx, coordinator, group); count > 0 || err != nil {
		return count, err
	}
	versions, err := askVersions(ctx, coordinator)
	if err != nil || !versions.HasKey(kmsg.ConsumerGroupDescribe.Int16()) {
		return 0, err
	}
	return countKIP848Members(ctx, coordinator, group)
}

func countClassicMembers(ctx context.Context, coordinator *kgo.Broker, group string) (int, error) {
	request := kmsg.NewPtrDescribeGroupsRequest()
	request.Groups = []string{group}
	response, err := request.RequestWith(ctx, retrying{coordinator})
	if err != nil || len(response.Groups) == 0 {
		return 0, err
	}
	return len(response.Groups[0].Members), groupError(response.Groups[0].ErrorCode)
}

func countKIP848Members(ctx context.Context, coordinator *kgo.Broker, group string) (int, error) {
	request := kmsg.NewPtrConsumerGroupDescribeRequest()
	request.Groups = []string{group}
	response, err := request.RequestWith(ctx, retrying{coordinator})
	if err != nil || len(response.Groups) == 0 {
		return 0, err
	}
	return len(response.Groups[0].Members), groupError(response.Groups[0].ErrorCode)
}

// groupError ignores the answers that mean "no group of this protocol". Kafka 3
// lists the KIP-848 request even while that protocol is off, and then refuses it.
func groupError(code int16) error {
	err := kerr.ErrorForCode(code)
	if errors.Is(err, kerr.GroupIDNotFound) || errors.Is(err, kerr.UnsupportedVersion) {
		return nil
	}
	return err
}
