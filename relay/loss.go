package relay

import (
	"context"
	"time"

	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/outage"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

const maxLossCheckInterval = time.Minute

// watchForLosses checks, once in each lease's time, that Kafka still has what was delivered.
func (t *term) watchForLosses() {
	var checker kafka.MarkChecker
	for wait := minLease; outage.Sleep(t.reading, wait) == nil; wait = min(t.config.Lease, maxLossCheckInterval) {
		// After an error the last findings stand. The other stages report an outage.
		_ = t.checkMarks(t.reading, &checker)
	}
}

func (t *term) checkMarks(ctx context.Context, checker *kafka.MarkChecker) error {
	marks, err := t.lease.OpenMarks(ctx)
	if err != nil || len(marks) == 0 {
		return err
	}
	asked := make([]kafka.Mark, len(marks))
	for i, m := range marks {
		asked[i] = kafka.Mark{Topic: m.Topic, TopicID: m.TopicID, Partition: m.Partition, LeaderEpoch: m.LeaderEpoch, Offset: m.Offset, AckedAt: m.AckedAt}
	}
	findings, err := t.askKafka(ctx, checker, asked)
	if err != nil {
		return err
	}
	var changed []outboxstore.Mark
	for i, finding := range findings {
		if finding.Known && finding.Loss != marks[i].Loss {
			marks[i].Loss = finding.Loss
			changed = append(changed, marks[i])
		}
	}
	if err := t.lease.RecordLosses(ctx, changed); err != nil {
		return err
	}
	t.instruments.logLosses(changed)
	return nil
}

// askKafka uses a new client each time, which has no stale leaders and no connection that has gone silent.
func (t *term) askKafka(ctx context.Context, checker *kafka.MarkChecker, marks []kafka.Mark) ([]kafka.Finding, error) {
	ctx, cancel := context.WithTimeout(ctx, t.config.PublishTimeout)
	defer cancel()
	metadata, err := t.cluster.metadata(ctx, kafka.TopicsOf(marks), false)
	if err != nil {
		return nil, err
	}
	client, err := t.cluster.newClient() // it connects only if there is something to ask
	if err != nil {
		return nil, err
	}
	defer client.Close()
	defer context.AfterFunc(ctx, client.Close)()
	return checker.Check(ctx, client, metadata, marks), nil
}
