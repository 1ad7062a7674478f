package relay

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/outage"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

// How long after a stop is asked for each step may go on.
const (
	sendGrace    = 4 * time.Second
	recordGrace  = 6 * time.Second
	releaseGrace = time.Second
)

const (
	// The wait between empty reads grows with the quiet, between these bounds.
	busyPoll = 500 * time.Microsecond
	idlePoll = 100 * time.Millisecond
	// After this much quiet, a cheaper statement does the polling.
	idleAfter = 50 * time.Millisecond
	// Small batches share a delivery record. No reader waits for it.
	recordLinger  = 20 * time.Millisecond
	pruneInterval = time.Minute
)

// term is one spell as the active relay. Three stages overlap: read, send and
// record. Any failure ends the term, and the next starts from the oldest event
// in the outbox, so nothing kept in memory has to survive one.
type term struct {
	*Relay
	lease   *outboxstore.Lease
	budgets budgets
	working func()

	// Each stage outlasts the one before it, so that a clean stop repeats nothing.
	reading, sending, recording context.Context
	stopReading, stopSending    context.CancelCauseFunc
	stopRecording               context.CancelCauseFunc
}

type batch struct {
	events []*outboxstore.Event
	claim  *outboxstore.Claim
}

type sent struct {
	delivery *outboxstore.Delivery
	claim    *outboxstore.Claim // nil if the term is ending
}

func newTerm(ctx context.Context, r *Relay, budgets budgets, working func()) *term {
	t := &term{Relay: r, lease: r.queue.NewLease(r.config.Lease), budgets: budgets, working: working}
	t.reading, t.stopReading = context.WithCancelCause(ctx)
	t.sending, t.stopSending = outlast(ctx, sendGrace)
	t.recording, t.stopRecording = outlast(ctx, recordGrace)
	return t
}

// outlast returns a context that ends grace after ctx does.
func outlast(ctx context.Context, grace time.Duration) (context.Context, context.CancelCauseFunc) {
	longer, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		if outage.Sleep(longer, grace) == nil {
			cancel(ctx.Err())
		}
	})
	return longer, func(cause error) {
		stop()
		cancel(cause)
	}
}

func (t *term) abandon(cause error) {
	t.stopReading(cause)
	t.stopSending(cause)
	t.stopRecording(cause)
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
	var background, recorder sync.WaitGroup
	batches, acknowledged := make(chan batch), make(chan sent, 4)
	background.Go(t.renew)
	background.Go(t.prune)
	recorder.Go(func() { t.record(acknowledged) })

	producer, err := t.connect(t.reading)
	if err == nil {
		if err = t.recoverStranded(); err == nil {
			// Reading starts only now, since both steps can move events left by another relay.
			background.Go(func() { t.stopReading(t.read(batches)) })
			err = (&sender{term: t, producer: producer, acknowledged: acknowledged}).run(batches)
		}
		producer.client.Close()
	}
	t.stopReading(err)
	close(acknowledged)
	recorder.Wait()
	t.abandon(err)
	background.Wait()
	return context.Cause(t.reading)
}

func (t *term) recoverStranded() error {
	events, err := t.lease.RecoverStranded(t.reading)
	if events > 0 {
		t.config.Logger.Warn("events whose hold was gone will now be sent; later events of their keys may have been published first", "events", events)
	}
	return err
}

func (t *term) renew() {
	for outage.Sleep(t.recording, t.config.Lease/5) == nil {
		// Through an outage the term goes on: every write checks the lease for itself.
		if err := t.lease.Renew(t.recording); errors.Is(err, outboxstore.ErrDeposed) {
			t.abandon(err)
		}
	}
}

func (t *term) prune() {
	for {
		if _, err := t.queue.PruneDeliveries(t.reading, nil); err != nil && t.reading.Err() == nil {
			t.database.Failed(err)
		}
		if outage.Sleep(t.reading, min(pruneInterval, max(cmp.Or(t.config.DeliveryRetention, pruneInterval), time.Second))) != nil {
			return
		}
	}
}

func (t *term) read(batches chan<- batch) error {
	ctx, reader, waiting := t.reading, t.lease.NewReader(), t.database.Waiter()
	for lastEvent := time.Now(); ; {
		quiet := time.Since(lastEvent)
		next, err := poll(ctx, reader, quiet > idleAfter)
		switch {
		case errors.Is(err, outboxstore.ErrDeposed):
			t.abandon(err)
		case err != nil:
			err = waiting.Wait(ctx, err)
		case len(next.events) == 0:
			waiting.Succeeded()
			err = outage.Sleep(ctx, min(max(quiet/8, busyPoll), idlePoll))
		default:
			waiting.Succeeded()
			select {
			case batches <- next:
			case <-ctx.Done():
				err = ctx.Err()
			}
			lastEvent = time.Now()
		}
		if err != nil {
			return err
		}
	}
}

func poll(ctx context.Context, reader *outboxstore.Reader, idle bool) (next batch, err error) {
	if idle {
		if worthReading, err := reader.Probe(ctx); err != nil || !worthReading {
			return next, err
		}
	}
	next.events, next.claim, err = reader.Read(ctx)
	return next, err
}

// record removes events only after the broker's acknowledgement. Dying in
// between sends them again; the other order could lose them.
func (t *term) record(acknowledged <-chan sent) {
	for first := range acknowledged {
		delivery, claims := gather(first, acknowledged)
		if err := t.remove(delivery); err != nil {
			t.abandon(err)
			continue
		}
		for _, claim := range claims {
			if claim != nil {
				claim.Done()
			}
		}
	}
}

func gather(first sent, acknowledged <-chan sent) (*outboxstore.Delivery, []*outboxstore.Claim) {
	delivery, claims := first.delivery, []*outboxstore.Claim{first.claim}
	for linger := time.After(recordLinger); delivery.Len() < outboxstore.BatchEvents/2; {
		select {
		case next, open := <-acknowledged:
			if !open {
				return delivery, claims
			}
			delivery.Merge(next.delivery)
			claims = append(claims, next.claim)
		case <-linger:
			return delivery, claims
		}
	}
	return delivery, claims
}

// remove outwaits an outage, since giving up would send the events again.
func (t *term) remove(delivery *outboxstore.Delivery) error {
	if delivery.Len() == 0 {
		return nil
	}
	for waiting := t.database.Waiter(); ; {
		err := t.lease.Remove(t.recording, delivery)
		t.observer.recorded(t.recording, err)
		if err == nil {
			waiting.Succeeded()
			failpoint.Reach(failpoint.RelayAfterRecord)
			return nil
		}
		if errors.Is(err, outboxstore.ErrDeposed) || waiting.Wait(t.recording, err) != nil {
			return err
		}
	}
}
