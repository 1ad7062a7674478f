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

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/eventrecord"
	"github.com/oncepost/oncepost/internal/failpoint"
)

// errAborted is the result of a record that must be sent again because another in its round failed.
var errAborted = kgo.ErrAborting

// producer is a term's Kafka client.
type producer struct {
	config      Config
	cluster     *cluster
	transaction *transaction // nil unless the relay is transactional
	encoder     *eventrecord.Encoder
	archiving   bool
	roundLimits roundLimits
	instruments *instruments
	// patience is how long a round waits for a partition that seems well.
	patience time.Duration
	// lastSuccess is how long the last round that succeeded took.
	lastSuccess time.Duration
	// sickAt is when each partition was last found sick, until it is found well.
	sickAt map[topicPartition]time.Time

	client *kgo.Client
	topics map[string]*topicState
	// outdated says that the client must be replaced before the next round.
	outdated bool
}

// newProducer also settles the batch that a transactional relay may have left in doubt.
func (t *term) newProducer(ctx context.Context, archiving bool) (*producer, error) {
	installation, err := t.lease.InstallationID(ctx)
	if err != nil {
		return nil, err
	}
	p := &producer{
		config: t.config, cluster: t.cluster, roundLimits: t.roundLimits, instruments: t.instruments, sickAt: map[topicPartition]time.Time{},
		encoder: eventrecord.NewEncoder(t.config.Format == Debezium, installation), archiving: archiving,
	}
	p.setPatience(0)
	if t.lease.Transactional() {
		p.transaction = t.newTransaction("oncepost-relay-" + installation)
	} else if err := t.lease.SettleAborted(ctx); err != nil {
		// A plain relay may repeat events, so it sends such a batch again without asking Kafka.
		return nil, err
	}
	if err := p.connect(ctx); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

// connect replaces the client.
func (p *producer) connect(ctx context.Context) (err error) {
	if p.client != nil {
		p.client.Close()
	}
	p.cluster.pingAll(ctx) // so that the new client keeps away from a silent broker
	p.topics, p.outdated = map[string]*topicState{}, false
	if p.transaction != nil {
		p.client, err = p.transaction.connect(ctx)
	} else {
		p.client, err = p.cluster.newClient()
	}
	return err
}

func (p *producer) close() {
	if p.client != nil {
		p.client.Close()
	}
	if p.transaction != nil {
		p.transaction.close()
	}
}

// sendRound sends the queues' rounds and gives each record its result. After an error the client must not be used again.
func (p *producer) sendRound(ctx context.Context, queues []*topicQueue, delivery *delivery) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, p.config.PublishTimeout, fmt.Errorf("no answer from Kafka within %s", p.config.PublishTimeout))
	defer cancel()
	// The client ignores a context once it has sent a record. Only closing it ends the wait.
	defer context.AfterFunc(ctx, p.client.Close)()

	failpoint.Reach(failpoint.RelayBeforeSend)
	started := time.Now()
	send := func() error { return p.produceWatched(ctx, queues) }
	if p.transaction != nil {
		err = p.transaction.sendRound(ctx, queues, p.newDelivery(delivery.Held), send)
	} else {
		err = send()
		delivery.addAcknowledged(p.client, queues)
	}
	p.instruments.observeRound(ctx, queues, started)
	return cmp.Or(context.Cause(ctx), err)
}

// produceWatched returns a [stallError] if it closed the client rather than wait for some partitions.
func (p *producer) produceWatched(ctx context.Context, queues []*topicQueue) error {
	watching, stopWatching := context.WithCancel(ctx)
	started, verdict := time.Now(), make(chan *stallError, 1)
	watch := time.AfterFunc(min(max(diagnoseAfter, 2*p.lastSuccess), p.config.answerTimeout()), func() {
		stalled := p.watchRound(watching, queues, started)
		if stalled != nil {
			p.client.Close()
		}
		verdict <- stalled
	})
	err := produce(ctx, p.client, queues)
	stopWatching()
	if !watch.Stop() {
		if stalled := <-verdict; stalled != nil {
			err = stalled
		}
	}
	p.setPatience(time.Since(started))
	if err == nil && !anyFailed(queues) {
		p.lastSuccess = time.Since(started)
		failpoint.Reach(failpoint.RelayAfterAck)
	}
	return err
}

// produce buffers every record before it sends any, so that a partition's records
// succeed or fail together. It returns once each has its result.
func produce(ctx context.Context, client *kgo.Client, queues []*topicQueue) (err error) {
	var pending sync.WaitGroup
	var failed atomic.Bool
	endless := context.WithoutCancel(ctx)
	for _, q := range queues {
		pending.Add(len(q.round))
		for i := range q.round {
			out := &q.round[i]
			client.Produce(endless, out.record, func(_ *kgo.Record, err error) {
				if out.err = err; err != nil {
					failed.Store(true)
				}
				q.waiting[out.partition].Store(false)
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
