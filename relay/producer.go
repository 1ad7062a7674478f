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

// errAborted is for a record that is not at fault, and must be sent again because of one that is.
var errAborted = kgo.ErrAborting

type topicState int

const (
	unknown topicState = iota
	exists
	written
)

// producer is a term's Kafka client.
type producer struct {
	client      *kgo.Client
	transaction *transaction // nil unless the relay is transactional
	timeout     time.Duration
	encoder     encoder
	budgets     budgets
	topics      map[string]topicState
	observer    *observer
}

func (t *term) connect(ctx context.Context) (*producer, error) {
	installation, err := t.queue.InstallationID(ctx)
	if err != nil {
		return nil, err
	}
	p := &producer{
		timeout: t.config.PublishTimeout, budgets: t.budgets, topics: map[string]topicState{}, observer: t.observer,
		encoder: encoder{format: t.config.Format, defaultSource: []byte("urn:uuid:" + installation)},
	}
	if t.lease.Transactional() {
		if p.transaction, err = t.takeOverTransactions(ctx, "oncepost-relay-"+installation); err != nil {
			return nil, err
		}
		p.client = p.transaction.client
		return p, nil
	}
	// Whatever a transactional relay left unsettled is sent again.
	if err := t.lease.SettleAborted(ctx); err != nil {
		return nil, err
	}
	p.client, err = t.config.newClient()
	return p, err
}

// refuseUnknownTopics asks about new topics first: the client would keep the
// others waiting while it retried a missing one.
func (p *producer) refuseUnknownTopics(ctx context.Context, lanes []*lane) (refusals []outboxstore.Refusal, err error) {
	request := kmsg.NewPtrMetadataRequest()
	asked := map[string]*lane{}
	for _, l := range lanes {
		if p.topics[l.topic] == unknown {
			asked[l.topic] = l
			request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &l.topic})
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
			p.topics[*topic.Topic] = exists
		}
	}
	return refusals, nil
}

// round sends the lanes' flights and gives each its result. After an error the client is of no more use.
func (p *producer) round(ctx context.Context, lanes []*lane, delivery *outboxstore.Delivery) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, p.timeout, fmt.Errorf("no answer from Kafka within %s", p.timeout))
	defer cancel()
	// Nothing else ends the client's wait for a record that it has sent.
	defer context.AfterFunc(ctx, p.client.Close)()

	failpoint.Reach(failpoint.RelayBeforeSend)
	started := time.Now()
	if p.transaction != nil {
		err = p.transaction.round(ctx, lanes, delivery.Held)
	} else {
		err = produce(ctx, p.client, lanes)
		addAcknowledged(delivery, lanes)
	}
	p.observer.sent(ctx, lanes, started)
	return cmp.Or(context.Cause(ctx), err)
}

// produce buffers every record before it lets any go, so that a failure takes
// all of a partition's with it. It returns once each has its result.
func produce(ctx context.Context, client *kgo.Client, lanes []*lane) (err error) {
	var pending sync.WaitGroup
	var failed atomic.Bool
	for _, l := range lanes {
		pending.Add(len(l.flight))
		for i := range l.flight {
			f := &l.flight[i]
			client.Produce(context.WithoutCancel(ctx), f.record, func(_ *kgo.Record, err error) {
				if f.err = err; err != nil {
					failed.Store(true)
				}
				pending.Done()
			})
		}
	}
	if slices.ContainsFunc(lanes, func(l *lane) bool { return len(l.flight) > 1 }) {
		awaitEarlyResults(ctx, client)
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

// awaitEarlyResults returns once every record that failed while being buffered
// has its result. Results come in order, and a record with no topic fails at once.
func awaitEarlyResults(ctx context.Context, client *kgo.Client) {
	done := make(chan struct{})
	client.Produce(ctx, &kgo.Record{}, func(*kgo.Record, error) { close(done) })
	<-done
}

func addAcknowledged(delivery *outboxstore.Delivery, lanes []*lane) {
	for _, l := range lanes {
		for i, f := range l.flight {
			if f.err == nil {
				delivery.Add(l.events[i], f.record.Partition, f.record.Offset)
			}
		}
	}
}
