package admin

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oncepost/oncepost/internal/failpoint"
	"github.com/oncepost/oncepost/internal/kafka"
	"github.com/oncepost/oncepost/internal/outage"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

const (
	// catchUpPatience is how long a republish follows live events that it does not
	// catch up with, before it has the relay wait for it all the same.
	catchUpPatience = 10 * time.Second
	catchUpPoll     = 10 * time.Millisecond
	// finishPatience is how long it waits for a relay that delivers nothing and does not pause.
	finishPatience = time.Minute
)

var errNoPause = errors.New("the relay has neither recorded its last batch nor paused; see that one is running and reaches Kafka")

// republisher sends what its selector picks.
type republisher struct {
	*selector
	plan   RepublishPlan
	lease  *outboxstore.Republish
	sender *kafka.Sender
	report Progress

	unsent      []selected
	unsentBytes int
	// moved has the delivery records whose events were sent since the progress was saved.
	moved []outboxstore.Moved
	sent  int64
}

func (r *republisher) run(ctx context.Context) error {
	running, stop := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		// Other errors do not stop it, since every save checks the lease for itself.
		for outage.Sleep(running, outboxstore.RepublishLease/5) == nil {
			if err := r.lease.Renew(running); errors.Is(err, outboxstore.ErrOtherRepublish) {
				stop(err)
			}
		}
	})
	err := r.sendUntilFinished(ctx, running)
	if err != nil && running.Err() != nil {
		err = context.Cause(running)
	}
	stop(nil)
	renewing.Wait()
	if err != nil {
		releasing, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = r.lease.Release(releasing) // if this fails, the lease runs out by itself
	}
	return err
}

// sendUntilFinished follows the archive to its end. An older event may land after a live one,
// so the live one is sent again too, until the relay has sent none that the republish has not.
// Finishing ends the lease, and with it the context running, so it is done under ctx.
func (r *republisher) sendUntilFinished(ctx, running context.Context) error {
	askedAt, movedAt := time.Now(), time.Now()
	for {
		var more bool
		if before := r.next; before != nil {
			var err error
			if more, err = r.sendPage(running); err != nil {
				return err
			}
			if r.next != before {
				movedAt = time.Now()
			}
		}
		if more && r.next.Compare(r.plan.last) <= 0 {
			askedAt = time.Now()
		}
		if more && time.Since(askedAt) < catchUpPatience {
			continue
		}
		if !more {
			if finished, err := r.lease.Finish(ctx, r.next, r.plan.repaired, r.plan.last.DeliveredAt); err != nil || finished {
				return err
			}
		}
		if time.Since(movedAt) > finishPatience {
			return errNoPause
		}
		askedAt = time.Now()
		if err := r.lease.AskForPause(running); err != nil {
			return err
		}
		if err := outage.Sleep(running, catchUpPoll); err != nil {
			return err
		}
	}
}

// sendPage saves the progress only after Kafka's acknowledgement. Dying in between sends the page again.
func (r *republisher) sendPage(ctx context.Context) (more bool, err error) {
	before := r.next
	more, err = r.readPage(ctx, func(event selected) error {
		r.unsent, r.unsentBytes = append(r.unsent, event), r.unsentBytes+kafka.EncodedSize(event.record)
		if r.unsentBytes < kafka.RoundBytes*9/10 {
			return nil
		}
		return r.flush(ctx)
	})
	if err == nil {
		err = r.flush(ctx)
	}
	if err != nil || r.next == before {
		return false, err
	}
	err = r.lease.Save(ctx, r.progress, r.moved)
	r.moved = nil
	return more, err
}

func (r *republisher) flush(ctx context.Context) error {
	if len(r.unsent) == 0 {
		return nil
	}
	records := make([]*kgo.Record, len(r.unsent))
	for i, event := range r.unsent {
		records[i] = event.record
	}
	if err := r.sender.Send(ctx, records); err != nil {
		return err
	}
	failpoint.Reach(failpoint.RepublishAfterAck)
	now := time.Now()
	for _, event := range r.unsent {
		if event.delivery.Topics[event.index] == r.plan.ToTopic {
			r.noteMoved(event, now)
		}
	}
	r.sent, r.unsent, r.unsentBytes = r.sent+int64(len(records)), nil, 0
	r.report.report(r.sent)
	return nil
}

func (r *republisher) noteMoved(event selected, ackedAt time.Time) {
	d, partition, offset := event.delivery, event.record.Partition, event.record.Offset
	if len(r.moved) == 0 || r.moved[len(r.moved)-1].Delivered != d {
		r.moved = append(r.moved, outboxstore.Moved{Delivered: d})
	}
	d.Partitions[event.index], d.Offsets[event.index] = partition, offset
	r.moved[len(r.moved)-1].NewMarks.Add(outboxstore.Mark{
		MarkKey: outboxstore.MarkKey{Topic: r.plan.ToTopic, TopicID: r.progress.TopicID, Partition: partition, LeaderEpoch: r.sender.LeaderEpoch(partition)},
		Offset:  offset, AckedAt: ackedAt,
	})
}
