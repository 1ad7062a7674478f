package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/oncepost/oncepost/internal/failpoint"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

// errAborted is the result of a record that must be sent again because another in its round failed.
var errAborted = kgo.ErrAborting

// topicState is what a term's client has learned about a topic.
type topicState int

const (
	topicUnknown topicState = iota
	topicExists
	topicWritten
)

// producer is a term's Kafka client.
type producer struct {
	client      *kgo.Client
	transaction *transaction // nil unless the relay is transactional
	timeout     time.Duration
	encoder     encoder
	roundLimits roundLimits
	topics      map[string]topicState
	instruments *instruments
}

// newProducer also settles the batch that a transactional relay may have left in doubt.
func (t *term) newProducer(ctx context.Context) (*producer, error) {
	installation, err := t.lease.InstallationID(ctx)
	if err != nil {
		return nil, err
	}
	p := &producer{
		timeout: t.config.PublishTimeout, roundLimits: t.roundLimits, topics: map[string]topicState{}, instruments: t.instruments,
		encoder: encoder{format: t.config.Format, defaultSource: []byte("urn:uuid:" + installation)},
	}
	if t.lease.Transactional() {
		if p.transaction, err = t.takeOverTransactions(ctx, "oncepost-relay-"+installation); err != nil {
			return nil, err
		}
		p.client = p.transaction.client
		return p, nil
	}
	// A plain relay may repeat events, so it sends such a batch again without asking Kafka.
	if err := t.lease.SettleAborted(ctx); err != nil {
		return nil, err
	}
	p.client, err = t.config.newClient()
	return p, err
}

// refuseUnknownTopics looks up each topic before its first send. Left to the
// client, a missing topic would be retried while the rest of the round waited.
func (p *producer) refuseUnknownTopics(ctx context.Context, queues []*topicQueue) (refusals []outboxstore.Refusal, err error) {
	request := kmsg.NewPtrMetadataRequest()
	asked := map[string]*topicQueue{}
	for _, q := range queues {
		if p.topics[q.topic] == topicUnknown {
			asked[q.topic] = q
			request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &q.topic})
		}
	}
	if len(asked) == 0 {
		return nil, nil
	}
	request.AllowAutoTopicCreation, _ = p.client.OptValue(kgo.AllowAutoTopicCreation).(bool)
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	response, err := request.RequestWith(ctx, p.client)
	if err != nil {
		return nil, fmt.Errorf("look up topics in Kafka: %w", err)
	}
	for _, topic := range response.Topics {
		if topic.Topic == nil || asked[*topic.Topic] == nil {
			continue
		}
		if err := kerr.ErrorForCode(topic.ErrorCode); err != nil {
			refusals = append(refusals, asked[*topic.Topic].refuseTopic(err))
		} else {
			p.topics[*topic.Topic] = topicExists
		}
	}
	return refusals, nil
}

// sendRound sends the queues' rounds and gives each record its result. After an error the client must not be used again.
func (p *producer) sendRound(ctx context.Context, queues []*topicQueue, delivery *outboxstore.Delivery) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, p.timeout, fmt.Errorf("no answer from Kafka within %s", p.timeout))
	defer cancel()
	// The client ignores a context once it has sent a record. Only closing it ends the wait.
	defer context.AfterFunc(ctx, p.client.Close)()

	failpoint.Reach(failpoint.RelayBeforeSend)
	started := time.Now()
	if p.transaction != nil {
		err = p.transaction.sendRound(ctx, queues, delivery.Held)
	} else {
		err = produce(ctx, p.client, queues)
		addAcknowledged(delivery, queues)
	}
	p.instruments.observeRound(ctx, queues, started)
	return cmp.Or(context.Cause(ctx), err)
}

// produce buffers every record before it sends any, so that a partition's records
// succeed or fail together. It returns once each has its result.
func produce(ctx context.Context, client *kgo.Client, queues []*topicQueue) (err error) {
	var pending sync.WaitGroup
	var failed atomic.Bool
	for _, q := range queues {
		pending.Add(len(q.round))
		for i := range q.round {
			out := &q.round[i]
			client.Produce(context.WithoutCancel(ctx), out.record, func(_ *kgo.Record, err error) {
				if out.err = err; err != nil {
					failed.Store(true)
				}
				pending.Done()
			})
		}
	}
	if slices.ContainsFunc(queues, func(q *topicQueue) bool { return len(q.round) > 1 }) {
		awaitBufferingFailures(ctx, client)
	}
	if failed.Load() {
		err = client.AbortBufferedRecords(ctx)
	} else {
		err = client.Flush(ctx)
	}
	pending.Wait()
	if !failed.Load() {
		failpoint.Reach(failpoint.RelayAfterAck)
	}
	if errors.Is(err, ctx.Err()) {
		return nil // the caller reports why ctx ended
	}
	return err
}

// awaitBufferingFailures returns once every record that failed while the round
// was being buffered has its result. It produces a record with no topic, which
// fails at once and never reaches Kafka; results are reported in order.
//
// A plain Flush cannot do this job, because it sends as it waits. The client can
// fail buffered records at any moment, as when a metadata refresh brings an error.
// It reports that on another goroutine and goes on accepting later records, so
// Flush would publish those ahead of the failed ones of their key.
func awaitBufferingFailures(ctx context.Context, client *kgo.Client) {
	done := make(chan struct{})
	client.Produce(ctx, &kgo.Record{}, func(*kgo.Record, error) { close(done) })
	<-done
}

func addAcknowledged(delivery *outboxstore.Delivery, queues []*topicQueue) {
	for _, q := range queues {
		for i, out := range q.round {
			if out.err == nil {
				delivery.Add(q.events[i], out.record.Partition, out.record.Offset)
			}
		}
	}
}
