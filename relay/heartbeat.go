package relay

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/google/uuid"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/location"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

const (
	heartbeatTimeout = 2 * time.Second
	// A broker logs each refusal, so a relay that lacks the ACLs asks seldom.
	heartbeatRefusedWait = 5 * time.Minute
)

// heartbeats keeps the relay's heartbeat in Kafka, as the metadata of an offset of a
// group that has no members. Kafka takes an offset only for a topic that exists, so there
// is none before the first delivery. It is not safe for concurrent use.
type heartbeats struct {
	cluster *cluster
	queue   *outboxstore.Queue
	logger  *slog.Logger

	client    *kgo.Client
	topic     string
	refusedAt time.Time
}

func heartbeatGroup(installation uuid.UUID) string {
	return "oncepost-relay-" + installation.String() + "-heartbeat"
}

func (h *heartbeats) kafka() location.Kafka { return location.Kafka{Read: h.read, Write: h.write} }

func (h *heartbeats) read(ctx context.Context, group string) ([]string, error) {
	client, err := h.cluster.newClient()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	return kafka.GroupMetadata(ctx, client, group)
}

func (h *heartbeats) write(ctx context.Context, heartbeat location.Heartbeat) (inKafka *bool) {
	if time.Since(h.refusedAt) < heartbeatRefusedWait {
		return new(false)
	}
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	var err error
	if h.topic == "" {
		if h.topic, err = h.queue.LastDeliveredTopic(ctx); err != nil || h.topic == "" {
			return nil
		}
	}
	if err = h.commit(ctx, heartbeat); err == nil {
		return new(true)
	}
	// The topic may be gone, and the client keeps to a coordinator that is silent.
	h.close()
	if !errors.Is(err, kerr.GroupAuthorizationFailed) && !errors.Is(err, kerr.TopicAuthorizationFailed) {
		return nil
	}
	if h.refusedAt.IsZero() {
		h.logger.Warn("the relay keeps no heartbeat in Kafka, so it cannot notice a storage snapshot of the database; give it Read on the group and on its topics",
			"group", heartbeatGroup(heartbeat.Installation), "error", err)
	}
	h.refusedAt = time.Now()
	return new(false)
}

func (h *heartbeats) commit(ctx context.Context, heartbeat location.Heartbeat) (err error) {
	if h.client == nil {
		if h.client, err = h.cluster.newClient(); err != nil {
			return err
		}
	}
	var offsets kadm.Offsets
	// Lag monitors take -1 for no offset.
	offsets.Add(kadm.Offset{Topic: h.topic, At: -1, LeaderEpoch: -1, Metadata: heartbeat.String()})
	return kadm.NewClient(h.client).CommitAllOffsets(ctx, heartbeatGroup(heartbeat.Installation), offsets)
}

func (h *heartbeats) close() {
	if h.client != nil {
		h.client.Close()
	}
	h.client, h.topic = nil, ""
}
