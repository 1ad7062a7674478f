package relay

import (
	"context"
	"errors"
	"time"

	"github.com/oncepost/oncepost/internal/outage"
	outboxstore "github.com/oncepost/oncepost/internal/store/outbox"
)

// fireLinger follows a firing that had room to spare, so that timers which are due close together share a commit.
const fireLinger = 20 * time.Millisecond

// timers turns due timers into events, beside the reader and at its pace. Each read allows
// one firing, so overdue timers never pile up in the outbox ahead of other events.
type timers struct {
	term   *term
	wanted chan outboxstore.TimerPlace
	fired  chan struct{}
	// skipped says that the last read allowed no firing.
	skipped bool
}

func (t *term) newTimers() *timers {
	return &timers{term: t, wanted: make(chan outboxstore.TimerPlace, 1), fired: make(chan struct{}, 1)}
}

// request follows each read, and asks for a firing if a timer is due. It returns how long the reader may sleep.
func (t *timers) request(reader *outboxstore.Reader) time.Duration {
	next := reader.NextTimer()
	if next.Due.IsZero() {
		return idlePoll
	}
	if wait := time.Until(next.Due); wait > 0 {
		return wait
	}
	// While the outbox has a backlog, timers get every second turn.
	if t.skipped = reader.Behind() && !t.skipped; !t.skipped {
		select {
		case t.wanted <- next.TimerPlace:
		default:
		}
	}
	return idlePoll
}

// sleep is for a reader that cannot wait in the server. It ends early when timers have fired.
func (t *timers) sleep(ctx context.Context, wait time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-t.fired:
	case <-time.After(wait):
	}
	return nil
}

func (t *timers) fire(ctx context.Context) {
	waiting, instruments := outage.NewLog(t.term.config.Logger, "timers to fire").Waiter(), t.term.instruments
	for {
		var from outboxstore.TimerPlace
		select {
		case <-ctx.Done():
			return
		case from = <-t.wanted:
		}
		firing, err := t.term.lease.FireTimers(ctx, from)
		if errors.Is(err, outboxstore.ErrDeposed) {
			t.term.abandon(err)
		}
		if err != nil {
			_ = waiting.Wait(ctx, err) // it fails only when ctx has ended
			continue
		}
		waiting.Succeeded()
		if firing.Timers > 0 {
			instruments.timersFired.Add(ctx, int64(firing.Timers))
			instruments.timerLateness.Record(ctx, firing.Lateness.Seconds())
			select {
			case t.fired <- struct{}{}:
			default:
			}
		}
		if !firing.More {
			_ = outage.Sleep(ctx, fireLinger)
		}
	}
}
