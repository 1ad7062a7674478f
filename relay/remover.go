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
	// removed is set instead in a batch that only asks to be told, by its closing, when the earlier ones are gone.
	removed chan struct{}
}

// removeAcknowledged removes events only after the broker's acknowledgement. Dying
// in between sends them again; the other order could lose them.
func (t *term) removeAcknowledged(acknowledged <-chan sentBatch) {
	for first := range acknowledged {
		delivery, batches := mergeSent(first, acknowledged)
		if err := t.remove(delivery); err != nil {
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

func (t *term) awaitRemovals(acknowledged chan<- sentBatch) error {
	removed := make(chan struct{})
	acknowledged <- sentBatch{removed: removed}
	select {
	case <-removed:
	case <-t.removing.Done():
	}
	return context.Cause(t.removing)
}

// remove retries through an outage, since giving up would send the events again.
func (t *term) remove(delivery *delivery) error {
	if delivery.Len() == 0 {
		return nil
	}
	for waiting := t.database.Waiter(); ; {
		err := t.lease.Remove(t.removing, delivery.stored())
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
