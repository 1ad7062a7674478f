package relay

import (
	"context"
	"errors"
	"time"

	"github.com/oncepost/oncepost/internal/failpoint"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

// sentBatch passes from sending to removing.
type sentBatch struct {
	delivery    *delivery
	reservation *outboxstore.Reservation // nil if the term is ending
	// marker is set instead for a Kafka transaction that has committed. Its delivery is stored already.
	marker string
	// removed is set instead in a batch that only asks to be told, by its closing, when the earlier ones are gone.
	removed chan struct{}
}

// removeAcknowledged removes events only after the broker's acknowledgement. Dying
// in between sends them again; the other order could lose them.
func (t *term) removeAcknowledged() {
	for first := range t.acknowledged {
		delivery, batches := mergeSent(first, t.acknowledged)
		err := t.remove(delivery)
		if marker := batches[len(batches)-1].marker; err == nil && marker != "" {
			err = t.settle(marker)
		}
		if err != nil {
			t.abandon(err)
			continue
		}
		for _, batch := range batches {
			if batch.reservation != nil {
				batch.reservation.Release()
			}
			if batch.removed != nil {
				close(batch.removed)
			}
		}
	}
}

// mergeSent adds to first the batches that are acknowledged within removeLinger.
func mergeSent(first sentBatch, acknowledged <-chan sentBatch) (*delivery, []sentBatch) {
	merged, batches := first.delivery, []sentBatch{first}
	if merged == nil {
		return &delivery{}, batches
	}
	for linger := time.After(removeLinger); merged.Len() < outboxstore.BatchEvents/2 && merged.size() < largeDelivery; {
		select {
		case next, open := <-acknowledged:
			if batches = append(batches, next); !open || next.delivery == nil {
				return merged, batches
			}
			merged.merge(next.delivery)
		case <-linger:
			return merged, batches
		}
	}
	return merged, batches
}

// awaitRemovals returns once all that has been acknowledged is removed.
func (t *term) awaitRemovals(ctx context.Context) error {
	removed := make(chan struct{})
	t.acknowledged <- sentBatch{removed: removed}
	select {
	case <-removed:
	case <-t.removing.Done():
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return context.Cause(t.removing)
}

func (t *term) remove(delivery *delivery) error {
	if delivery.Len() == 0 {
		return nil
	}
	return t.retryRemoval(func() error { return t.lease.Remove(t.removing, delivery.stored()) })
}

func (t *term) settle(marker string) error {
	return t.retryRemoval(func() error { return t.lease.SettleCommitted(t.removing, marker) })
}

// retryRemoval goes on through an outage, since giving up would send the events again.
func (t *term) retryRemoval(remove func() error) error {
	for waiting := t.database.Waiter(); ; {
		err := remove()
		t.instruments.countRemoval(t.removing, err)
		if err == nil {
			waiting.Succeeded()
			failpoint.Reach(failpoint.RelayAfterRecord)
			return nil
		}
		if errors.Is(err, outboxstore.ErrDeposed) || waiting.Wait(t.removing, err) != nil {
			return err
		}
	}
}
