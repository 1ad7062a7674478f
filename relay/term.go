package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/oncepost/oncepost/internal/location"
	"github.com/oncepost/oncepost/internal/outage"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

// How long each step may go on after Run's context ends.
const (
	sendGrace    = 4 * time.Second
	removeGrace  = 6 * time.Second
	releaseGrace = time.Second
)

const (
	// Removal waits this long, so that small batches share one transaction and one
	// delivery record. The events are in Kafka already, so no consumer is delayed.
	removeLinger  = 20 * time.Millisecond
	pruneInterval = time.Minute
)

// term lasts from acquiring the lease to giving it up. Three stages overlap: read
// events, send them, and remove them. Any failure ends the term, and the next starts
// from the oldest event in the outbox, so nothing kept in memory has to survive one.
type term struct {
	config      Config
	cluster     *cluster
	lease       *outboxstore.Lease
	instruments *instruments
	database    *outage.Log
	location    *location.Monitor
	heartbeats  *heartbeats
	roundLimits roundLimits
	// reportHealthy ends the outage, if any, that was logged when an earlier term failed.
	reportHealthy func()
	// acknowledged leads from sending to removing.
	acknowledged chan sentBatch

	// On a stop, each stage ends after the one before it, so that all that was sent is removed and not sent again.
	reading, sending, removing             context.Context
	stopReading, stopSending, stopRemoving context.CancelCauseFunc
}

func (r *Relay) newTerm(ctx context.Context, cluster *cluster, limits roundLimits, reportHealthy func()) *term {
	t := &term{
		config: r.config, cluster: cluster, lease: r.queue.NewLease(r.config.Lease), instruments: r.instruments, database: r.database,
		location: r.location, heartbeats: &heartbeats{cluster: cluster, queue: r.queue, logger: r.config.Logger},
		roundLimits: limits, reportHealthy: reportHealthy, acknowledged: make(chan sentBatch, 4),
	}
	t.reading, t.stopReading = context.WithCancelCause(ctx)
	t.sending, t.stopSending = outage.WithGrace(ctx, sendGrace, context.Canceled)
	t.removing, t.stopRemoving = outage.WithGrace(ctx, removeGrace, context.Canceled)
	return t
}

// abandon stops every stage at once.
func (t *term) abandon(cause error) {
	t.stopReading(cause)
	t.stopSending(cause)
	t.stopRemoving(cause)
}

func (t *term) end() {
	t.abandon(nil)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.reading), releaseGrace)
	defer cancel()
	// If this fails, the lease runs out by itself.
	_ = t.lease.Release(ctx)
}

// run returns why the term ended.
func (t *term) run() error {
	archiveSize, err := t.lease.SetArchiveSize(t.reading, t.config.archiveSize())
	if err != nil {
		return err
	}
	var background, remover sync.WaitGroup
	batches := make(chan readBatch)
	background.Go(t.renewLease)
	background.Go(t.beat)
	background.Go(t.pruneDeliveries)
	background.Go(t.watchForLosses)
	remover.Go(t.removeAcknowledged)

	producer, err := t.newProducer(t.reading, archiveSize > 0)
	if err == nil {
		if err = t.requeueOrphans(); err == nil {
			// Reading starts only now, since both steps above can remove or requeue events.
			timers := t.newTimers()
			background.Go(func() { t.stopReading(t.read(batches, timers)) })
			background.Go(func() { timers.fire(t.reading) })
			s := &sender{
				lease: t.lease, producer: producer, instruments: t.instruments,
				acknowledged: t.acknowledged, remove: t.remove, reportHealthy: t.reportHealthy, recovered: make(chan struct{}, 1),
				awaitRemovals: func() error { return t.awaitRemovals(t.removing) }, pauseWanted: make(chan struct{}, 1),
			}
			background.Go(func() { t.checkPartitions(s) })
			background.Go(func() { t.watchRepublishes(s) })
			err = s.run(t.sending, t.reading, batches)
		}
		producer.close()
	}
	t.stopReading(err)
	close(t.acknowledged)
	remover.Wait()
	t.abandon(err)
	background.Wait()
	return context.Cause(t.reading)
}

func (t *term) requeueOrphans() error {
	events, err := t.lease.RequeueOrphans(t.reading)
	if events > 0 {
		t.config.Logger.Warn("events whose hold was gone will now be sent; later events of their keys may have been published first", "events", events)
	}
	return err
}

func (t *term) renewLease() {
	for outage.Sleep(t.removing, t.config.Lease/5) == nil {
		// Other errors do not end the term, since every write checks the lease for itself.
		if err := t.lease.Renew(t.removing); errors.Is(err, outboxstore.ErrDeposed) {
			t.abandon(err)
		}
	}
}

// beat ends the term if the database has gone back in time, since its sequence has then too.
func (t *term) beat() {
	defer t.heartbeats.close()
	if err := t.location.Run(t.reading, t.heartbeats.kafka()); t.reading.Err() == nil {
		t.abandon(fmt.Errorf("%w: %w", outboxstore.ErrDeposed, err))
	}
}

func (t *term) pruneDeliveries() {
	for {
		if _, err := t.lease.PruneDeliveries(t.reading, nil); err != nil && t.reading.Err() == nil {
			t.database.Failed(err)
		}
		if outage.Sleep(t.reading, min(pruneInterval, max(cmp.Or(t.config.DeliveryRetention, pruneInterval), time.Second))) != nil {
			return
		}
	}
}

// checkPartitions finds out when a held partition takes writes again. It does so beside
// the sender, so that waiting for a sick partition costs the others nothing.
func (t *term) checkPartitions(s *sender) {
	for outage.Sleep(t.reading, holdPoll/2) == nil {
		if !s.anyHold.Load() {
			continue
		}
		// After an error the holds are still due. The other stages report an outage.
		if recovered, err := t.checkDuePartitions(t.reading); err == nil && recovered {
			select {
			case s.recovered <- struct{}{}:
			default:
			}
		}
	}
}

func (t *term) checkDuePartitions(ctx context.Context) (recovered bool, err error) {
	holds, err := t.lease.SickPartitions(ctx)
	if err != nil || len(holds) == 0 {
		return false, err
	}
	partitions := make([]topicPartition, len(holds))
	for i, hold := range holds {
		partitions[i] = topicPartition{hold.Topic, hold.Partition}
	}
	found, err := t.cluster.diagnose(ctx, partitions, true)
	if err != nil {
		return false, err
	}
	for i, hold := range holds {
		// With more partitions, or no topic, it takes an attempt to find where the events belong.
		if count := found.partitionCounts[hold.Topic]; count <= hold.PartitionCount {
			holds[i].Cause = found.sick[partitions[i]]
		}
		recovered = recovered || holds[i].Cause == nil
	}
	return recovered, t.lease.RecordChecks(ctx, holds)
}
